"""Programs over 1 to 50 MB of data, where the time goes into memory traffic and transcendental functions."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, rand, randint, randn

from bench.program import Kind

FUSION = Kind("fusion", ("eager", "inductor", "fusee", "backend"))


@FUSION.function(lambda: (randn(8, 128, 3072), randn(3072)))
def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return F.gelu(x + bias)


@FUSION.function(lambda: (randn(512, 2 * 2816),))
def swiglu(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, dim=-1)
    return F.silu(gate) * up


@FUSION.function(lambda: (randn(16, 128, 768), randn(16, 128, 768), randn(768), randn(768)))
def residual_layer_norm(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x + residual, weight.shape, weight, bias)


@FUSION.function(lambda: (randn(512, 2048), randn(512, 2048), randn(2048)))
def residual_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    hidden = x + residual
    return weight * (hidden * torch.rsqrt(hidden.pow(2).mean(-1, keepdim=True) + 1e-6)), hidden


@FUSION.function(lambda: (randn(2, 16, 512, 64), randn(2, 16, 512, 64), randn(512, 64).cos(), randn(512, 64).sin()))
def rotary_embedding(query: Tensor, key: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    def rotate(x: Tensor) -> Tensor:
        first, second = x.chunk(2, dim=-1)
        return x * cos + torch.cat((-second, first), dim=-1) * sin

    return rotate(query), rotate(key)


@FUSION.function(lambda: (randn(4, 12, 256, 256), rand(4, 1, 1, 256) < 0.2))
def masked_softmax(scores: Tensor, padding: Tensor) -> Tensor:
    return (scores / math.sqrt(64)).masked_fill(padding, -math.inf).softmax(-1)


@FUSION.function(lambda: (randn(128, 50257), randint(50257, (128,))))
def smoothed_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits, labels, label_smoothing=0.1)


@FUSION.function(lambda: (randn(64, 32000), randn(64, 32000), 2.0))
def distillation_loss(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    predicted = F.log_softmax(student / temperature, dim=-1)
    target = F.softmax(teacher / temperature, dim=-1)
    return F.kl_div(predicted, target, reduction="batchmean") * temperature**2


@FUSION.function(lambda: (randint(256, (16, 224, 224, 3), dtype=torch.uint8), rand(3), rand(3) + 0.5))
def normalise_images(images: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    return ((images.float() / 255 - mean) / std).permute(0, 3, 1, 2).contiguous()


@FUSION.function(lambda: (rand(3, 720, 1280),))
def sobel_edges(image: Tensor) -> Tensor:
    grey = F.pad(0.299 * image[0] + 0.587 * image[1] + 0.114 * image[2], (1, 1, 1, 1))
    across, down = grey[:, 2:] - grey[:, :-2], grey[2:] - grey[:-2]
    dx = across[:-2] + 2 * across[1:-1] + across[2:]
    dy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    return torch.sqrt(dx**2 + dy**2)


@FUSION.function(lambda: (rand(1024, 1024), rand(1024, 1024)))
def reaction_diffusion(u: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    def laplacian(x: Tensor) -> Tensor:
        return x.roll(1, 0) + x.roll(-1, 0) + x.roll(1, 1) + x.roll(-1, 1) - 4 * x

    feed, kill = 0.035, 0.06
    reaction = u * v * v
    return u + 0.16 * laplacian(u) - reaction + feed * (1 - u), v + 0.08 * laplacian(v) + reaction - (feed + kill) * v


@FUSION.function(lambda: (randn(2048, 3), randn(1024, 3)))
def pairwise_distances(a: Tensor, b: Tensor) -> Tensor:
    return (a[:, None] - b[None]).pow(2).sum(-1).sqrt()


def random_boxes(count: int) -> Tensor:
    corner = rand(count, 2)
    return torch.cat((corner, corner + 0.1 + rand(count, 2)), dim=1)


@FUSION.function(lambda: (random_boxes(1000), random_boxes(1000)))
def box_iou(a: Tensor, b: Tensor) -> Tensor:
    def area(boxes: Tensor) -> Tensor:
        return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])

    extent = (torch.minimum(a[:, None, 2:], b[:, 2:]) - torch.maximum(a[:, None, :2], b[:, :2])).clamp(min=0)
    overlap = extent[..., 0] * extent[..., 1]
    return overlap / (area(a)[:, None] + area(b) - overlap)


@FUSION.function(lambda: (50 + 100 * rand(10**6), 50 + 100 * rand(10**6), 0.25 + 2 * rand(10**6), 0.03, 0.25))
def black_scholes(spot: Tensor, strike: Tensor, years: Tensor, rate: float, volatility: float) -> tuple[Tensor, Tensor]:
    def cdf(x: Tensor) -> Tensor:
        return 0.5 * (1 + torch.erf(x / math.sqrt(2)))

    spread = volatility * years.sqrt()
    d1 = (torch.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    discounted = strike * torch.exp(-rate * years)
    call = spot * cdf(d1) - discounted * cdf(d1 - spread)
    return call, call - spot + discounted


@FUSION.function(lambda: (randn(10_000, 64), randint(10_000, (2, 100_000)), rand(100_000)))
def message_passing(nodes: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
    source, target = edges[0], edges[1]
    messages = F.relu(nodes[source] - nodes[target]) * weights[:, None]
    return torch.zeros_like(nodes).index_add_(0, target, messages)
