"""Custom Functions, hooks, checkpoints and all else that makes a backward pass more than its operators' derivatives."""

from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn
from torch.autograd import grad
from torch.utils.checkpoint import checkpoint

import fusee
from gradients import Function, assert_differentiates, assert_runs_eagerly, leaves, observe, warmed
from helpers import assert_same


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return -gradients[0]


def reverses_a_view(x: Tensor, w: Tensor) -> Tensor:
    y = x * w
    Reverse.apply(y[0])
    return y


def then(deed: Function) -> Function:
    """A function that does `deed` to an intermediate."""

    def fn(x: Tensor, w: Tensor) -> Tensor:
        y = x * w
        deed(y)
        return y + x

    return fn


def freezes_for_a_while(x: Tensor, w: Tensor) -> Tensor:
    y = x * w
    y = y * w.requires_grad_(False)
    w.requires_grad_(True)
    return y


def under(mode: Callable[[], Any]) -> Function:
    def fn(x: Tensor, w: Tensor) -> Tensor:
        with mode():
            y = x * w
        return y.clone() + x

    return fn


def hook_saved_tensor(y: Any) -> None:
    y.grad_fn._raw_saved_self.register_hooks(lambda tensor: tensor, lambda tensor: tensor * 2)


def noisy_block(x: Tensor, w: Tensor) -> Tensor:
    return F.dropout(x @ w).sin() + x


@pytest.mark.parametrize(
    "fn",
    [
        then(Reverse.apply),
        reverses_a_view,
        then(lambda y: y.register_hook(torch.sin)),
        then(lambda y: y.grad_fn.register_prehook(lambda gradients: (-gradients[0],))),
        then(Tensor.retain_grad),
        then(hook_saved_tensor),
        then(Tensor.detach_),
        lambda x, w: ((y := x * w), y.register_hook(torch.sin), y.exp())[::2],
        under(torch._C._AutoDispatchBelowAutograd),
        lambda x, w: x * (x * w).data,
        lambda x, w: x * w.data,
        lambda x, w: ((leaf := torch.ones(4, requires_grad=True)), x * w * leaf),
        lambda x, w: x * (x * w).detach().requires_grad_(),
        freezes_for_a_while,
        lambda x, w: checkpoint(
            noisy_block, checkpoint(noisy_block, x, w, use_reentrant=False), w, use_reentrant=False
        ),
        under(lambda: torch.autograd.graph.saved_tensors_hooks(torch.neg, torch.exp)),
        under(torch.inference_mode),
        lambda x, w: grad((x @ w).tanh().sum(), x, create_graph=True),
    ],
)
def test_what_the_operators_alone_do_not_explain_is_recorded(fn: Function) -> None:
    assert_differentiates(fn, twice=False)


def test_a_modules_backward_hook_is_recorded() -> None:
    layer = nn.Tanh()
    layer.register_full_backward_hook(lambda module, inputs, outputs: (inputs[0] * 3,))
    assert_differentiates(lambda x, w: layer(x * w), twice=False)


def test_such_a_function_runs_eagerly_once_it_is_differentiated_twice() -> None:
    fn = then(Reverse.apply)
    compiled = fusee.compile(fn)
    observe(compiled, leaves, call=0, order=2)
    with pytest.warns(fusee.EagerWarning, match="create_graph=True"):
        assert_same(*(observe(f, leaves, call=1, order=2) for f in (compiled, fn)))
    with pytest.raises(RuntimeError, match="Later calls run eagerly"):
        observe(warmed(fn), leaves, call=0, order=2)


@pytest.mark.parametrize(
    ("fn", "reason"),
    [
        (lambda x, y, _: x * y.detach_(), "calls detach_()"),
        (lambda x, y, _: (y.retain_grad(), x * y), "puts a hook or retain_grad() on a tensor that it did not make"),
        (lambda x, y, _: (x.register_hook(torch.neg), x * y)[1], "hook"),
        (lambda x, _, z: ((h := x * 2).register_hook(lambda g: z.add_(g)), h.sin())[1], "cannot be recorded apart"),
        (lambda x, _, z: [x := x.sin() for _ in range(70)], "a chain of more than 64 results"),
    ],
)
def test_what_cannot_be_done_again_runs_eagerly(fn: Function, reason: str) -> None:
    assert_runs_eagerly(fn, reason, lambda _: (leaves()[0], leaves()[0] + 1, randn(4, 4)))
