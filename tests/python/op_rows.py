"""Tables of operators. A row is checked in each of its dtypes and layouts, with nothing left to ATen."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pytest
import torch

from helpers import assert_compiles

FLOAT32 = (torch.float32,)
FLOATS = (torch.float32, torch.float64)
HALVES = (torch.bfloat16, torch.float16)
INTEGERS = (torch.int64, torch.uint8)
BOOL = (torch.bool,)
NUMBERS = FLOATS + INTEGERS
EVERY = NUMBERS + BOOL

SPECIAL = (0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 25.0, -120.0, 1e-30, math.inf, -math.inf, math.nan)


@dataclasses.dataclass(frozen=True)
class Index:
    """An operand that is an int64 tensor with entries from `low` up to `high`, whatever the dtype of the others."""

    shape: tuple[int, ...]
    high: int
    low: int = 0


Operand = tuple[int, ...] | Index
Layout = Callable[[torch.Tensor], torch.Tensor]


class Row:
    """A function, and the shapes of its operands. With `special`, some of their floats are NaN, infinite or zero."""

    def __init__(
        self,
        fn: Callable[..., Any],
        *operands: Operand,
        dtypes: tuple[torch.dtype, ...] = FLOATS,
        special: bool = False,
    ) -> None:
        self.fn, self.operands, self.dtypes, self.special = fn, operands, dtypes, special

    def check(self, dtype: torch.dtype, layout: Layout) -> None:
        def make() -> tuple[torch.Tensor, ...]:
            return tuple(layout(self._make(operand, dtype)) for operand in self.operands)

        assert_compiles(self.fn, *make(), remake=make)

    def _make(self, operand: Operand, dtype: torch.dtype) -> torch.Tensor:
        if isinstance(operand, Index):
            return torch.randint(operand.low, operand.high, operand.shape)
        values = random(operand, dtype)
        if self.special and dtype.is_floating_point:
            special = torch.tensor(SPECIAL, dtype=dtype)[torch.randint(len(SPECIAL), operand)]
            return torch.where(torch.rand(operand) < 0.2, special, values)
        return values


def random(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    if dtype.is_floating_point:
        return torch.randn(shape, dtype=dtype)
    if dtype == torch.bool:
        return torch.rand(shape) < 0.5
    return torch.randint(-9, 10, shape).to(dtype)


def contiguous(x: torch.Tensor) -> torch.Tensor:
    return x


def scattered(x: torch.Tensor) -> torch.Tensor:
    """The same values, with the dimensions in reverse order in memory and a gap after each element."""
    dims = tuple(reversed(range(x.dim())))
    return x.new_zeros(*reversed(x.shape), 2)[..., 1].permute(dims).copy_(x)


def short_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def each_row(rows: Mapping[str, Row]) -> pytest.MarkDecorator:
    """Parametrises a test by `row`, `dtype` and `layout`. Only a row's first dtype is tried in both layouts."""

    def cases() -> Iterator[Any]:
        for name, row in rows.items():
            for dtype in row.dtypes if row.operands else FLOAT32:
                yield pytest.param(row, dtype, contiguous, id=f"{name}-{short_name(dtype)}")
            if row.operands:
                yield pytest.param(row, row.dtypes[0], scattered, id=f"{name}-scattered")

    return pytest.mark.parametrize(("row", "dtype", "layout"), list(cases()))


def assert_raises_as_eager(fn: Callable[..., Any], good: tuple[Any, ...], bad: tuple[Any, ...]) -> None:
    """Once compiled on the `good` arguments, `fn` answers the `bad` ones with eager's own error."""
    compiled = assert_compiles(fn, *good)
    with pytest.raises((RuntimeError, IndexError)) as eager:
        fn(*bad)
    with pytest.raises(eager.type) as raised:
        compiled(*bad)
    assert str(raised.value) == str(eager.value)
