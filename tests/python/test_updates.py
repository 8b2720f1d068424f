"""Writes to inputs are made in place, in few kernels, and need no copies: above all an optimiser's."""

from collections.abc import Callable

import pytest
import torch
from torch import Tensor, optim, randn

import fusee
from helpers import assert_compiles, assert_same
from memory import allocations_of, bytes_kept_by

Optimiser = Callable[..., optim.Optimizer]

pytestmark = pytest.mark.usefixtures("no_grad")


def stepper(make: Optimiser, foreach: bool) -> tuple[Callable[[], None], list[Tensor]]:
    """An optimiser's step that has made its state, and all that it writes."""
    torch.manual_seed(0)
    weights = [randn(size) for size in [(100, 130), (130,), (130, 90), (90,), (7,)]]
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    optimiser = make(weights, lr=0.1, weight_decay=0.01, foreach=foreach)
    optimiser.step()

    def step() -> None:
        optimiser.step()

    return step, weights + [tensor for state in optimiser.state.values() for tensor in state.values()]


def momentum(weights: list[Tensor], **options: float) -> optim.Optimizer:
    return optim.SGD(weights, momentum=0.9, nesterov=True, **options)


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize("make", [momentum, optim.Adam, optim.AdamW])
def test_an_optimiser_copies_nothing(make: Optimiser, foreach: bool) -> None:
    step, got = stepper(make, foreach)
    eager_step, want = stepper(make, foreach)
    compiled = fusee.compile(step, strict=True)
    assert bytes_kept_by(lambda: [compiled() for _ in range(3)]) < 1000
    assert allocations_of(compiled) == []
    for _ in range(4):
        eager_step()
    assert_same(got, want)
    assert (compiled.stats.traces, compiled.stats.aten_ops) == (1, [])
    assert compiled.stats.kernels <= 4


def test_a_later_call_makes_no_update_save_what_it_overwrites() -> None:
    def step(weight: Tensor, velocity: Tensor, gradient: Tensor) -> Tensor:
        weight.sub_(velocity.mul_(0.9).add_(gradient), alpha=0.1)
        return torch.rand(3)

    tensors = randn(200, 100), randn(200, 100), randn(200, 100)
    compiled = assert_compiles(step, *tensors, kernels=1, aten_ops=["aten::rand"])
    assert max(allocations_of(lambda: compiled(*tensors))) < 10_000


def test_an_old_value_is_still_read_after_a_write() -> None:
    def step(x: Tensor, y: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
        old = x.t() * 2
        x.add_(y)
        y.mul_(x.flip(0))
        return old @ w + x, y.sum()

    assert_compiles(step, *(torch.randint(-4, 4, (100, 100)).float() for _ in range(3)))


def test_a_count_that_is_read_early_still_misses_cleanly() -> None:
    def step(x: Tensor, count: Tensor) -> None:
        x.mul_(2)
        count.add_(1)
        x.add_(1 if count.item() < 3 else -1)

    compiled = fusee.compile(step, strict=True)
    got, want = (torch.ones(5), torch.zeros(())), (torch.ones(5), torch.zeros(()))
    for _ in range(5):
        compiled(*got)
        step(*want)
        assert_same(got, want)
    assert (compiled.stats.traces, compiled.stats.eager_calls) == (2, 0)


def test_a_sparse_sum_is_scattered_onto_what_it_is_added_to() -> None:
    def total(x: Tensor, rows: Tensor, terms: Tensor) -> Tensor:
        return -x + torch.zeros_like(x).index_add(0, rows, terms)

    x, rows, terms = torch.zeros(500, 40), torch.tensor([3, 499, 3]), randn(3, 40)
    compiled = assert_compiles(total, x, rows, terms)
    assert torch.equal(compiled(x, rows, terms).signbit(), total(x, rows, terms).signbit())
