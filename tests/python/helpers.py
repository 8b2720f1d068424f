"""Checks that a compiled function gives eager's answer, and that it really was compiled."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch.utils import _pytree as pytree

import fusee


def assert_same(got: Any, want: Any, where: str = "result", **tolerance: float) -> None:
    """The same structure, types, dtypes, sizes, strides and values. Floats are within torch's default tolerances."""
    assert type(got) is type(want), f"{where} is a {type(got).__name__}, not a {type(want).__name__}"
    if isinstance(want, torch.Tensor):
        _assert_same_tensor(got, want, where, tolerance)
    elif isinstance(want, (float, complex)):
        torch.testing.assert_close(got, want, equal_nan=True, msg=lambda text: f"{where}: {text}", **tolerance)
    elif (wanted := _parts(want)) is not None:
        parts = _parts(got) or {}
        assert list(parts) == list(wanted), f"{where} holds {list(parts)}, not {list(wanted)}"
        for key, part in parts.items():
            assert_same(part, wanted[key], where + key, **tolerance)
    else:
        assert got == want, f"{where} is {got!r}, not {want!r}"


def assert_compiles(
    fn: Callable[..., Any],
    *args: Any,
    kernels: int | None = None,
    aten_ops: Iterable[str] | None = (),
    remake: Callable[[], tuple[Any, ...]] | None = None,
    **tolerance: float,
) -> Any:
    """Traces `fn` on `args`, then checks that the program agrees with eager, in results and in writes, on other values.

    The other values are those of `args` shuffled, so that they stay within the function's domain, or `remake()`.
    `kernels` counts the generated kernels, and `aten_ops` names all that is left to ATen; None accepts any.
    Returns the compiled function.
    """
    compiled = fusee.compile(fn, strict=True)
    _assert_call_agrees(compiled, fn, args, tolerance)
    _assert_call_agrees(compiled, fn, remake() if remake else _shuffled(args), tolerance)

    stats = compiled.stats
    assert (stats.traces, stats.compiled_calls, stats.eager_calls) == (1, 1, 0), stats
    assert aten_ops is None or sorted(stats.aten_ops) == sorted(aten_ops), stats
    assert kernels is None or stats.kernels == kernels, stats
    return compiled


def assert_traces(
    fn: Callable[..., Any], calls: Iterable[tuple[Any, ...]], traces: int = 1, dynamic: bool | None = None
) -> Any:
    """Checks each call against eager, and that all but `traces` of them ran compiled. Returns the compiled function."""
    compiled = fusee.compile(fn, dynamic=dynamic, strict=True)
    for args in calls:
        _assert_call_agrees(compiled, fn, args, {})
    assert (compiled.stats.traces, compiled.stats.eager_calls) == (traces, 0), compiled.stats
    return compiled


def whole(*sizes: int) -> torch.Tensor:
    """Small whole numbers, whose sums are exact in any order."""
    return torch.randint(-3, 4, sizes).float()


def offsets_of(lengths: Iterable[int], dtype: torch.dtype = torch.int64) -> torch.Tensor:
    return torch.tensor([0, *lengths]).cumsum(0).to(dtype)


def _assert_same_tensor(got: torch.Tensor, want: torch.Tensor, where: str, tolerance: dict[str, float]) -> None:
    assert got.requires_grad == want.requires_grad, f"{where} has requires_grad={got.requires_grad}"
    torch.testing.assert_close(got, want, equal_nan=True, msg=lambda text: f"{where}: {text}", **tolerance)
    if want.layout == torch.strided:
        assert got.stride() == want.stride(), f"{where} has strides {got.stride()}, not {want.stride()}"


def _parts(value: Any) -> dict[str, Any] | None:
    """What a container holds, by the subscript or attribute that reads it. None for anything else."""
    if isinstance(value, Mapping):
        return {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return {f"[{index}]": item for index, item in enumerate(value)}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {f".{field.name}": getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def _assert_call_agrees(
    compiled: Callable[..., Any], fn: Callable[..., Any], args: tuple[Any, ...], tolerance: dict[str, float]
) -> None:
    got_args, want_args = _copied(args), _copied(args)
    with torch.random.fork_rng(devices=[]):
        got = compiled(*got_args)
        got_stream = torch.get_rng_state()
    want = fn(*want_args)
    assert_same(got, want, **tolerance)
    assert_same(got_args, want_args, "args", **tolerance)
    assert _aliasing((got_args, got)) == _aliasing((want_args, want)), "the results share memory differently"
    assert torch.equal(got_stream, torch.get_rng_state()), "the random stream differs"


def _is_dense(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_quantized


def _aliasing(tree: Any) -> list[int]:
    """For each tensor that has elements, the position of the first one that shares its memory."""
    addresses = [t.untyped_storage().data_ptr() for t in pytree.tree_leaves(tree) if _is_dense(t) and t.numel()]
    return [addresses.index(address) for address in addresses]


def _copied(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """A copy in fresh memory that keeps strides, offsets, overlaps and repeated tensors."""
    storages: dict[int, torch.UntypedStorage] = {}
    copies: dict[int, torch.Tensor] = {}

    def copy(tensor: torch.Tensor) -> torch.Tensor:
        if not _is_dense(tensor):
            return tensor.clone()
        storage = storages.setdefault(tensor.untyped_storage().data_ptr(), tensor.untyped_storage().clone())
        twin = tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
        return copies.setdefault(id(tensor), twin.requires_grad_(tensor.requires_grad))

    return pytree.tree_map_only(torch.Tensor, copy, args)


def _shuffled(args: tuple[Any, ...]) -> tuple[Any, ...]:
    args = _copied(args)
    for tensor in filter(_is_dense, pytree.tree_leaves(args)):
        # A broadcast dimension holds one element, which may be written only once.
        distinct = tensor.detach()[tuple(slice(None) if stride else slice(1) for stride in tensor.stride())]
        distinct.copy_(distinct.flatten()[torch.randperm(distinct.numel())].view(distinct.shape))
    return args
