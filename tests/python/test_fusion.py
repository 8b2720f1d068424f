"""What becomes one kernel, and that it is right around the vector width and across threads."""

import math
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import randint, randn

import fusee
from helpers import assert_compiles

WIDTHS = [1, 3, 8, 15, 16, 17, 33, 64, 100]


@pytest.mark.parametrize("width", WIDTHS)
def test_bias_gelu_is_one_kernel(width):
    assert_compiles(lambda x, b: F.gelu(x + b), randn(7, width), randn(width), kernels=1)


@pytest.mark.parametrize("rows", [1, 5, 2000])
@pytest.mark.parametrize("width", [10, 17, 384])
def test_masked_softmax_is_one_kernel(rows, width):
    def fn(x, mask):
        return (x * 0.125).masked_fill(mask, -math.inf).softmax(-1)

    assert_compiles(fn, randn(rows, width), torch.arange(width) % 3 == 1, kernels=1)


def test_a_residual_and_its_layer_norm_are_one_kernel_with_two_results():
    def fn(x, residual, weight, bias):
        hidden = x + residual
        return F.layer_norm(hidden, weight.shape, weight, bias), hidden

    assert_compiles(fn, randn(4, 50, 384), randn(4, 50, 384), randn(384), randn(384), kernels=1)


def test_an_embedding_its_bounds_check_and_a_norm_are_one_kernel():
    def fn(tokens, table):
        return F.rms_norm(F.embedding(tokens, table), [96])

    assert_compiles(fn, randint(500, (4, 30)), randn(500, 96), kernels=1)


def test_views_and_cat_cost_no_kernel():
    def rotate(x, cos, sin):
        x = x.view(2, 9, 4, 32).transpose(1, 2)
        first, second = x.chunk(2, -1)
        return x * cos + torch.cat([-second, first], -1) * sin

    assert_compiles(rotate, randn(2, 9, 128), randn(9, 32), randn(9, 32), kernels=1)


def test_a_short_last_dimension_is_reduced_within_its_consumer():
    assert_compiles(lambda a, b: (a[:, None] - b).square().sum(-1).sqrt(), randn(50, 3), randn(70, 3), kernels=1)


@pytest.mark.parametrize("rows", [1, 15, 16, 50])
def test_a_stack_along_the_last_dimension_is_one_kernel(rows):
    def slope(point):
        x, y, z = point.unbind(-1)
        return torch.stack([y - x, x * z, y.sin()], -1)

    assert_compiles(slope, randn(rows, 3), kernels=1)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_a_stencil_is_right_at_its_edges(mode):
    def blur(image):
        padded = F.pad(image, (2, 2, 1, 1), mode)
        return padded[..., :-2, 4:] + padded[..., 2:, :-4] - padded[..., 1:-1, 2:-2]

    assert_compiles(blur, randn(2, 20, 150))


def test_rolls_are_one_kernel():
    assert_compiles(lambda x: x.roll(1, 1) + x.roll(-1, 1) + x.roll(1, 0), randn(300, 200), kernels=1)


def test_updates_of_several_arguments_are_one_kernel():
    def adam(parameter, gradient, mean, variance):
        mean.lerp_(gradient, 0.1)
        variance.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
        parameter.addcdiv_(mean, variance.sqrt() + 1e-8, value=-0.01)

    assert_compiles(adam, randn(70, 33), randn(70, 33), randn(70, 33), torch.rand(70, 33), kernels=1)


def test_swapped_arguments_keep_each_others_old_values():
    def swap(a, b):
        old = a.clone()
        a.copy_(b.flip(0))
        b.copy_(old.flip(0))

    assert_compiles(swap, randn(100_000), randn(100_000))


@pytest.mark.parametrize(("shape", "dim"), [((1 << 20,), 0), ((1_000_003,), 0), ((3, 200_001), 1), ((50_001, 24), 0)])
def test_long_sums_are_as_close_to_float64_as_eager(shape, dim):
    x = torch.rand(shape) + 0.1
    compiled = assert_compiles(lambda x: x.sum(dim), x)
    torch.testing.assert_close(compiled(x), x.double().sum(dim).float(), rtol=3e-7, atol=0)


def test_a_chain_that_uses_each_value_twice_compiles():
    def fn(x):
        for _ in range(200):
            x = x.roll(1) * 0.5 + x * 0.25 + 1
        return x

    assert_compiles(fn, randn(64))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 17, 64), (1, 300, 5), (7, 33, 3), (13, 12, 70), (64, 128, 130), (200, 70, 260)]
)
@pytest.mark.parametrize("weight_by_rows", [False, True])
def test_matmul_tiles_cover_their_edges(dtype, m, k, n, weight_by_rows):
    def whole_numbers(*shape):
        return randint(-8, 9, shape).to(dtype)

    weight = whole_numbers(n, k).t() if weight_by_rows else whole_numbers(k, n)
    assert_compiles(torch.addmm, whole_numbers(n), whole_numbers(m, k), weight, kernels=1, rtol=0, atol=0)


