"""A diffusion sampler whose noise schedule is computed with `math`. One trace serves every step of every schedule.

The data is a ring of eight Gaussians, whose ideal denoiser is a formula, so that nothing needs training.
Run it with `python -m examples.diffusion_sampler` from the repository's root.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

import fusee

ANGLES = torch.arange(8) * math.pi / 4
CENTRES = torch.stack((ANGLES.cos(), ANGLES.sin()), dim=-1)
SPREAD = 0.05


def schedule(time: float) -> tuple[float, float]:
    """The weights of the signal and of the noise, for a time between zero (data) and one (noise)."""
    log_ratio = -2 * math.log(math.tan(0.02 + 1.5 * time))
    signal = math.sqrt(1 / (1 + math.exp(-log_ratio)))
    return signal, math.sqrt(1 - signal**2)


def denoise(points: Tensor, signal: float, noise: float) -> Tensor:
    """The mean of the data that could have led to each point."""
    variance = (signal * SPREAD) ** 2 + noise**2
    offsets = points[:, None] - signal * CENTRES
    weights = (-offsets.square().sum(-1) / (2 * variance)).softmax(-1)
    return (weights[..., None] * (CENTRES + signal * SPREAD**2 / variance * offsets)).sum(1)


def step(points: Tensor, time: float, next_time: float, churn: float) -> Tensor:
    """`churn` is the share of the remaining noise that is drawn afresh."""
    (signal, noise), (next_signal, next_noise) = schedule(time), schedule(next_time)
    clean = denoise(points, signal, noise)
    kept = (points - signal * clean) / noise
    mixed = math.sqrt(1 - churn**2) * kept + churn * torch.randn_like(points)
    return next_signal * clean + next_noise * mixed


def sample(take_step: Callable[[Tensor, float, float, float], Tensor], count: int, steps: int) -> Tensor:
    torch.manual_seed(0)
    points = torch.randn(count, 2)
    for index in range(steps, 0, -1):
        points = take_step(points, index / steps, (index - 1) / steps, 0.3 * index / steps)
    return points


def main() -> None:
    compiled = fusee.compile(step, strict=True)
    for steps in (10, 25, 100):
        points = sample(compiled, 1000, steps)
        distance = torch.cdist(points, CENTRES).amin(-1).mean()
        difference = (points - sample(step, 1000, steps)).abs().max()
        print(f"{steps:3} steps: {distance:.3f} from the nearest centre, {difference:.1e} from eager")
    print(f"{compiled.stats.traces} trace, {compiled.stats.compiled_calls} compiled calls")


if __name__ == "__main__":
    main()
