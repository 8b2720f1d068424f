"""Holds a function whose results need gradients to eager, in all that a caller can see of them."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

import fusee
from helpers import assert_same

Function = Callable[..., Any]
MakeArgs = Callable[[int], tuple[Any, ...]]


def leaves(_call: int = 0) -> tuple[Tensor, Tensor]:
    """Small values, as a derivative of nested functions magnifies rounding."""
    x, w = (torch.empty(4, 4).uniform_(-0.8, 0.8).requires_grad_() for _ in range(2))
    return x, w


def warmed(fn: Function, *args: Any) -> Any:
    """Its next call runs compiled."""
    compiled = fusee.compile(fn, strict=True)
    compiled(*(args or leaves()))
    return compiled


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


def observe(fn: Function, make_args: MakeArgs, call: int, order: int) -> dict[str, Any]:
    """One call, with its derivatives up to `order`. The first are also taken at the results, and the inputs written."""
    torch.manual_seed(call)
    args = make_args(call)
    histories = [(tensor, tensor.grad_fn) for tensor in tensors_in(args)]
    result = fn(*args)
    untouched = {id(tensor) for tensor, node in histories if tensor.grad_fn is node}
    tensors = tensors_in((args, result))
    seen = {
        "result": result,
        "args": tensors_in(args),
        "versions": [tensor._version for tensor in tensors_in(args)],
        "leaves": [tensor.is_leaf for tensor in tensors],
        "identities": [[(a is b, a._base is b) for b in tensors] for a in tensors],
    }
    outputs = tensors_in(result)
    for n in range(order):
        inputs = [tensor for tensor in tensors if tensor.requires_grad and (n == 0 or id(tensor) in untouched)]
        loss = sum(tensor.sin().sum() for tensor in outputs if tensor.requires_grad)
        assert isinstance(loss, Tensor)
        outputs = torch.autograd.grad(loss, inputs, create_graph=n + 1 < order, allow_unused=True)
        seen[f"derivative {n + 1}"] = [None if each is None else each.contiguous() for each in outputs]
        outputs = tensors_in(outputs[: len([arg for arg in tensors_in(args) if arg.requires_grad])])
    return seen | {"random state": torch.get_rng_state()}


def assert_differentiates(
    fn: Function, make_args: MakeArgs = leaves, calls: int = 3, traces: int = 1, twice: bool = True, **options: Any
) -> Any:
    """All but `traces` of the calls, and their backward passes, run compiled. Returns the compiled function."""
    compiled = fusee.compile(fn, strict=True, **options)
    _assert_agrees(compiled, fn, make_args, range(calls), order=1)
    stats = compiled.stats
    assert (stats.traces, stats.compiled_calls) == (traces, calls - traces), stats
    if twice:
        _assert_agrees(compiled, fn, make_args, range(calls), order=2)
        assert compiled.stats.compiled_calls == 2 * calls - traces
    return compiled


def assert_runs_eagerly(fn: Function, reason: str, make_args: MakeArgs = leaves) -> None:
    compiled = fusee.compile(fn)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        _assert_agrees(compiled, fn, make_args, range(4), order=1)
    messages = [str(warning.message) for warning in caught if warning.category is fusee.EagerWarning]
    assert [reason in message for message in messages] == [True], messages
    assert compiled.stats.compiled_calls == 0


def _assert_agrees(compiled: Function, fn: Function, make_args: MakeArgs, calls: range, order: int) -> None:
    for call in calls:
        got, want = (observe(f, make_args, call, order) for f in (compiled, fn))
        assert_same(got, want, f"call {call}")
