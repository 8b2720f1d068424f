"""Whole steps of training, as users write them: zero_grad, forward, backward, clipping and a stock optimiser.

None draws random numbers, since Inductor's are not eager's and its results could then not be checked.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn, optim, rand, randint, randn
from torch.nn.utils import clip_grad_norm_

from bench.program import Function, Inputs, Kind, MakeModule, MakeStep, Program
from bench.transformer import LanguageModel

_RUNNERS = ("eager", "inductor", "fusee", "backend")
TRAIN = Kind("train", _RUNNERS, measures_memory=True)
TRAIN_MODEL = Kind("train-model", _RUNNERS, measures_memory=True)


def trains(make_model: MakeModule, inputs: Inputs, held_out: bool = False) -> Callable[[MakeStep], MakeStep]:
    """Adds the step that the decorated function makes: to be compiled whole, and with only its model compiled."""

    def add(make_step: MakeStep) -> MakeStep:
        program = Program(make_step.__name__, make_model, inputs, held_out, make_step=make_step)
        TRAIN.programs.append(replace(program, compiles_step=True))
        TRAIN_MODEL.programs.append(program)
        return make_step

    return add


def descend(loss_of: Callable[..., Tensor], optimiser: optim.Optimizer, max_norm: float | None = None) -> Function:
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]

    def step(*batch: Tensor) -> Tensor:
        optimiser.zero_grad()
        loss = loss_of(*batch)
        loss.backward()
        if max_norm is not None:
            clip_grad_norm_(parameters, max_norm)
        optimiser.step()
        return loss.detach()

    return step


def perceptron(activation: MakeModule, *widths: int) -> nn.Module:
    layers = [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


@trains(lambda: perceptron(nn.ReLU, 64, 128, 128, 10), lambda: (randn(64, 64), randint(10, (64,))))
def mlp(model: nn.Module) -> Function:
    return descend(lambda x, labels: F.cross_entropy(model(x), labels), optim.Adam(model.parameters(), lr=1e-3))


class ActorCritic(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.actor = perceptron(nn.Tanh, 17, 64, 64, 6)
        self.critic = perceptron(nn.Tanh, 17, 64, 64, 1)
        self.log_deviation = nn.Parameter(torch.zeros(6))

    def forward(self, observation: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # Dynamo turns validation off for the whole process, so eager's time would depend on who else is in the race.
        policy = torch.distributions.Normal(self.actor(observation), self.log_deviation.exp(), validate_args=False)
        return policy.log_prob(action).sum(-1), policy.entropy().sum(-1), self.critic(observation).squeeze(-1)


def rollout() -> tuple[Tensor, ...]:
    action = randn(64, 6)
    log_probability = -0.5 * (action**2 + math.log(2 * math.pi)).sum(-1)
    return randn(64, 17), action, log_probability, randn(64), randn(64)


@trains(ActorCritic, rollout)
def ppo(model: nn.Module) -> Function:
    def loss(observation: Tensor, action: Tensor, old: Tensor, advantage: Tensor, returns: Tensor) -> Tensor:
        log_probability, entropy, value = model(observation, action)
        ratio = (log_probability - old).exp()
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        gain = torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
        total: Tensor = 0.5 * F.mse_loss(value, returns) - gain - 0.01 * entropy.mean()
        return total

    return descend(loss, optim.Adam(model.parameters(), lr=3e-4, eps=1e-5), max_norm=0.5)


class QNetworks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.online = perceptron(nn.ReLU, 8, 128, 128, 4)
        self.target = perceptron(nn.ReLU, 8, 128, 128, 4).requires_grad_(False)

    def forward(self, state: Tensor, action: Tensor, next_state: Tensor) -> tuple[Tensor, Tensor]:
        return self.online(state).gather(1, action).squeeze(1), self.target(next_state).max(1).values


@trains(QNetworks, lambda: (randn(128, 8), randint(4, (128, 1)), randn(128), randn(128, 8), rand(128) < 0.05))
def dqn(model: Any) -> Function:
    def loss(state: Tensor, action: Tensor, reward: Tensor, next_state: Tensor, done: Tensor) -> Tensor:
        value, next_value = model(state, action, next_state)
        return F.smooth_l1_loss(value, reward + 0.99 * next_value * ~done)

    learn = descend(loss, optim.AdamW(model.online.parameters(), lr=1e-3), max_norm=10.0)

    def step(*batch: Tensor) -> Any:
        result = learn(*batch)
        with torch.no_grad():
            for target, online in zip(model.target.parameters(), model.online.parameters(), strict=True):
                target.lerp_(online, 0.005)
        return result

    return step


@trains(lambda: perceptron(nn.Tanh, 2, 32, 32, 32, 1), lambda: (2 * rand(512, 1) - 1, rand(512, 1)))
def physics_informed(model: nn.Module) -> Function:
    """Burgers' equation, from a sine wave that is held at both ends."""

    def slope(y: Tensor, x: Tensor) -> Tensor:
        return torch.autograd.grad(y, x, torch.ones_like(y), create_graph=True)[0]

    def loss(x: Tensor, t: Tensor) -> Tensor:
        start, end = x[:64], torch.cat((x[:64].sign(), t[:64]), dim=1)
        known = model(torch.cat((F.pad(start, (0, 1)), end)))
        wanted = torch.cat((-torch.sin(math.pi * start), torch.zeros_like(start)))
        x, t = x.detach().requires_grad_(), t.detach().requires_grad_()
        u = model(torch.cat((x, t), dim=1))
        u_x = slope(u, x)
        residual: Tensor = slope(u, t) + u * u_x - 0.01 / math.pi * slope(u_x, x)
        return residual.square().mean() + F.mse_loss(known, wanted)

    return descend(loss, optim.Adam(model.parameters(), lr=1e-3))


@trains(lambda: LanguageModel(vocabulary=256, length=64, width=128, layers=2), lambda: (randint(256, (8, 65)),))
def transformer(model: nn.Module) -> Function:
    def loss(text: Tensor) -> Tensor:
        return F.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())

    return descend(loss, optim.AdamW(model.parameters(), lr=1e-3, betas=(0.9, 0.95), weight_decay=0.1), max_norm=1.0)


def image_classifier() -> nn.Module:
    def stage(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]

    features = [*stage(3, 16), nn.MaxPool2d(2), *stage(16, 32), nn.MaxPool2d(2), *stage(32, 64)]
    return nn.Sequential(*features, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


@trains(image_classifier, lambda: (randn(32, 3, 32, 32), randint(10, (32,))))
def convnet(model: nn.Module) -> Function:
    optimiser = optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=5e-4)
    return descend(lambda images, labels: F.cross_entropy(model(images), labels), optimiser)
