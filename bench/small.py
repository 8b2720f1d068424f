"""Programs on so little data that the time goes into the overhead of each operator and each call."""

import torch
from torch import Tensor, nn, rand, randn

from bench.program import Kind

SMALL = Kind("small")
OVERHEAD = Kind("overhead")


@OVERHEAD.function(lambda: (randn(8), randn(8)))
def one_op(a: Tensor, b: Tensor) -> Tensor:
    return a + b


@SMALL.function(lambda: (0.1 * randn(64, 4), rand(64) < 0.5))
def cartpole_step(state: Tensor, push_right: Tensor) -> tuple[Tensor, Tensor]:
    gravity, total_mass, pole_mass, length, dt = 9.8, 1.1, 0.1, 0.5, 0.02
    x, speed, angle, spin = state.unbind(-1)
    cos, sin = angle.cos(), angle.sin()
    thrust = (torch.where(push_right, 10.0, -10.0) + pole_mass * length * spin**2 * sin) / total_mass
    angular = (gravity * sin - cos * thrust) / (length * (4 / 3 - pole_mass * cos**2 / total_mass))
    linear = thrust - pole_mass * length * angular * cos / total_mass
    done = (x.abs() > 2.4) | (angle.abs() > 0.21)
    return state + dt * torch.stack((speed, linear, spin, angular), dim=-1), done


@SMALL.function(lambda: (randn(12), randn(12), randn(12), 0.01))
def pid_control(error: Tensor, previous: Tensor, integral: Tensor, dt: float) -> tuple[Tensor, Tensor]:
    integral = (integral + error * dt).clamp(-1, 1)
    command = 2.0 * error + 0.5 * integral + 0.05 * (error - previous) / dt
    return command.clamp(-10, 10), integral


@SMALL.function(lambda: (10 * randn(32, 3), 0.01))
def lorenz_rk4(state: Tensor, dt: float) -> Tensor:
    def slope(point: Tensor) -> Tensor:
        x, y, z = point.unbind(-1)
        return torch.stack((10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z), dim=-1)

    k1 = slope(state)
    k2 = slope(state + dt / 2 * k1)
    k3 = slope(state + dt / 2 * k2)
    k4 = slope(state + dt * k3)
    return state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


@SMALL.function(lambda: (randn(16, 3), randn(16, 3), rand(16), 0.01))
def n_body_step(position: Tensor, velocity: Tensor, mass: Tensor, dt: float) -> tuple[Tensor, Tensor]:
    offset = position[None] - position[:, None]
    pull = mass * (offset.square().sum(-1) + 0.01) ** -1.5
    velocity = velocity + dt * (offset * pull[..., None]).sum(1)
    return position + dt * velocity, velocity


@SMALL.function(lambda: (randn(6), torch.diag(1 + rand(6)), torch.eye(6) + 0.1 * randn(6, 6), randn(6), randn(())))
def kalman_step(mean: Tensor, cov: Tensor, motion: Tensor, sensor: Tensor, reading: Tensor) -> tuple[Tensor, Tensor]:
    mean = motion @ mean
    cov = motion @ cov @ motion.T + 0.01 * torch.eye(6)
    gain = cov @ sensor / (sensor @ cov @ sensor + 0.1)
    return mean + gain * (reading - sensor @ mean), cov - torch.outer(gain, sensor @ cov)


@SMALL.module(lambda: (randn(1, 32), (randn(1, 64), randn(1, 64))))
def lstm_cell_batch_1() -> nn.Module:
    return nn.LSTMCell(32, 64)


@SMALL.module(lambda: (randn(16, 32), randn(16, 64)))
def gru_cell_batch_16() -> nn.Module:
    return nn.GRUCell(32, 64)


@SMALL.module(lambda: (randn(1, 17),))
def policy_mlp_batch_1() -> nn.Module:
    return nn.Sequential(nn.Linear(17, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 6))


@SMALL.module(lambda: (randn(64, 32),))
def classifier_mlp_batch_64() -> nn.Module:
    hidden = [nn.Linear(32, 64), nn.LayerNorm(64), nn.GELU(), nn.Linear(64, 64), nn.ReLU()]
    return nn.Sequential(*hidden, nn.Linear(64, 10), nn.Softmax(-1))
