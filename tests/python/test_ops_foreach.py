"""The `_foreach_*` operators, which the optimisers use."""

from collections.abc import Callable
from typing import Any

import pytest
import torch

import fusee
from helpers import assert_compiles, assert_same

Tensors = list[torch.Tensor]

UNARY = (
    "abs acos asin atan ceil cos cosh erf erfc exp expm1 floor frac lgamma log log10 log1p log2 max neg norm "
    "reciprocal round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc"
)
BINARY = "add sub mul div pow clamp_min clamp_max maximum minimum"


def tensors() -> Tensors:
    return [torch.rand(3, 7), torch.rand(19, dtype=torch.float64), torch.rand(())]


def foreach(name: str) -> Callable[..., Any]:
    return getattr(torch, f"_foreach_{name}")


def test_unary() -> None:
    assert_compiles(lambda xs: [foreach(name)(xs) for name in UNARY.split()], tensors())


@pytest.mark.parametrize("name", BINARY.split())
def test_binary(name: str) -> None:
    op = foreach(name)
    assert_compiles(lambda xs, ys: (op(xs, 0.3), op(xs, [0.5, 2, 0.7]), op(xs, ys)), tensors(), tensors())


@pytest.mark.parametrize("name", ["addcmul", "addcdiv"])
def test_ternary(name: str) -> None:
    op = foreach(name)
    assert_compiles(lambda xs, ys: (op(xs, ys, xs), op(xs, xs, ys, [0.5, 2, 0.7])), tensors(), tensors())


def test_other_forms() -> None:
    def fn(xs: Tensors, ys: Tensors, one: torch.Tensor) -> list[Any]:
        by_tensor = [foreach("add")(xs, one, alpha=2), foreach("mul")(xs, one), foreach("div")(xs, one)]
        blends = [foreach("lerp")(xs, ys, weight) for weight in (0.3, [0.1, 0.9, 0.5], ys)]
        results = [*by_tensor, *blends, foreach("pow")(1.5, xs), foreach("norm")(xs, 1, dtype=torch.float64)]
        foreach("copy_")(xs, ys)
        foreach("zero_")(ys)
        return results

    assert_compiles(fn, tensors(), tensors(), torch.rand(()))


def test_an_optimisers_step_takes_changing_numbers() -> None:
    def step(weights: Tensors, moments: Tensors, gradients: Tensors, rate: float, count: int) -> None:
        torch._foreach_lerp_(moments, gradients, 1 - rate)
        scales = torch._foreach_sqrt(moments)
        torch._foreach_div_(scales, [1 - 0.9 ** (count + i) for i in range(3)])
        torch._foreach_add_(scales, rate)
        torch._foreach_addcdiv_(weights, moments, scales, [-rate * i for i in range(3)])

    got = tensors(), tensors()
    want = tuple([x.clone() for x in group] for group in got)
    compiled = fusee.compile(step, dynamic=True, strict=True)
    for count in range(2, 6):
        gradients = tensors()
        compiled(*got, gradients, 0.1 / count, count)
        step(*want, gradients, 0.1 / count, count)
        assert_same(got, want)
    assert (compiled.stats.traces, compiled.stats.compiled_calls, list(compiled.stats.aten_ops)) == (1, 3, [])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (torch.optim.Adam, {"weight_decay": 0.1, "amsgrad": True}),
        (torch.optim.AdamW, {"maximize": True}),
        (torch.optim.SGD, {"weight_decay": 0.1}),
        (torch.optim.SGD, {"momentum": 0.9, "nesterov": True}),
        (torch.optim.SGD, {"momentum": 0.9, "dampening": 0.2, "lr": torch.tensor(0.1)}),
    ],
)
def test_a_fused_optimiser(kind: Any, options: dict[str, Any]) -> None:
    got = [torch.rand(3, 7), torch.rand(19)]
    want = [weight.clone() for weight in got]
    ours, eager = (kind(weights, fused=True, **{"lr": 0.1, **options}) for weights in (got, want))
    step = fusee.compile(ours.step, strict=True)
    for _ in range(4):
        for weight, twin in zip(got, want, strict=True):
            weight.grad = torch.randn_like(weight)
            twin.grad = weight.grad.clone()
        step()
        eager.step()
        assert_same((got, ours.state_dict()["state"]), (want, eager.state_dict()["state"]))
    assert (step.stats.compiled_calls >= 2, list(step.stats.aten_ops)) == (True, []), step.stats
