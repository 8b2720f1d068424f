"""The backward pass of attention is one kernel, which stores no scores."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import randn

import fusee
from helpers import assert_same, assert_traces

flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
backward = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward


def operands(queries, keys, size=16, heads=2, key_heads=None, batch=2, dtype=torch.float32):
    """The gradient, q, k and v, with their heads side by side, as a projection leaves them."""
    shapes = [(queries, heads)] * 2 + [(keys, key_heads or heads)] * 2
    return tuple(randn(batch, *shape, size).to(dtype).transpose(1, 2) for shape in shapes)


def both_passes(is_causal=False, scale=None):
    def run(gradient, q, k, v, mask=None):
        result, log_sum = flash(q, k, v, is_causal=is_causal, attn_mask=mask, scale=scale)
        return result, log_sum, *backward(gradient, q, k, v, result, log_sum, 0, is_causal, attn_mask=mask, scale=scale)

    return run


def assert_lowered(fn, calls, **options):
    stats = assert_traces(fn, calls, **options).stats
    assert stats.aten_ops == [], stats
    return stats


@pytest.mark.parametrize(
    ("queries", "keys", "size"), [(1, 1, 1), (1, 300, 64), (9, 17, 7), (64, 64, 32), (67, 530, 80), (300, 70, 128)]
)
@pytest.mark.parametrize("is_causal", [False, True])
def test_sizes(queries, keys, size, is_causal):
    assert_lowered(both_passes(is_causal), [operands(queries, keys, size, batch=1) for _ in range(2)])


def test_causal_over_several_chunks_in_double():
    assert_lowered(both_passes(True), [operands(301, 299, 40, batch=1, dtype=torch.float64) for _ in range(2)])


def test_the_passes_are_a_kernel_each_and_one_between():
    assert assert_lowered(both_passes(scale=0.3), [operands(40, 40) for _ in range(2)]).kernels == 3


def test_the_log_sum_alone():
    calls = [operands(20, 30)[1:] for _ in range(2)]
    assert assert_lowered(lambda q, k, v: flash(q, k, v)[1], calls).kernels == 1


@pytest.mark.parametrize("wanted", [2, 3, 4])
def test_one_gradient_alone(wanted):
    assert_lowered(lambda *args: both_passes()(*args)[wanted], [operands(20, 30) for _ in range(2)])


@pytest.mark.parametrize("shape", [(20, 300), (2, 1, 1, 300), (2, 2, 20, 1)])
def test_masks(shape):
    masks = [randn(shape).masked_fill(randn(shape) > 0.5, -math.inf) for _ in range(2)]
    assert_lowered(both_passes(), [(*operands(20, 300), mask) for mask in masks])


def test_rows_that_are_masked_entirely():
    mask = torch.zeros(2, 1, 20, 30)
    mask[0, :, 3] = -math.inf
    mask[1, :, 5] = torch.finfo(torch.float32).min
    assert_lowered(both_passes(), [(*operands(20, 30), mask) for _ in range(2)])


@pytest.mark.parametrize(("key_heads", "is_causal"), [(1, False), (2, True)])
def test_grouped_heads(key_heads, is_causal):
    assert_lowered(both_passes(is_causal), [operands(33, 40, heads=6, key_heads=key_heads) for _ in range(2)])


def test_a_gradient_that_is_broadcast():
    def of_a_sum(one, q, k, v):
        return both_passes()(one.expand_as(q), q, k, v)

    assert_lowered(of_a_sum, [(randn(()), *operands(20, 20)[1:]) for _ in range(2)])


@pytest.mark.parametrize("is_causal", [False, True])
def test_sizes_may_change(is_causal):
    sizes = [(3, 20, 33), (5, 7, 300), (4, 290, 17), (2, 65, 256), (2, 300, 270)]
    calls = [operands(queries, keys, heads=6, key_heads=3, batch=batch) for batch, queries, keys in sizes]
    assert_lowered(both_passes(is_causal), calls, dynamic=True)


def test_bfloat16_is_as_near_to_float64_as_in_eager():
    args = operands(50, 50, dtype=torch.bfloat16)
    run = both_passes(True)
    compiled = fusee.compile(run, strict=True)
    compiled(*args)
    results = compiled(*args), run(*args), run(*(x.double() for x in args))
    assert compiled.stats.aten_ops == []
    for got, eager, exact in list(zip(*results, strict=True))[2:]:
        assert (got.dtype, got.stride()) == (eager.dtype, eager.stride())
        assert (got - exact).norm() <= (eager - exact).norm()


@pytest.mark.parametrize("is_causal", [False, True])
def test_special_values(is_causal):
    """With whole vectors of keys: eager's log-sum-exp of an infinite score is NaN only in a row's remainder."""
    run = both_passes(is_causal)
    compiled = fusee.compile(run)
    compiled(*operands(40, 48))
    for operand in range(4):
        for special in (math.nan, math.inf):
            args = operands(40, 48)
            args[operand][0, 0, 20, 3] = special
            assert_same(compiled(*args), run(*args))


def test_very_long_heads_are_left_to_aten():
    compiled = assert_traces(both_passes(), [operands(5, 20, 300) for _ in range(2)])
    assert compiled.stats.aten_ops == [backward.default.name()]


def layer(x, dropout):
    q, k, v = x.unflatten(-1, (3, 2, 16)).permute(2, 0, 3, 1, 4)
    return F.scaled_dot_product_attention(q, k, v, dropout_p=dropout, is_causal=True).transpose(1, 2).flatten(2)


@pytest.mark.parametrize(("dropout", "aten_ops"), [(0.0, []), (0.1, ["aten::bernoulli.p"])])
def test_a_backward_pass_inside_the_function(dropout, aten_ops):
    def gradient_of(x, gradient):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(layer(x, dropout), x, gradient)

    calls = [(randn(2, length, 96), randn(2, length, 32)) for length in (20, 33, 70)]
    assert assert_traces(gradient_of, calls, traces=2).stats.aten_ops == aten_ops


def test_a_result_that_needs_gradients():
    compiled = fusee.compile(lambda x: layer(x, 0.0), strict=True)
    for length in (20, 33, 70):
        x, gradient = randn(2, length, 96, requires_grad=True), randn(2, length, 32)
        assert_same(*(torch.autograd.grad(y, x, gradient) for y in (compiled(x), layer(x, 0.0))))
    assert (compiled.stats.traces, compiled.stats.eager_calls, compiled.stats.aten_ops) == (2, 0, [])
