"""Keeps the offsets of jagged nested tensors as data while a function is traced.

PyTorch's handlers pad a jagged tensor to reduce over its ragged dimension, and read its offsets in Python for attention
on the CPU. Each has a substitute here that works on the packed values. A substitute returns None for a call that it
does not know to be valid, and PyTorch's handler then gives the answer or the error.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nested._internal import nested_tensor, ops, sdpa

from fusee._jagged_rows import Rows, rows_of
from fusee._substitution import Substitution

aten = torch.ops.aten
_substitution = Substitution()
_replaces = _substitution.replaces
substitutes = _substitution.active


def _is_ragged_dim(x: Any, dim: Any) -> bool:
    dims = dim if isinstance(dim, (list, tuple)) else [dim]
    return len(dims) == 1 and dims[0] in (x._ragged_idx, x._ragged_idx - x.dim())


def _with_values(x: Any, values: Tensor) -> Tensor:
    return nested_tensor.NestedTensor(values, **ops.extract_kwargs(x))


@_replaces(nested_tensor, "_get_sdpa_extreme_seqlen")
def _extreme_length(extreme: Callable[[Tensor], Tensor], lengths: Tensor) -> Any:
    """Without `int()`, which would fix the length in the trace."""
    return extreme(lengths).item()


_NO_VALUES, _NO_OFFSETS = torch.empty(3, 3, device="meta"), torch.empty(3, device="meta", dtype=torch.int64)


@_replaces(nested_tensor, "_nt_view_dummy")
def _dummy() -> Tensor:
    """PyTorch makes its own on first use, and would keep what a trace gave it."""
    return nested_tensor.NestedTensor(_NO_VALUES, _NO_OFFSETS)


class _Outline:
    """What a jagged tensor takes from its values when it is made, without a look at their memory."""

    def __init__(self, values: Tensor, ragged_dim: int) -> None:
        self.shape, self.dtype, self.device = values.shape, values.dtype, values.device
        # The ragged size can be multiplied only by a constant.
        self._strides = [int(step) if dim == ragged_dim else step for dim, step in enumerate(values.stride())]

    def stride(self) -> tuple[int, ...]:
        return tuple(self._strides)

    def untyped_storage(self) -> torch.UntypedStorage:
        return torch.UntypedStorage()


_new = nested_tensor.NestedTensor.__new__


@_replaces(nested_tensor.NestedTensor, "__new__")
def _new_from_outline(cls: type, values: Tensor, *args: Any, **kwargs: Any) -> Any:
    return None if values.is_nested else _new(cls, _Outline(values, kwargs.get("_ragged_idx", 1) - 1), *args, **kwargs)


_REDUCTIONS: dict[Any, Callable[[Rows, Any, torch.dtype | None], Any]] = {
    aten.sum: lambda rows, _, dtype: rows.accumulate("sum", dtype),
    aten.prod: lambda rows, _, dtype: rows.accumulate("prod", dtype),
    aten.any: lambda rows, *_: rows.truth("amax"),
    aten.all: lambda rows, *_: rows.truth("amin"),
    aten.amax: lambda rows, padding, _: rows.extreme("amax", padding),
    aten.amin: lambda rows, padding, _: rows.extreme("amin", padding),
    aten.max: lambda rows, padding, _: rows.extreme_and_position("amax", padding),
    aten.min: lambda rows, padding, _: rows.extreme_and_position("amin", padding),
    aten.argmax: lambda rows, padding, _: rows.extreme_and_position("amax", padding)[1],
    aten.argmin: lambda rows, padding, _: rows.extreme_and_position("amin", padding)[1],
}


@_replaces(ops, "_apply_reduction")
def _reduce(op: Any, _name: str, padding: Any, *args: Any, **kwargs: Any) -> Any:
    named = dict(zip(("input", "dim", "keepdim"), args, strict=False), **kwargs)
    x, reduction = named["input"], _REDUCTIONS.get(op.overloadpacket)
    if x.dtype == torch.bool and op.overloadpacket in (aten.argmax, aten.argmin):
        return None
    if reduction is None or not _is_ragged_dim(x, named.get("dim")) or (rows := rows_of(x)) is None:
        return None

    def finish(result: Tensor) -> Tensor:
        shaped = result.unsqueeze(x._ragged_idx) if named.get("keepdim") else result
        return shaped.clone(memory_format=torch.contiguous_format)

    results = reduction(rows, padding, named.get("dtype"))
    return tuple(map(finish, results)) if isinstance(results, tuple) else finish(results)


def _rows_to_normalise(x: Any) -> Rows | None:
    if x._ragged_idx != 1 or x._lengths is not None or not x.dtype.is_floating_point:
        return None
    # PyTorch caches it here, and pads to it from then on.
    x._get_max_seqlen()
    return rows_of(x, covers_all=True)


@_replaces(ops.JAGGED_OPS_TABLE, aten._softmax.default)
def _softmax(x: Any, dim: int, _half_to_float: bool) -> Tensor | None:
    if not _is_ragged_dim(x, dim) or (rows := _rows_to_normalise(x)) is None:
        return None
    values = rows.values.to(torch.promote_types(x.dtype, torch.float32))
    powers = (values - rows.spread(rows.combine("amax", values, -torch.inf))).exp()
    weights = powers / rows.spread(rows.combine("sum", powers.double(), 0).to(powers.dtype))
    return _with_values(x, weights.to(x.dtype).contiguous())


@_replaces(ops.JAGGED_OPS_TABLE, aten.native_layer_norm.default)
def _layer_norm(x: Any, shape: list[Any], _weight: Any, _bias: Any, eps: float) -> tuple[Tensor, ...] | None:
    """Over the ragged dimension, PyTorch ignores the weight and the bias, and gives the deviation, not its inverse."""
    if x.dim() < 3 or tuple(shape) != x._size[1:] or (rows := _rows_to_normalise(x)) is None:
        return None
    values = rows.values.flatten(1)

    def mean_of(terms: Tensor) -> Tensor:
        total = rows.combine("sum", terms.sum(1, keepdim=True, dtype=torch.float64), 0).to(x.dtype)
        return total / (rows.lengths[:, None] * values.shape[1])

    mean = mean_of(values)
    centred = values - rows.spread(mean)
    deviation = (mean_of(centred.square()) + eps).sqrt()
    result = (centred / rows.spread(deviation)).contiguous().view(rows.values.shape)
    return _with_values(x, result), mean.unsqueeze(1), deviation.unsqueeze(1)


def _is_packed_heads(x: Any, like: Any) -> bool:
    """Whether PyTorch's attention for the CPU takes x, as one of operands with the same batch and heads."""
    return bool(
        x.dim() == 4
        and x._ragged_idx == 2
        and x.is_cpu
        and x.dtype.is_floating_point
        and x._size[:2] == like._size[:2]
        and x.transpose(1, 2).is_contiguous()
    )


@_replaces(ops, "jagged_scaled_dot_product_attention")
def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor | None:
    sdpa._validate_sdpa_input(*sdpa._autocast(query, key, value, attn_mask))
    is_plain = dropout_p == 0 and not is_causal and not enable_gqa and torch.backends.cuda.math_sdp_enabled()
    if not is_plain or not all(_is_packed_heads(x, query) for x in (query, key, value)):
        return None
    if key._offsets is not value._offsets or query.size(3) != key.size(3):
        return None
    operands = [x.values() for x in sdpa._autocast(query, key, value, None)[:3]]
    scale = int(query.size(3)) ** -0.5 if scale is None else scale
    result, _ = torch.ops.fusee.jagged_attention(*operands, query._offsets, key._offsets, scale)
    extremes = query._min_seqlen_tensor, query._max_seqlen_tensor
    packed = torch._nested_view_from_jagged(result.transpose(0, 1), query._offsets, _dummy(), None, 1, *extremes)
    return packed.transpose(1, 2)
