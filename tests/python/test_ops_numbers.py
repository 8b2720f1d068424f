"""Every position that takes a number, with numbers that change: one trace, no ATen, and eager's results and errors."""

import dataclasses
import math
import re
from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F

import fusee
from helpers import assert_compiles, assert_same
from op_rows import SPECIAL, random, short_name

aten = torch.ops.aten
F32, F64, F16, BF16, I32, U8 = torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.int32, torch.uint8

FINITE = (0.7312345, -2.25, 0.0, 1.0)
FLOATS = (*FINITE, -0.0, math.inf, -math.inf, math.nan)
POSITIVE = (0.7312345, 2.0, 1.0, 7.5)
INTS = (5, 2, 0, 1, -3, 100)
NONZERO = (5, 2, 1, -3, 100)
COUNTS = (5, 2, 0, 1, 3, 7)
ORDERS = (2.5, 3.5, 0.0, 1.0, 2.0, -1.0, math.inf, -math.inf)
INDEX = torch.tensor([2, 0])


@dataclasses.dataclass(frozen=True)
class Position:
    """`fn(x, number)`. A float x gets the `floats`, an integer x the `ints`; `bad` are tried for eager's errors."""

    fn: Callable[[torch.Tensor, Any], Any]
    dtypes: tuple[torch.dtype, ...] = (F32, I32)
    floats: tuple[float, ...] = FLOATS
    ints: tuple[int, ...] = INTS
    bad: tuple[float, ...] = ()
    special: bool = True


def reals(fn: Callable[..., Any], floats: tuple[float, ...] = FLOATS, **others: Any) -> Position:
    return Position(fn, (F32,), floats, **others)


def integers(fn: Callable[..., Any], ints: tuple[int, ...] = INTS, **others: Any) -> Position:
    return Position(fn, (I32,), ints=ints, **others)


def product(fn: Callable[..., Any], floats: tuple[float, ...] = FINITE, ints: tuple[int, ...] = INTS) -> Position:
    return Position(fn, floats=floats, ints=ints, special=False)


