"""A backward pass inside a function: what it does to `.grad` and `requires_grad`, and where it may not go."""

from typing import Any

import pytest
import torch
from torch import Tensor, randn
from torch.autograd import grad

import fusee
from gradients import assert_differentiates, assert_runs_eagerly, leaves
from helpers import assert_same


def test_a_grad_is_made_then_added_to_and_dropped() -> None:
    def fn(x: Tensor, w: Tensor, drops: bool) -> None:
        if drops:
            w.grad = None
        (x @ w).tanh().sum().backward()

    compiled, w = fusee.compile(fn, strict=True), leaves()[0]
    twin = w.detach().clone().requires_grad_()
    for drops in (False, False, False, True, True, False, True):
        x, before = randn(3, 4), w.grad
        compiled(x, w, drops)
        fn(x, twin, drops)
        assert_same(w.grad, twin.grad)
        assert (w.grad is before) == (before is not None and not drops)
    assert compiled.stats.traces == 3


def test_a_dropped_grad_lends_its_memory_unless_somebody_has_it() -> None:
    w = leaves()[0]

    @fusee.compile(strict=True)
    def step(x: Tensor) -> None:
        w.grad = None
        (x * w).sum().backward()

    for _ in range(3):
        step(randn(4, 4))
    address = w.grad.data_ptr()
    step(x := randn(4, 4))
    assert w.grad.data_ptr() == address
    for keep in (lambda: w.grad, lambda: w.grad[:]):
        step(x)
        kept = keep()
        step(randn(4, 4))
        assert_same(kept, x)


def test_an_argument_is_made_to_require_a_gradient() -> None:
    def forces(positions: Tensor, w: Tensor) -> Any:
        energy = (positions.requires_grad_() @ w).tanh().square().sum()
        return energy, grad(energy, positions, create_graph=True)

    assert_differentiates(forces, lambda call: (randn(5 + call, 4), leaves()[0]), calls=4, traces=2, twice=False)


def test_a_loss_whose_graph_is_freed_raises_as_eagers_does() -> None:
    def step(x: Tensor, w: Tensor) -> Tensor:
        loss = (x * w).sum()
        loss.backward()
        return loss

    compiled = fusee.compile(step, strict=True)
    for _ in range(3):
        x, w = leaves()
        loss = compiled(x, w)
        assert_same((loss, x.grad), ((x * w).sum(), w.detach()))
        with pytest.raises(RuntimeError, match="backward through the graph a second time"):
            loss.backward()
    assert compiled.stats.compiled_calls == 2


def test_a_step_may_keep_its_loss_and_carry_a_state_that_it_detaches() -> None:
    cell, log = torch.nn.RNNCell(4, 4), {}

    @fusee.compile(strict=True)
    def step(x: Tensor, hidden: Tensor) -> Tensor:
        cell.zero_grad()
        hidden = cell(x, hidden.detach())
        log["loss"] = hidden.sum()
        log["loss"].backward()
        return hidden

    hidden = torch.zeros(2, 4)
    for x in randn(6, 2, 4):
        want = cell(x, hidden.detach())
        hidden = step(x, hidden)
        assert_same((hidden, log["loss"], cell.bias_ih.grad), (want, want.sum(), grad(want.sum(), cell.bias_ih)[0]))
    assert step.stats.traces == 2


def test_a_hook_that_is_added_later_is_not_skipped() -> None:
    compiled = fusee.compile(lambda x, w: grad((x * w).sum(), x)[0], strict=True)
    for factor in (None, None, 2, 3):
        x, w = leaves()
        if factor:
            x.register_hook(lambda gradient, factor=factor: gradient * factor)
        assert_same(compiled(x, w), w.detach() * (factor or 1))


def test_the_gradient_at_the_only_input_with_a_history_compiles() -> None:
    def fn(h: Tensor, w: Tensor) -> Any:
        return grad((h @ w).sin().sum(), h, create_graph=True)

    assert_differentiates(fn, lambda _: (leaves()[0].exp(), leaves()[0]), twice=False)


@pytest.mark.parametrize("is_related", [False, True])
def test_a_pass_that_may_enter_an_inputs_history_runs_eagerly(is_related: bool) -> None:
    def args(_: int) -> tuple[Tensor, Tensor]:
        x, w = leaves()
        return x, (x if is_related else w).exp()

    reason = "through the history that an input came with" if is_related else "while another has a history"
    assert_runs_eagerly(lambda x, h: grad((x * h).square().sum(), x, create_graph=True), reason, args)
