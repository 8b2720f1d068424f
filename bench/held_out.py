"""The third of each kind that is set aside. Do not tune fusee on these: a program that was tuned on must move out."""

import math

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn, optim, rand, randint, randn

from bench.decoding import DECODING, Step, token_and_past
from bench.fusion import FUSION
from bench.models import batched, images, padded_text
from bench.program import Function
from bench.small import SMALL
from bench.train import descend, perceptron, trains
from examples.pretrained import IMAGENET_LABELS


@FUSION.function(lambda: (randn(4, 128, 64, 64), randn(4, 128, 1, 1), randn(4, 128, 1, 1)), held_out=True)
def modulated_group_norm(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return F.silu(F.group_norm(x, 32) * (1 + scale) + shift)


@FUSION.function(lambda: (randn(16384, 80), (rand(16384, 80) < 0.05).float()), held_out=True)
def focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    probability = logits.sigmoid()
    missed = probability * (1 - targets) + (1 - probability) * targets
    return (F.binary_cross_entropy_with_logits(logits, targets, reduction="none") * missed**2).mean()


@FUSION.function(lambda: (randn(32, 256, 384), (rand(32, 256) < 0.8).long()), held_out=True)
def masked_mean_pooling(hidden: Tensor, mask: Tensor) -> Tensor:
    weights = mask[..., None].float()
    return F.normalize((hidden * weights).sum(1) / weights.sum(1).clamp(min=1e-9), dim=-1)


@FUSION.function(lambda: (rand(4096, 64), rand(4096, 64, 3), 0.1 * rand(4096, 64)), held_out=True)
def volume_rendering(density: Tensor, colour: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
    depth = density * step
    weights = (1 - torch.exp(-depth)) * torch.exp(depth - depth.cumsum(-1))
    return (weights[..., None] * colour).sum(-2), weights.sum(-1)


@FUSION.function(lambda: (randint(256, (2048, 1024), dtype=torch.uint8), rand(2048, 16, 1)), held_out=True)
def dequantise_4_bits(packed: Tensor, scales: Tensor) -> Tensor:
    levels = torch.stack((packed & 15, packed >> 4), dim=-1).view(*scales.shape[:2], -1)
    return ((levels.float() - 8) * scales).flatten(1)


@FUSION.function(lambda: (randn(8192, 16), randn(32, 16), 0.5 + rand(32, 16), randn(32)), held_out=True)
def mixture_log_likelihood(points: Tensor, means: Tensor, deviations: Tensor, logits: Tensor) -> Tensor:
    standard = (points[:, None] - means) / deviations
    log_density = (-0.5 * standard**2 - deviations.log() - 0.5 * math.log(2 * math.pi)).sum(-1)
    return (log_density + logits.log_softmax(0)).logsumexp(-1)


@FUSION.function(lambda: (randn(20_000, 128), randn(20_000, 128)), held_out=True)
def column_correlation(a: Tensor, b: Tensor) -> Tensor:
    return ((a - a.mean(0)) * (b - b.mean(0))).mean(0) / (a.std(0) * b.std(0))


@SMALL.function(lambda: (F.normalize(randn(8, 4), dim=-1), randn(8, 3)), held_out=True)
def quaternion_rotation(quaternion: Tensor, point: Tensor) -> Tensor:
    real, axis = quaternion[:, :1], quaternion[:, 1:]
    twice: Tensor = 2 * torch.linalg.cross(axis, point)
    turned: Tensor = torch.linalg.cross(axis, twice)
    return point + real * twice + turned


@SMALL.function(lambda: (randn(64, 6), randint(6, (64, 1)), -1 - rand(64), randn(64)), held_out=True)
def clipped_policy_loss(logits: Tensor, actions: Tensor, old_log_probability: Tensor, advantage: Tensor) -> Tensor:
    log_probability = logits.log_softmax(-1)
    ratio = (log_probability.gather(1, actions).squeeze(1) - old_log_probability).exp()
    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    entropy = -(log_probability.exp() * log_probability).sum(-1).mean()
    return -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean() - 0.01 * entropy


@SMALL.function(lambda: (randn(12), randn(12, 12), randn(8, 12)), held_out=True)
def viterbi_steps(score: Tensor, transitions: Tensor, emissions: Tensor) -> tuple[Tensor, Tensor]:
    pointers = []
    for emission in emissions:
        best, pointer = (score[:, None] + transitions).max(0)
        score = best + emission
        pointers.append(pointer)
    return score, torch.stack(pointers)


@SMALL.module(lambda: (randn(1, 6, 32),), held_out=True)
def gesture_cnn_batch_1() -> nn.Module:
    features = [nn.Conv1d(6, 16, 5), nn.BatchNorm1d(16), nn.ReLU(), nn.MaxPool1d(2), nn.Conv1d(16, 16, 3), nn.ReLU()]
    return nn.Sequential(*features, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(16, 5))


@batched(images, held_out=True)
def convnext() -> nn.Module:
    # The default scale of 1e-6 would hide a wrong result of any block.
    config = transformers.ConvNextConfig(
        hidden_sizes=[48, 96, 192, 384], depths=[2, 2, 4, 2], layer_scale_init_value=1.0, id2label=IMAGENET_LABELS
    )
    return transformers.ConvNextForImageClassification(config)


@batched(lambda batch: padded_text(batch, 64), held_out=True)
def t5_encoder() -> nn.Module:
    config = transformers.T5Config(d_ff=1024, num_layers=4, num_heads=6, feed_forward_proj="gated-gelu")
    return transformers.T5EncoderModel(config)


def convolutions(inputs: int, outputs: int) -> nn.Module:
    first = [nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(8, outputs), nn.SiLU()]
    return nn.Sequential(*first, nn.Conv2d(outputs, outputs, 3, padding=1), nn.GroupNorm(8, outputs), nn.SiLU())


class UNetLevel(nn.Module):
    def __init__(self, inputs: int, width: int, levels_below: int) -> None:
        super().__init__()
        self.down = convolutions(inputs, width)
        self.below = UNetLevel(width, 2 * width, levels_below - 1) if levels_below else convolutions(width, 2 * width)
        self.up = convolutions(3 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        skip = self.down(x)
        coarse = F.interpolate(self.below(F.max_pool2d(skip, 2)), scale_factor=2.0)
        result: Tensor = self.up(torch.cat((skip, coarse), dim=1))
        return result


@batched(lambda batch: (randn(batch, 3, 64, 64),), held_out=True)
def unet() -> nn.Module:
    return nn.Sequential(UNetLevel(3, 32, levels_below=2), nn.Conv2d(32, 3, 1))


@DECODING.module(lambda: token_and_past(layers=4, heads=8), held_out=True)
def gpt_neox() -> nn.Module:
    config = transformers.GPTNeoXConfig(
        vocab_size=16000, hidden_size=512, intermediate_size=2048, num_hidden_layers=4, num_attention_heads=8
    )
    return Step(transformers.GPTNeoXForCausalLM(config))


class Autoencoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = perceptron(nn.SiLU, 196, 128, 2 * 16)
        self.decoder = perceptron(nn.SiLU, 16, 128, 196)

    def forward(self, image: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        mean, log_variance = self.encoder(image).chunk(2, dim=-1)
        return self.decoder(mean + noise * (log_variance / 2).exp()), mean, log_variance


@trains(Autoencoder, lambda: (rand(128, 196), randn(128, 16)), held_out=True)
def variational_autoencoder(model: nn.Module) -> Function:
    def loss(image: Tensor, noise: Tensor) -> Tensor:
        logits, mean, log_variance = model(image, noise)
        divergence: Tensor = (mean**2 + log_variance.exp() - log_variance - 1).sum() / 2
        return (F.binary_cross_entropy_with_logits(logits, image, reduction="sum") + divergence) / len(image)

    return descend(loss, optim.Adam(model.parameters(), lr=1e-3))


class GraphNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(64, 32), nn.Linear(32, 32)])
        self.head = nn.Linear(32, 7)

    def forward(self, x: Tensor, edges: Tensor) -> Tensor:
        source, target = edges
        degree = torch.ones(len(x)).index_add(0, target, torch.ones(len(target)))
        for layer in self.layers:
            x = layer(x)
            x = F.elu(x.index_add(0, target, x[source]) / degree[:, None])
        return F.log_softmax(self.head(x), dim=-1)


@trains(GraphNetwork, lambda: (randn(1000, 64), randint(1000, (2, 4000)), randint(7, (1000,))), held_out=True)
def node_classifier(model: nn.Module) -> Function:
    optimiser = optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    return descend(lambda x, edges, labels: F.nll_loss(model(x, edges), labels), optimiser)


class Forecaster(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.GRUCell(4, 48)
        self.head = nn.Linear(48, 4)

    def forward(self, series: Tensor) -> Tensor:
        hidden = series.new_zeros(len(series), 48)
        for reading in series.unbind(1):
            hidden = self.cell(reading, hidden)
        forecast: Tensor = self.head(hidden)
        return forecast


@trains(Forecaster, lambda: (randn(32, 8, 4), randn(32, 4)), held_out=True)
def recurrent_forecaster(model: nn.Module) -> Function:
    optimiser = optim.RMSprop(model.parameters(), lr=1e-3)
    return descend(lambda series, future: F.mse_loss(model(series), future), optimiser, max_norm=1.0)