@pytest.mark.parametrize("columns", [1, 3])
def test_a_transposed_matrix_times_a_few_columns(columns):
    bias, a, b = (randint(-8, 9, shape).float() for shape in ((columns,), (150, 70), (150, columns)))
    assert_compiles(torch.addmm, bias, a.t(), b, kernels=1, rtol=0, atol=0)


@pytest.mark.parametrize("place", [0, 77_777, 199_999])
def test_a_bad_index_on_any_thread_is_eagers_error_and_undoes_nothing_twice(place):
    def fn(counter, table, rows):
        counter[:1] += 1
        return table[rows] * counter[0]

    counter, table, rows = torch.zeros(2), randn(50), randint(50, (200_000,))
    compiled = assert_compiles(fn, counter, table, rows)
    rows[place] = 1 << 40
    with pytest.raises(IndexError, match="out of bounds"):
        compiled(counter, table, rows)
    assert counter.tolist() == [1, 0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.uint8, torch.bool])
@pytest.mark.parametrize("shape", [(4, 9), (16, 16), (5, 37), (37, 13), (300, 197)])
def test_transposes_are_tiled_up_to_their_edges(dtype, shape):
    assert_compiles(lambda x: x.mT.contiguous(), randint(3, (2, *shape)).to(dtype), kernels=1)


def test_in_place_gates_on_chunks_fuse_like_pure_ones():
    def gates(x, state):
        forget, add = (x * 2).chunk(2, 1)
        return forget.sigmoid_() * state + add.tanh_()

    assert_compiles(gates, randn(300, 128), randn(300, 64), kernels=1)


def test_a_scatter_into_a_large_argument_is_undone_when_the_data_takes_another_path():
    def fn(cache, position, row):
        cache.index_add_(1, position, row)
        return cache[0, :3] * 2 if row.sum() > 0 else cache[0, :3] - 1

    compiled = fusee.compile(fn, strict=True)
    cache, twin = torch.zeros(8, 500).t().contiguous().t(), torch.zeros(8, 500)
    for sign in (1, 1, -1, -1, 1):
        args = torch.tensor([2, 499, 2]), sign * torch.ones(8, 3)
        assert torch.equal(compiled(cache, *args), fn(twin, *args))
        assert torch.equal(cache, twin)
    assert (compiled.stats.traces, compiled.stats.compiled_calls) == (2, 3)


@pytest.mark.parametrize("weight_by_rows", [False, True])
def test_a_deep_matmul_is_as_close_to_float64_as_eager(weight_by_rows):
    a, b = randn(40, 3001), randn(70, 3001).t() if weight_by_rows else randn(3001, 70)
    compiled = fusee.compile(torch.mm, strict=True)
    compiled(a, b)
    exact = a.double() @ b.double()
    assert (compiled(a, b) - exact).norm() <= (a @ b - exact).norm()
    assert compiled.stats.aten_ops == []


def test_a_long_chain_of_shuffles_compiles():
    def fn(x):
        for rows in (6, 35, 10, 21) * 15:
            x = x.view(rows, -1).t().reshape(-1)
        return x

    assert_compiles(fn, randn(210))


def test_only_amd_hosts_generate_the_largest_matmuls():
    is_amd = "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
    a, b = randint(-4, 5, (512, 512)).float(), randint(-4, 5, (512, 512)).float()
    assert_compiles(F.linear, a, b, aten_ops=[] if is_amd else ["aten::mm"], rtol=0, atol=0)


def test_arithmetic_on_one_element_needs_no_kernel_of_its_own():
    assert_compiles(lambda x, scale: x * scale.exp().clamp(max=100), randn(500, 300), randn(()), kernels=1)


def test_a_chain_on_one_element_that_uses_each_value_twice_compiles():
    def fn(x, scale):
        for _ in range(100):
            scale = scale.cos() * scale.sin() + 0.5
            x = x.roll(1) * scale + x * 0.1
        return x

    assert_compiles(fn, randn(5000), randn(()))


@pytest.mark.parametrize("length", [100_000, 100_003])
def test_a_long_histogram_is_the_same_on_every_run_and_any_threads(length):
    def histogram(bins, weights):
        return weights.new_zeros(50).index_add_(0, bins, weights)

    bins, weights = torch.randint(50, (length,)), torch.rand(length)
    compiled = fusee.compile(histogram, strict=True)
    compiled(bins, weights)
    first = compiled(bins, weights)
    torch.testing.assert_close(first, histogram(bins, weights.double()).float())
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        assert torch.equal(compiled(bins, weights), first)
    finally:
        torch.set_num_threads(threads)
    assert (compiled.stats.compiled_calls, compiled.stats.aten_ops) == (2, [])


def test_a_long_scattered_product_that_starts_at_zero_stays_there():
    def arguments():
        return torch.arange(40_000) % 4, torch.where(torch.arange(40_000) < 100, 0.0, 2.0)

    assert_compiles(lambda at, x: torch.ones(4).scatter_reduce(0, at, x, "prod"), *arguments(), remake=arguments)
