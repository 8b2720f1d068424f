"""Arithmetic, logic, math functions and activations, on every pair of some awkward values."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F

from helpers import assert_compiles
from op_rows import (
    BOOL,
    EVERY,
    FLOATS,
    HALVES,
    INTEGERS,
    NUMBERS,
    SPECIAL,
    Row,
    assert_raises_as_eager,
    each_resizable_row,
    random,
    scattered,
    short_name,
)

Function = Callable[..., torch.Tensor]
Table = dict[str, tuple[Function, tuple[torch.dtype, ...]]]

REALS = (*FLOATS, torch.bfloat16)
PROMOTED = (*REALS, torch.int64)
ARITHMETIC = (*NUMBERS, *HALVES)
ALL = ARITHMETIC + BOOL


def named(module: Any, names: str, dtypes: tuple[torch.dtype, ...]) -> Table:
    return {name: (getattr(module, name), dtypes) for name in names.split()}


def nonzero(x: torch.Tensor) -> torch.Tensor:
    return x if x.is_floating_point() else x | 1


def finite(x: torch.Tensor) -> torch.Tensor:
    return x.nan_to_num(0.0, 9.0, -9.0)


UNARY: Table = {
    **named(torch, "neg abs floor ceil trunc round relu", ARITHMETIC),
    **named(torch, "sign sgn signbit isnan isinf isposinf isneginf logical_not nan_to_num", ALL),
    **named(torch, "sqrt rsqrt reciprocal exp exp2 expm1 log log2 log10 log1p sigmoid logit sinc angle", PROMOTED),
    **named(torch, "sin cos tan asin acos atan tanh asinh acosh atanh erf erfc deg2rad rad2deg", PROMOTED),
    **named(torch, "lgamma digamma", PROMOTED),
    **named(F, "silu mish elu selu celu softplus logsigmoid leaky_relu hardtanh hardsigmoid hardswish", REALS),
    **named(F, "hardshrink softshrink", REALS),
    "sinh": (lambda x: x.clamp(-80, 80).sinh(), REALS),
    "cosh": (lambda x: x.clamp(-80, 80).cosh(), REALS),
    "frac": (torch.frac, REALS),
    "entr": (torch.special.entr, PROMOTED),
    "bitwise_not": (torch.bitwise_not, INTEGERS + BOOL),
    "mvlgamma": (lambda x: (finite(x).abs() + 2).mvlgamma(3), FLOATS),
    "round_decimals": (lambda x: x.round(decimals=2) + x.round(decimals=-1), FLOATS),
    "logit_eps": (lambda x: x.logit(0.1), FLOATS),
    # Eager's own kernels disagree on whether the GELU of infinity is NaN.
    "gelu": (lambda x: F.gelu(x.clamp(max=1e4)), REALS),
    "gelu_tanh": (lambda x: F.gelu(x, approximate="tanh"), REALS),
    "softplus_beta": (lambda x: F.softplus(x, 3, 5), FLOATS),
    "threshold": (lambda x: F.threshold(x, 1, 7), NUMBERS),
    "clamp": (lambda x: x.clamp(0, 2), ARITHMETIC),
    "clamp_min_max": (lambda x: x.clamp_min(0.5) + x.clamp_max(1), NUMBERS),
    "clamp_crossed": (lambda x: x.clamp(2, 1), NUMBERS),
    "clamp_nan": (lambda x: x.clamp(math.nan), FLOATS),
    "rsub": (lambda x: 1 - x, ARITHMETIC),
    "number_to_the_power": (lambda x: 1.7**x, PROMOTED),
    **{f"pow_{n}": (lambda x, n=n: x**n, NUMBERS) for n in (0, 1, 2, 3, 7)},
    **{f"pow_{n}": (lambda x, n=n: x**n, FLOATS) for n in (0.5, -0.5, -1, -2, -3, 1.3)},
}

BINARY: Table = {
    **named(torch, "add mul div maximum minimum fmax fmin eq ne lt le gt ge", ALL),
    **named(torch, "logical_and logical_or logical_xor heaviside", EVERY),
    **named(torch, "bitwise_and bitwise_or bitwise_xor", INTEGERS + BOOL),
    **named(torch, "bitwise_left_shift bitwise_right_shift", INTEGERS),
    **named(torch, "atan2 copysign xlogy", PROMOTED),
    **named(torch, "pow hypot logaddexp logaddexp2", REALS),
    "sub": (torch.sub, ARITHMETIC),
    "add_alpha": (lambda a, b: a.add(b, alpha=3), NUMBERS),
    "sub_alpha": (lambda a, b: a.sub(b, alpha=3), NUMBERS),
    "floor_divide": (lambda a, b: a // nonzero(b), NUMBERS),
    "trunc_divide": (lambda a, b: a.div(nonzero(b), rounding_mode="trunc"), ARITHMETIC),
    "remainder": (lambda a, b: a % nonzero(b), ARITHMETIC),
    "fmod": (lambda a, b: a.fmod(nonzero(b)), ARITHMETIC),
    "shift_operators": (lambda a, b: (a << 3) ^ (a >> b), INTEGERS),
    "xlog1py": (torch.special.xlog1py, PROMOTED),
    "where": (lambda a, b: torch.where(a > b, a, b), ALL),
    "masked_fill": (lambda a, b: a.masked_fill(b > 0, 1), ALL),
    "clamp_tensors": (lambda a, b: a.clamp(b, b + 1), NUMBERS),
    "lerp_number": (lambda a, b: a.lerp(b, 0.3) + a.lerp(b, 0.8), FLOATS),
    "lerp_tensor": (lambda a, b: a.lerp(b, a), FLOATS),
    "addcmul": (lambda a, b: a.addcmul(a, b, value=3), NUMBERS),
    "addcdiv": (lambda a, b: a.addcdiv(a, b, value=0.3), REALS),
}

# In these, eager's vector loop and its scalar tail give zeros of different signs.
UNSIGNED_ZEROS = {"maximum", "minimum", "fmax", "fmin", "clamp_tensors", "lerp_tensor", "softshrink", "frac"}
UNSIGNED_ZEROS |= {"gelu"}  # So do oneDNN's kernel for AVX2 and ATen's own.


def awkward(dtype: torch.dtype) -> torch.Tensor:
    if dtype.is_floating_point:
        return torch.cat([torch.tensor(SPECIAL, dtype=dtype), random((6,), dtype) * 3])
    return torch.cat([torch.tensor([0, 1, -1, 2, 64, 127, -128]).to(dtype), random((12,), dtype)])


def with_signs_of_zeros(fn: Function) -> Callable[..., tuple[torch.Tensor, torch.Tensor]]:
    def both(*args: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        result = fn(*args)
        return result, result.signbit() & (result == 0)

    return both


def each_op(table: Table) -> pytest.MarkDecorator:
    cases = [(name, dtype) for name, (_, dtypes) in table.items() for dtype in dtypes]
    return pytest.mark.parametrize(("name", "dtype"), cases, ids=[f"{n}-{short_name(d)}" for n, d in cases])


def check(name: str, fn: Function, *args: torch.Tensor) -> None:
    has_signs = args[0].is_floating_point() and name not in UNSIGNED_ZEROS
    assert_compiles(with_signs_of_zeros(fn) if has_signs else fn, *args)


@each_op(UNARY)
def test_unary(name: str, dtype: torch.dtype) -> None:
    check(name, UNARY[name][0], awkward(dtype))


@pytest.mark.parametrize("dtype", REALS, ids=short_name)
def test_gelu_has_the_zeros_of_atens_own_kernel(dtype: torch.dtype, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    assert_compiles(with_signs_of_zeros(UNARY["gelu"][0]), awkward(dtype))


@each_op(BINARY)
def test_binary(name: str, dtype: torch.dtype) -> None:
    check(name, BINARY[name][0], awkward(dtype)[:, None], awkward(dtype))


@pytest.mark.parametrize("shapes", [((), ()), ((0, 3), (3,)), ((2, 1, 5), (3, 1)), ((4, 5), ())], ids=str)
def test_shapes_and_layouts(shapes: tuple[tuple[int, ...], ...]) -> None:
    a, b = (scattered(torch.randn(shape)) for shape in shapes)
    assert_compiles(lambda a, b: (a * b, a // b, torch.where(a > b, a, 0.5).tanh(), F.prelu(a, b.sum())), a, b)


@pytest.mark.parametrize("dtype", [*ALL, torch.int8, torch.int16, torch.int32], ids=short_name)
def test_promotion_with_tensors_zero_dim_tensors_and_numbers(dtype: torch.dtype) -> None:
    others = [random(shape, other) for shape, other in itertools.product([(5,), ()], (*ALL, torch.int8))]

    def combine(x: torch.Tensor, others: list[torch.Tensor]) -> list[torch.Tensor]:
        return [x + other for other in (*others, True, 300, 0.1)] + [x[0] * other for other in others]

    assert_compiles(combine, random((5,), dtype), others, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", HALVES, ids=short_name)
def test_numbers_are_rounded_to_half_types_only_where_eager_rounds_them(dtype: torch.dtype) -> None:
    def with_numbers(x: torch.Tensor, c: float = 0.7312345) -> tuple[torch.Tensor, ...]:
        return x + c, c - x, x * c, x / c, x // c, x % c, x > c, F.leaky_relu(x, c), F.softshrink(x, c), (x * c + x) * x

    assert_compiles(with_numbers, random((512,), dtype) * 3, rtol=0, atol=0)


def test_a_destination_does_not_change_the_dtype_of_the_arithmetic() -> None:
    def into(a: torch.Tensor, out: torch.Tensor, narrow: torch.Tensor) -> None:
        torch.mul(a, a, out=out)
        narrow.add_(out)

    args = torch.arange(100, 119, dtype=torch.uint8), torch.zeros(19, dtype=torch.float64), torch.randn(19)
    assert_compiles(into, *args, rtol=0, atol=0)


RESIZED = {
    "broadcast": Row(lambda a, b, c: torch.where(a > b, a * c, b).tanh(), (3, 5, 19), (5, 1), (19,)),
    "half_product": Row(lambda a, b: (a * b, a / b), (19,), (19,), dtypes=HALVES),
    "glu": Row(F.glu, (3, 38), not_one=(38,)),
    # The two halves have sizes that are equal, but spelt differently.
    "chunks": Row(lambda x: torch.mul(*x.chunk(2, -1)), (3, 38), not_one=(38,)),
    "interleaved": Row(lambda x: torch.stack([x[:, 1::2] * x[:, ::2], x[:, ::2]], -1), (3, 38), not_one=(38,)),
}


@each_resizable_row(RESIZED)
def test_pointwise_at_changing_sizes(row: Row) -> None:
    row.check_changing_sizes()


def test_gated_linear_unit() -> None:
    assert_compiles(lambda x: (F.glu(x), F.glu(x, 0)), torch.randn(4, 38))


@pytest.mark.parametrize(
    "divide", [torch.floor_divide, torch.remainder, torch.fmod, lambda a, b: a.div(b, rounding_mode="trunc")]
)
def test_integer_division_by_zero_raises(divide: Function) -> None:
    assert_raises_as_eager(divide, (torch.arange(21), torch.arange(1, 22)), (torch.arange(21), torch.arange(-20, 1)))


@pytest.mark.parametrize("fn", [torch.xlogy, torch.special.xlog1py])
def test_a_half_logarithm_is_rounded_before_its_product(fn: Function) -> None:
    assert_compiles(fn, torch.rand(200).bfloat16(), torch.rand(200).bfloat16(), rtol=0, atol=0)
