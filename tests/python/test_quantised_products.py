"""Weights that are kept as bytes. One kernel means that no copy in floats is stored.

Scales are powers of two and all else is whole, so that sums are exact in any order.
"""

from collections.abc import Callable

import pytest
import torch
from torch import Tensor

import fusee
from helpers import assert_compiles, assert_same, assert_traces

GROUP = 32


def by_groups(x: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
    groups = codes.view(len(codes), -1, GROUP)
    return x @ ((groups - scales) * scales).view(codes.shape).t()


FORMS: dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "scaled_first": lambda x, codes, scales: x @ (codes * scales[:, 0]).t(),
    "scaled_last": lambda x, codes, scales: (x @ codes.t().to(x.dtype)) * scales.flatten()[: len(codes)],
    "zero_point": lambda x, codes, scales: x @ ((codes - scales[:, 1]) * scales[:, 0]).t(),
    "groups": by_groups,
}


def operands(rows: int, depth: int = 160, columns: int = 70) -> tuple[Tensor, Tensor, Tensor]:
    codes = torch.randint(-128, 128, (columns, depth), dtype=torch.int8)
    return torch.randint(-3, 4, (rows, depth)).float(), codes, 2.0 ** torch.randint(-1, 2, (columns, depth // GROUP, 1))


@pytest.mark.parametrize("rows", [1, 7, 60])
@pytest.mark.parametrize("form", FORMS)
def test_codes_are_decoded_by_the_product(form: str, rows: int) -> None:
    assert_compiles(FORMS[form], *operands(rows), kernels=1)


@pytest.mark.parametrize("form", ["scaled_first", "groups"])
def test_long_rows_of_codes(form: str) -> None:
    assert_compiles(FORMS[form], *operands(2, 2208, 67), kernels=1)


@pytest.mark.parametrize("rows", [1, 60])
def test_unsigned_codes_with_a_row_for_each_input(rows: int) -> None:
    codes = torch.randint(256, (160, 900), dtype=torch.uint8)
    assert_compiles(lambda x, codes: x @ ((codes - 128.0) / 4), operands(rows)[0], codes, kernels=1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_packed_operator(dtype: torch.dtype) -> None:
    x, codes, scales = operands(3, 160, 72)
    args = x.to(dtype), codes, scales[:, 0, 0].to(dtype).contiguous()
    assert_compiles(torch._weight_int8pack_mm, *args, kernels=1 if dtype == torch.float32 else 2)


def test_a_weight_in_a_half_type_is_rounded_as_eager_s() -> None:
    x, codes, scales = operands(2)
    assert_compiles(FORMS["scaled_first"], x.bfloat16(), codes, (scales * 7).bfloat16(), kernels=2, atol=0, rtol=0)


def test_codes_that_are_overwritten_later_are_read_in_time() -> None:
    def clear_then_multiply(x: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
        weight = codes * scales[:, 0]
        codes.zero_()
        return x @ weight.t()

    assert_compiles(clear_then_multiply, *operands(3))


@pytest.mark.parametrize("form", ["scaled_first", "groups"])
def test_one_trace_serves_all_numbers_of_rows(form: str) -> None:
    _, codes, scales = operands(1, 320, 200)
    calls = [(operands(rows, 320)[0],) for rows in (5, 2, 70, 9)]
    assert_traces(lambda x: FORMS[form](x, codes, scales), calls, dynamic=True)


@pytest.mark.parametrize("rows", [1, 60])
def test_frozen_codes(rows: int) -> None:
    x, codes, scales = operands(rows)
    compiled = fusee.compile(lambda x: FORMS["scaled_first"](x, codes, scales), freeze=True, strict=True)
    for _ in range(3):
        assert_same(compiled(x), FORMS["scaled_first"](x, codes, scales))
    assert (compiled.stats.traces, compiled.stats.eager_calls, compiled.stats.kernels) == (1, 0, 1)