POSITIONS = {
    "arithmetic": Position(lambda x, s: (x + s, s - x, x * s, x / s, s / x), (F32, F64, F16, BF16, I32, U8)),
    "scalar_overloads": Position(lambda x, s: [op.Scalar(x, s) for op in (aten.add, aten.sub, aten.mul, aten.div)]),
    "add_alpha": Position(lambda x, s: x.add(x.flip(0), alpha=s), (F32, F16, U8)),
    "sub_alpha": Position(lambda x, s: (x.sub(x.flip(0), alpha=s), torch.rsub(x, 2, alpha=s))),
    "quotients": Position(
        lambda x, s: (x // s, x % s, x.fmod(s), x.div(s, rounding_mode="trunc")), ints=NONZERO, bad=(0,)
    ),
    "comparisons": Position(lambda x, s: (x == s, x != s, x < s, x <= s, x > s, x >= s), (F32, BF16, I32, U8)),
    "bits": integers(lambda x, s: (x & s, x | s, x ^ s, x << s, x >> s, torch.bitwise_left_shift(s, x))),
    "exponent": Position(
        torch.pow, (F32, F16, BF16, I32), (1.7, 2.0, 3.0, 0.5, -0.5, -1.0, -2.0, 0.0, 5.0), COUNTS, (-1,)
    ),
    "base": reals(lambda x, s: s**x),
    "binary_functions": reals(lambda x, s: (x.copysign(s), x.xlogy(s), torch.special.xlog1py(s, x))),
    "addcmul": Position(lambda x, s: x.addcmul(x, x.flip(0), value=s)),
    "addcdiv": reals(lambda x, s: x.addcdiv(x, x.flip(0), value=s)),
    "lerp": reals(lambda x, s: x.lerp(x.flip(0), s)),
    "clamp": Position(lambda x, s: (x.clamp(s, 2), x.clamp_min(s), x.clamp_max(s)), (F32, F16, I32)),
    "clamp_unsigned": Position(lambda x, s: (x.clamp(s, 2), x.clamp_min(s), x.clamp_max(s)), (U8,), ints=COUNTS),
    "hardtanh": Position(lambda x, s: aten.hardtanh(x, s, 2), (F32, U8), ints=COUNTS),
    "threshold": Position(lambda x, s: F.threshold(x, s, s), (F32, F16, I32)),
    "leaky_relu": Position(F.leaky_relu, (F32, BF16)),
    "elu": reals(lambda x, s: aten.elu(x, s, s, s), FINITE),
    "celu": reals(F.celu, POSITIVE, bad=(0.0,)),
    "softplus": reals(lambda x, s: F.softplus(x, s, 2 * s), POSITIVE),
    "hardshrink": Position(F.hardshrink, (F32, F16)),
    "softshrink": reals(F.softshrink, (*POSITIVE, 0.0), bad=(-0.5, math.inf, math.nan)),
    "where": Position(lambda x, s: torch.where(x > 0, x, s), (F32, F16, I32)),
    "masked_fill": Position(lambda x, s: x.masked_fill(x > 0, s), (F32, F16, I32, U8)),
    "fills": Position(lambda x, s: (torch.full_like(x, s), x.new_full((2,), s), x.clone().fill_(s)), (F32, F16, U8)),
    "pad": Position(lambda x, s: aten.constant_pad_nd(x, (1, 2, -1, 1), s)),
    "index_fill": Position(lambda x, s: x.index_fill(0, INDEX, s)),
    "index_add": Position(lambda x, s: x.index_add(0, INDEX, x[:2], alpha=s)),
    "scatter": Position(lambda x, s: x.scatter(1, INDEX[None], s)),
    "linspace": reals(lambda x, s: (x + torch.linspace(s, 3, 19), torch.logspace(-1, s, 5)), FINITE),
    "arange": integers(lambda x, s: x + torch.arange(s, s + 38, 2)),
    "addmm_alpha": product(lambda x, s: x.addmm(x[:, :5], x, alpha=s), POSITIVE, NONZERO),
    "addmm_beta": product(lambda x, s: (x.addmm(x[:, :5], x, beta=s), x[:, 0].addmv(x, x[0], beta=s))),
    "addr": product(lambda x, s: x.addr(x[:, 0], x[0], beta=s, alpha=s)),
    "correction": reals(lambda x, s: (x.var(1, correction=s), torch.std_mean(x, correction=s)), FINITE, special=False),
    "norm": reals(lambda x, s: (torch.linalg.vector_norm(x, s, 1), x.dist(x.flip(0) + 1, s)), ORDERS),
    "renorm": reals(lambda x, s: x.renorm(s, 0, s), (2.5, 2.0, 7.5), bad=(0.0, -0.5, math.nan), special=False),
    "margin": reals(lambda x, s: aten.multi_margin_loss(x[:2], INDEX, 2, s), FINITE),
    "ignore_index": integers(lambda x, s: F.nll_loss(x[:2].float(), INDEX, ignore_index=s)),
    "triangles": integers(lambda x, s: (x.tril(s), x.triu(s))),
    "roll": integers(lambda x, s: (x.roll(s), x.roll((s, -s), (0, 1))), (*INTS, 19, -40)),
    "padding": integers(lambda x, s: (F.pad(x, (s, 1)), F.pad(x, (2, s), "reflect")), COUNTS, bad=(19,)),
    "repeat": integers(lambda x, s: x.repeat(2, s), (5, 2, 1, 3), bad=(-1,)),
    "narrow_copy": integers(lambda x, s: x.narrow_copy(1, s, 3), COUNTS, bad=(17,)),
    "part_scatters": integers(
        lambda x, s: (x.slice_scatter(x[:, :2], 1, s, s + 2), x.select_scatter(x[:, 0], 1, s)), COUNTS, bad=(18,)
    ),
    "foreach": Position(lambda x, s: torch._foreach_add([x, x[0]], s) + torch._foreach_mul([x, x[0]], [2, s])),
}

# Each overflows some dtype. Where eager lets it through, the result must be eager's.
LARGE = {float: (7e4, 1e39, -1e39), int: (300, -300, 2**40)}


def operand(position: Position, dtype: torch.dtype) -> torch.Tensor:
    x = random((5, 19), dtype)
    if position.special and dtype.is_floating_point:
        x[1, : len(SPECIAL)] = torch.tensor(SPECIAL)
    return x


def assert_error_is_eagers(compiled: Callable[..., Any], fn: Callable[..., Any], *args: Any) -> bool:
    """Gives whether eager raised."""
    try:
        fn(*args)
    except (RuntimeError, IndexError, ValueError) as error:
        with pytest.raises(type(error), match=re.escape(str(error))):
            compiled(*args)
        return True
    return False


@pytest.mark.parametrize(
    ("position", "dtype"),
    [pytest.param(p, dtype, id=f"{name}-{short_name(dtype)}") for name, p in POSITIONS.items() for dtype in p.dtypes],
)
@pytest.mark.filterwarnings("ignore:.*degrees of freedom is <= 0")
def test_a_changing_number(position: Position, dtype: torch.dtype) -> None:
    x = operand(position, dtype)
    numbers = position.floats if dtype.is_floating_point else position.ints
    compiled = fusee.compile(lambda s: position.fn(x, s), dynamic=True, strict=True)
    for number in (numbers[0], *numbers):
        assert_same(compiled(number), position.fn(x, number), f"for {number}, the result")
    stats = compiled.stats
    assert (stats.traces, stats.compiled_calls, list(stats.aten_ops)) == (1, len(numbers), []), stats

    kind = type(numbers[0])
    for number in position.bad:
        if type(number) is kind:
            assert assert_error_is_eagers(compiled, lambda s: position.fn(x, s), number)
    for number in LARGE[kind]:
        assert_error_is_eagers(compiled, lambda s: position.fn(x, s), number)


@pytest.mark.parametrize("fn", [torch.clamp_min, torch.clamp_max, lambda x, s: aten.hardtanh(x, s, 2)])
def test_a_negative_bound_on_an_unsigned_type_is_left_to_aten(fn: Callable[..., Any]) -> None:
    """It wraps, saturates or raises, by the version of torch."""
    x, compiled = random((19,), U8), fusee.compile(fn, dynamic=True, strict=True)
    compiled(x, 1)
    if not assert_error_is_eagers(compiled, fn, x, -3):
        assert_same(compiled(x, -3), fn(x, -3))
    assert compiled.stats.aten_ops


@pytest.mark.parametrize("dtype", [F16, BF16, F32], ids=short_name)
@pytest.mark.parametrize("numbers", [(0.3, 0.7312345, 1e-9, 257.1), (3, 257, 2049, 2**24 + 1)], ids=["floats", "ints"])
def test_a_number_is_rounded_where_eager_rounds_it(dtype: torch.dtype, numbers: tuple[float, ...]) -> None:
    def fn(x: torch.Tensor, c: float) -> tuple[torch.Tensor, ...]:
        return x + c, c - x, x * c, x / c, x > c, F.leaky_relu(x, c), (x * c + x) * x

    x = random((512,), dtype) * 300
    compiled = fusee.compile(fn, dynamic=True, strict=True)
    for number in numbers:
        assert_same(compiled(x, number), fn(x, number), rtol=0, atol=0)
    assert (compiled.stats.traces, compiled.stats.compiled_calls) == (1, len(numbers) - 1)


@pytest.mark.parametrize("bad", [math.nan, math.inf, 3e9])
def test_a_float_that_no_integer_holds_raises(bad: float) -> None:
    x = random((19,), I32)
    compiled = assert_compiles(lambda x, s: x.masked_fill(x > 0, s), x, 2.5)
    assert assert_error_is_eagers(compiled, lambda x, s: x.masked_fill(x > 0, s), x, bad)


@pytest.mark.parametrize("dtype", [F32, BF16, I32, U8], ids=short_name)
def test_an_item_is_read_by_the_program(dtype: torch.dtype) -> None:
    def fn(x: torch.Tensor) -> torch.Tensor:
        return x.clamp(max=x[0].item()).add(x, alpha=x[1].item())

    assert_compiles(fn, random((19,), dtype), remake=lambda: (random((19,), dtype),))


def test_ordinary_exponents_share_a_program() -> None:
    x = torch.rand(19)
    compiled = fusee.compile(lambda x, s: x**s, strict=True)
    for exponent in (1.5, 2.5, -3.0, 4.0, 0.0, 0.1):
        assert_same(compiled(x, exponent), x**exponent)
    assert (compiled.stats.traces, compiled.stats.programs) == (1, 1)


@pytest.mark.parametrize("dtype", [F16, BF16], ids=short_name)
def test_only_some_half_types_take_a_square_root_for_a_power(dtype: torch.dtype) -> None:
    assert_compiles(lambda x: (x**0.5, x**-0.5), torch.tensor([-0.0, -math.inf, 2.0], dtype=dtype))
