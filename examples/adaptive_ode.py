"""Solves the Van der Pol equation with an adaptive step. The step size is a Python float, computed from `.item()`.

There are two traces, one for a step that is accepted and one for a step that is rejected.
Run it with `python -m examples.adaptive_ode` from the repository's root.
"""

from collections.abc import Callable

import torch
from torch import Tensor

import fusee

DAMPING = 5.0

Attempt = Callable[[Tensor, float, float, float], tuple[Tensor, float, float]]


def slope(state: Tensor) -> Tensor:
    position, speed = state.unbind(-1)
    return torch.stack((speed, DAMPING * (1 - position**2) * speed - position), dim=-1)


def attempt(state: Tensor, time: float, step: float, tolerance: float) -> tuple[Tensor, float, float]:
    """One step of the Bogacki-Shampine method. Gives the state, the time, and the step size to try next."""
    k1 = slope(state)
    k2 = slope(state + step / 2 * k1)
    k3 = slope(state + 3 * step / 4 * k2)
    proposal = state + step / 9 * (2 * k1 + 3 * k2 + 4 * k3)
    residual = step / 72 * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * slope(proposal))
    error = (residual / (1 + state.abs())).abs().max().item() / tolerance
    next_step = step * min(4.0, max(0.2, 0.9 * (error + 1e-12) ** (-1 / 3)))
    if error > 1:
        return state, time, next_step
    return proposal, time + step, next_step


def solve(try_step: Attempt, state: Tensor, end: float, tolerance: float = 1e-5) -> tuple[Tensor, int]:
    """Gives the state at time `end`, and the number of attempts."""
    time, step, attempts = 0.0, 1.0, 0
    while time < end:
        state, time, step = try_step(state, time, min(step, end - time), tolerance)
        attempts += 1
    return state, attempts


def main() -> None:
    start = torch.tensor([[2.0, 0.0], [0.5, 0.5], [-1.0, 3.0]], dtype=torch.float64)
    compiled = fusee.compile(attempt, strict=True)
    state, attempts = solve(compiled, start, end=10.0)
    expected, eager_attempts = solve(attempt, start, end=10.0)
    print(f"{attempts} attempts (eager: {eager_attempts}), {(state - expected).abs().max():.1e} from eager")
    print(f"{compiled.stats.traces} traces, {compiled.stats.compiled_calls} compiled calls")


if __name__ == "__main__":
    main()
