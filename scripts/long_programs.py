"""Programs of any length, in the shapes that tend to make a compiler quadratic or exponential.

Each takes a number of operators, and gives a function with about that many and its arguments.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn

Step = Callable[[Tensor, int], Tensor]


@dataclass(frozen=True)
class Program:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    dynamic: bool | None = None
    differentiated: bool = False
    """Whether the caller runs a backward pass from the result."""


PROGRAMS: dict[str, Callable[[int], Program]] = {}


def program(make: Callable[[int], Program]) -> Callable[[int], Program]:
    PROGRAMS[make.__name__] = make
    return make


def chain(name: str, step: Step, operators: int, rows: int = 16, **options: bool) -> None:
    """Adds the program that repeats a step of so many operators."""

    def make(count: int) -> Program:
        def repeat(x: Tensor) -> Tensor:
            for index in range(count // operators):
                x = step(x, index)
            return x

        x = torch.rand(rows, 32, dtype=torch.float64, requires_grad=options.get("differentiated", False))
        return Program(repeat, (x,), **options)

    PROGRAMS[name] = make


chain("pointwise", lambda x, i: (x * 0.5 + 1).relu(), 3)
chain("distinct_constants", lambda x, i: (x * (1 - 1 / (i + 2)) + 1 / (i + 1)).relu(), 3)
chain("twice", lambda x, i: x - x * x, 2)
chain("twice_transposed", lambda x, i: (x + x.t()) * 0.5, 3, rows=32)
chain("twice_reshaped", lambda x, i: (x + x.t().reshape(16, 32)) * 0.5, 5)
chain("twice_sliced", lambda x, i: F.pad(x[:, 1:] + x[:, :-1], (1, 0)) * 0.5, 5)
chain("twice_rolled", lambda x, i: (x + x.roll(1, i % 2)) * 0.5, 3)
chain("twice_reduced", lambda x, i: x - x.mean(i % 2, keepdim=True) * 0.5, 3)
chain("twice_reduced_short", lambda x, i: x - x.mean(0) * 0.5, 3, rows=4)
chain("twice_joined", lambda x, i: torch.cat((x[:, 3:], x[:, :3] * 0.5), 1), 4)
chain("twice_gathered", lambda x, i: x.gather(1, (x > 0.5).long()) * 0.5 + x * 0.5, 6)
chain("twice_symbolic", lambda x, i: (x + x.roll(1, i % 2)) * 0.5, 3, dynamic=True)
chain("views", lambda x, i: x.t()[None].squeeze(0), 3)
chain("shuffles", lambda x, i: x.t().reshape(16, 32), 3)
chain("left_to_aten", lambda x, i: x.sort(i % 2).values * 0.5, 2)
chain("branches_on_data", lambda x, i: x * 0.5 + 1 if x.sum() > 0 else x, 5)
chain("items", lambda x, i: x / (x.max().item() + 1), 3)
chain("branches_on_items", lambda x, i: x * 0.5 + 1 if int((x > 0).sum().item()) > 1 else x, 5)
chain("sizes_from_data", lambda x, i: x * 0.5 + x[x > 0].mean(), 5)
chain("pointwise_gradient", lambda x, i: (x - x * x).abs(), 8, differentiated=True)
chain("sliced_gradient", lambda x, i: torch.cat((x[:, 3:], x[:, :3].tanh()), 1), 10, differentiated=True)


def small_tensors(count: int) -> list[Tensor]:
    return [randn(8) for _ in range(count)]


@program
def independent(count: int) -> Program:
    return Program(lambda xs: [x * 2 + 1 for x in xs], (small_tensors(count // 2),))


@program
def one_sum(count: int) -> Program:
    return Program(sum, (small_tensors(count),))


@program
def tree_of_sums(count: int) -> Program:
    def add_up(xs: list[Tensor]) -> Tensor:
        return xs[0] if len(xs) == 1 else add_up(xs[::2]) + add_up(xs[1::2])

    return Program(add_up, (small_tensors(count),))


@program
def one_stack(count: int) -> Program:
    return Program(lambda xs: torch.stack([x * 2 for x in xs]).sum(0), (small_tensors(count),))


@program
def all_alive(count: int) -> Program:
    def there_and_back(x: Tensor, w: Tensor) -> Tensor:
        kept = [x := (x @ w).tanh() for _ in range(count // 4)]
        for skip in reversed(kept):
            x = x @ w + skip
        return x

    return Program(there_and_back, (randn(4, 16), randn(16, 16) / 16))


@program
def rows_written(count: int) -> Program:
    def fill(buffer: Tensor) -> Tensor:
        for row in range(1, len(buffer)):
            buffer[row] = buffer[row - 1] * 0.5 + 1
        return buffer.sum(0)

    return Program(fill, (randn(count // 5, 16),))


@program
def updated_in_place(count: int) -> Program:
    def update(x: Tensor) -> None:
        for _ in range(count // 4):
            x.mul_(0.5)
            x[1:].add_(x[0])

    return Program(update, (torch.zeros(8, 16),))


@program
def views_of_one_input(count: int) -> Program:
    return Program(lambda x: [row.neg_() for row in x.unbind()], (randn(count, 8),))


@program
def lists_updated(count: int) -> Program:
    return Program(torch._foreach_mul_, (small_tensors(count // 2), small_tensors(count // 2)))


@program
def rearranged_factors(count: int) -> Program:
    def multiply(x: Tensor, w: Tensor) -> Tensor:
        for _ in range(count // 5):
            x = F.pad(x[:, 1:], (1, 0), mode="reflect")
            w = w.t().reshape(8, 16)
        return x @ w

    return Program(multiply, (randn(4, 8), randn(8, 16)))


@program
def float_arithmetic(count: int) -> Program:
    def anneal(x: Tensor, rate: float) -> Tensor:
        for _ in range(count // 2):
            rate = math.sqrt(rate * rate + rate) / 2
            x = x * rate + 1
        return x

    return Program(anneal, (randn(16), 0.3))


@program
def int_arithmetic(count: int) -> Program:
    def walk(x: Tensor, n: int) -> Tensor:
        for _ in range(count):
            n = (n * n + n) % 1009
            x = x + n
        return x

    return Program(walk, (randn(16), 5), dynamic=True)


@program
def many_sizes(count: int) -> Program:
    tensors = [randn(5 + index % 50) for index in range(count // 2)]
    return Program(lambda xs: [x - x.mean() for x in xs], (tensors,), dynamic=True)


@program
def growing_cat(count: int) -> Program:
    def grow(x: Tensor, y: Tensor) -> Tensor:
        for _ in range(count // 3):
            x = torch.cat((x, y))[5:] * 0.5
        return x

    return Program(grow, (randn(8), randn(6)), dynamic=True)


@program
def shrinking_slices(count: int) -> Program:
    def shrink(x: Tensor) -> Tensor:
        for _ in range(count // 2):
            x = x[1:] * 0.5
        return x

    return Program(shrink, (randn(count),), dynamic=True)


def perceptron(layers: int) -> nn.Module:
    return nn.Sequential(*(layer for _ in range(layers) for layer in (nn.Linear(16, 16), nn.Tanh())))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.project, self.mix = nn.LayerNorm(16), nn.Linear(16, 48), nn.Linear(16, 16)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.project(self.norm(x)).unflatten(2, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        heard = F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        return x + F.gelu(self.mix(heard))


def transformer_of(blocks: int) -> nn.Module:
    return nn.Sequential(*(Block() for _ in range(blocks)))


@program
def mlp(count: int) -> Program:
    return Program(perceptron(count // 3).requires_grad_(False), (randn(4, 16),))


@program
def mlp_gradient(count: int) -> Program:
    return Program(perceptron(count // 12), (randn(4, 16),), differentiated=True)


@program
def transformer(count: int) -> Program:
    return Program(transformer_of(count // 20).requires_grad_(False), (randn(2, 8, 16),), dynamic=True)


@program
def transformer_gradient(count: int) -> Program:
    return Program(transformer_of(count // 60), (randn(2, 8, 16),), differentiated=True)


@program
def rnn_gradient(count: int) -> Program:
    cell = nn.GRUCell(16, 16)

    def unroll(inputs: Tensor) -> Tensor:
        states = [inputs[0]]
        for x in inputs:
            states.append(cell(x, states[-1]))
        return torch.stack(states)

    return Program(unroll, (randn(count // 50, 4, 16),), differentiated=True)


def training_step(count: int, foreach: bool) -> Program:
    model = perceptron(count // 40)
    optimiser = torch.optim.Adam(model.parameters(), foreach=foreach)

    def step(x: Tensor) -> Tensor:
        optimiser.zero_grad()
        loss: Tensor = model(x).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=foreach)
        optimiser.step()
        return loss.detach()

    step(randn(4, 16))  # It makes the optimiser's state.
    return Program(step, (randn(4, 16),))


PROGRAMS["adam"] = lambda count: training_step(count, foreach=False)
PROGRAMS["adam_foreach"] = lambda count: training_step(count, foreach=True)
