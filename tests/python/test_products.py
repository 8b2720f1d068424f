"""Matrix products: their tiles at every edge, their epilogues, and their siblings."""

import pytest
import torch
import torch.nn.functional as F
from torch import randn

import fusee
from helpers import assert_compiles, assert_same

SIZES = [(1, 300, 200), (3, 130, 333), (7, 9, 5), (16, 257, 130), (50, 129, 70), (530, 131, 17), (5, 2100, 20)]


def factors(rows, depth, columns, transposed):
    """Small whole numbers, whose sums are exact in any order."""
    a, b = torch.randint(-3, 4, (rows, depth)).float(), torch.randint(-3, 4, (depth, columns)).float()
    return a, b.t().contiguous().t() if transposed else b


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("sizes", SIZES)
def test_a_product_and_its_reader_are_one_kernel(sizes, transposed):
    def arguments():
        return *factors(*sizes, transposed), randn(sizes[2]), randn(sizes[0], sizes[2])

    assert_compiles(lambda a, b, bias, skip: (a @ b + bias).relu() + skip, *arguments(), kernels=1, remake=arguments)


@pytest.mark.parametrize("transposed", [False, True])
def test_one_trace_serves_products_of_all_sizes(transposed):
    compiled = fusee.compile(lambda a, b: (a @ b).abs(), dynamic=True, strict=True)
    for sizes in [(50, 129, 70), *SIZES]:
        a, b = factors(*sizes, transposed)
        assert_same(compiled(a, b), (a @ b).abs())
    assert (compiled.stats.traces, compiled.stats.eager_calls, compiled.stats.aten_ops) == (1, 0, [])


@pytest.mark.parametrize("transposed", [False, True])
def test_a_layer_has_a_program_for_few_rows_and_one_for_many(transposed):
    _, weight = factors(1, 260, 200, transposed)
    compiled = fusee.compile(lambda x: x @ weight, dynamic=True, strict=True)
    for rows in (9, 2, 47, 48, 100, 1100, 20):
        x, _ = factors(rows, 260, 1, transposed)
        assert_same(compiled(x), x @ weight)
    assert (compiled.stats.traces, compiled.stats.programs) == (1, 2)


def test_a_gate_is_the_epilogue_of_the_second_product():
    gate, up = randn(96, 64) / 16, randn(96, 64) / 16
    assert_compiles(lambda x: F.silu(F.linear(x, gate)) * F.linear(x, up), randn(40, 64), kernels=2)


def test_projections_of_one_input_are_launched_together():
    def arguments():
        x, _ = factors(40, 64, 1, False)
        return x, *(factors(1, 64, columns, True)[1] for columns in (96, 32, 32))

    assert_compiles(lambda x, q, k, v: (x @ q, x @ k, x @ v), *arguments(), kernels=1, remake=arguments)


def test_a_product_does_not_wait_for_its_reader_past_a_write():
    def multiply_then_clear(a, b):
        product = a @ b
        a.zero_()
        return product + a.sum()

    assert_compiles(multiply_then_clear, *factors(20, 30, 40, False), remake=lambda: factors(20, 30, 40, False))
