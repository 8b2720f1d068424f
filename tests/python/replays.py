"""Holds a run of calls to eager, in all that a caller can see of memory: writes, aliases, offsets and versions."""

import warnings
from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch.utils import _pytree as pytree

import fusee
from helpers import assert_same

MakeArgs = Callable[[int], tuple[Any, ...]]


def assert_replays(fn: Callable[..., Any], make_args: MakeArgs, calls: int = 3, traces: int = 1) -> Any:
    """Call i gets `make_args(i)`. All but `traces` of them must run compiled. Returns the compiled function."""
    compiled = fusee.compile(fn, strict=True, verify=True)
    _assert_calls_agree(compiled, fn, make_args, calls)
    assert (compiled.stats.traces, compiled.stats.compiled_calls) == (traces, calls - traces), compiled.stats
    return compiled


def assert_refused(fn: Callable[..., Any], make_args: MakeArgs, reason: str) -> None:
    """The function warns once, gives eager's answers, and is an error under `strict`."""
    compiled = fusee.compile(fn)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        _assert_calls_agree(compiled, fn, make_args, calls=3)
    messages = [str(warning.message) for warning in caught if warning.category is fusee.EagerWarning]
    assert len(messages) == 1, messages
    assert reason in messages[0]
    assert compiled.stats.compiled_calls == 0
    with pytest.raises(fusee.Error, match="cannot be compiled"):
        fusee.compile(fn, strict=True)(*make_args(0))


def _assert_calls_agree(compiled: Callable[..., Any], fn: Callable[..., Any], make_args: MakeArgs, calls: int) -> None:
    for call in range(calls):
        got, want = (_observe(f, make_args, call) for f in (compiled, fn))
        assert_same(got, want, f"call {call}")


def _observe(fn: Callable[..., Any], make_args: MakeArgs, call: int) -> dict[str, Any]:
    torch.manual_seed(call)
    args = make_args(call)
    result = fn(*args)
    inputs = _dense_tensors(args)
    tensors = inputs + _dense_tensors(result)
    return {
        "result": result,
        "args": inputs,
        "memory around the args": [tensor._base for tensor in inputs],
        "versions": [tensor.is_inference() or tensor._version for tensor in inputs],
        "inference": [tensor.is_inference() for tensor in tensors],
        "offsets": [tensor.storage_offset() for tensor in tensors],
        "identities": [[a is b for b in tensors] for a in tensors],
        "bases": [[a._base is b for b in tensors] for a in tensors],
        "storages": [[torch._C._is_alias_of(a, b) for b in tensors] for a in tensors],
        "random state": torch.get_rng_state(),
    }


def _dense_tensors(tree: Any) -> list[torch.Tensor]:
    return [
        leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided
    ]
