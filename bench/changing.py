"""Programs whose every call has a new float or a new size, where the time goes into compiling again."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn, rand, randint, randn

from bench.models import padded_text
from bench.program import Kind
from examples.pretrained import MINILM, load_model

CHANGING = Kind("changing", changes=True)


def uniform(low: float, high: float) -> float:
    return low + (high - low) * rand((), dtype=torch.float64).item()


def integer(low: int, high: int) -> int:
    return int(randint(low, high + 1, ()))


@CHANGING.function(lambda: (randn(4, 4, 64, 64), randn(4, 4, 64, 64), uniform(0.1, 0.9)))
def denoising_step(sample: Tensor, noise: Tensor, time: float) -> Tensor:
    now, then = time * math.pi / 2, (time - 0.05) * math.pi / 2
    clean = ((sample - math.sin(now) * noise) / math.cos(now)).clamp(-1, 1)
    return math.cos(then) * clean + math.sin(then) * noise


@CHANGING.function(lambda: (randn(256, 256), randn(256, 256), randn(256, 256), rand(256, 256), uniform(1e-4, 1e-2)))
def adam_update(weight: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, rate: float) -> tuple[Tensor, ...]:
    mean = mean.lerp(gradient, 0.1)
    square = (square * 0.999).addcmul(gradient, gradient, value=0.001)
    return (weight * (1 - rate * 0.01)).addcdiv(mean, square.sqrt() + 1e-8, value=-rate), mean, square


@CHANGING.function(lambda: (randn(integer(1, 8), 32000), uniform(0.5, 1.5), uniform(20, 50)))
def capped_probabilities(logits: Tensor, temperature: float, cap: float) -> Tensor:
    return (cap * torch.tanh(logits / cap) / temperature).softmax(-1)


def attention_inputs() -> tuple[Tensor, ...]:
    return tuple(randn(3, 1, 4, integer(8, 128), 32))


@CHANGING.function(attention_inputs)
def causal_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    position = torch.arange(query.shape[-2])
    scores = query @ key.mT / math.sqrt(query.shape[-1])
    return scores.masked_fill(position > position[:, None], -math.inf).softmax(-1) @ value


@CHANGING.function(lambda: (rand(1, 3, 2 * integer(32, 160), 2 * integer(32, 160)), uniform(0.5, 2.5)))
def gamma_thumbnail(image: Tensor, gamma: float) -> Tensor:
    small = F.avg_pool2d(image**gamma, 2)
    return small - small.mean((2, 3), keepdim=True)


@CHANGING.module(lambda: padded_text(integer(1, 4), integer(8, 48)))
def minilm_any_length() -> nn.Module:
    return load_model(MINILM)
