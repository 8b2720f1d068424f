"""Tables of operators. A row is checked in its dtypes and layouts and at changing sizes, with nothing left to ATen."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pytest
import torch

import fusee
from helpers import assert_compiles, assert_same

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
    """A function, and the shapes of its operands. With `special`, some of their floats are NaN, infinite or zero.

    When the sizes change, those that were equal stay equal, and those in `keep` stay as they are. Those in `not_one`
    never become one, for eager would raise, broadcast, or take another path.
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        *operands: Operand,
        dtypes: tuple[torch.dtype, ...] = FLOATS,
        special: bool = False,
        keep: tuple[int, ...] = (),
        not_one: tuple[int, ...] = (),
    ) -> None:
        self.fn, self.operands, self.dtypes, self.special = fn, operands, dtypes, special
        self.keep, self.not_one = {1, *keep}, not_one

    def check(self, dtype: torch.dtype, layout: Layout) -> None:
        def make() -> tuple[torch.Tensor, ...]:
            return tuple(layout(self._make(operand, dtype)) for operand in self.operands)

        assert_compiles(self.fn, *make(), remake=make)

    def free_sizes(self) -> list[int]:
        """There are none if an operand is empty: once its sizes are symbolic, such a call is left to ATen."""
        shapes = (operand.shape if isinstance(operand, Index) else operand for operand in self.operands)
        sizes = {size for shape in shapes for size in shape}
        return [] if 0 in sizes else sorted(sizes - self.keep)

    def check_changing_sizes(self) -> None:
        """After one trace: larger sizes, and then ones in all places that can take them."""
        free = self.free_sizes()
        larger = {size: 2 * size + 4 for size in free}
        ones = {size: 1 for size in free if size not in self.not_one}
        compiled = fusee.compile(self.fn, dynamic=True, strict=True)
        for sizes in ({}, larger, ones):
            args = [self._make(resized(operand, sizes), self.dtypes[0]) for operand in self.operands]
            got_args = [arg.clone() for arg in args]
            assert_same((compiled(*got_args), got_args), (self.fn(*args), args))
        stats = compiled.stats
        assert (stats.traces, stats.compiled_calls, list(stats.aten_ops)) == (1, 2, []), stats

    def _make(self, operand: Operand, dtype: torch.dtype) -> torch.Tensor:
        if isinstance(operand, Index):
            return torch.randint(operand.low, operand.high, operand.shape)
        values = random(operand, dtype)
        if self.special and dtype.is_floating_point:
            special = torch.tensor(SPECIAL, dtype=dtype)[torch.randint(len(SPECIAL), operand)]
            return torch.where(torch.rand(operand) < 0.2, special, values)
        return values


def resized(operand: Operand, sizes: Mapping[int, int]) -> Operand:
    def new(size: int) -> int:
        return sizes.get(size, size)

    if isinstance(operand, Index):
        return Index(tuple(map(new, operand.shape)), new(operand.high), -new(-operand.low))
    return tuple(map(new, operand))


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


def each_resizable_row(rows: Mapping[str, Row]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize(
        "row", [pytest.param(row, id=name) for name, row in rows.items() if row.free_sizes()]
    )


def assert_raises_as_eager(fn: Callable[..., Any], good: tuple[Any, ...], bad: tuple[Any, ...]) -> None:
    """Once compiled on the `good` arguments, `fn` answers the `bad` ones with eager's own error."""
    compiled = assert_compiles(fn, *good)
    with pytest.raises((RuntimeError, IndexError)) as eager:
        fn(*bad)
    with pytest.raises(eager.type) as raised:
        compiled(*bad)
    assert str(raised.value) == str(eager.value)
