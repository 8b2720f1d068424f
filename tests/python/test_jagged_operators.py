"""The operators under jagged tensors, on plain values and offsets."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import randn

import fusee
from helpers import assert_same, assert_traces, offsets_of

aten = torch.ops.aten
attention = torch.ops.fusee.jagged_attention
LENGTHS = [(3, 5, 2, 7), (0, 4, 0, 20, 0), (300, 1, 64), (17, 600)]


def operands(queries, keys, depth=24, width=40, dtype=torch.float32):
    shapes = [(queries, width), (queries, depth), (keys, depth), (keys, width)]
    floats = [randn(sum(lengths), 3, size).to(dtype).transpose(0, 1) for lengths, size in shapes]
    return *floats, offsets_of(queries), offsets_of(keys)


def both_passes(gradient, *args):
    results = attention(*args, 0.2)
    return *results, *torch.ops.fusee.jagged_attention_backward(*args, 0.2, gradient, *results)


def assert_lowered(fn, calls, **options):
    assert assert_traces(fn, calls, **options).stats.aten_ops == []


def test_the_plain_kernel_attends_within_each_sequence():
    _, q, k, v, *offsets = operands((2, 0, 3), (4, 1, 2), 3, 2, torch.float64)
    parts = zip(q.split([2, 0, 3], 1), k.split([4, 1, 2], 1), v.split([4, 1, 2], 1), strict=True)
    want = torch.cat([F.scaled_dot_product_attention(*part, scale=0.2) for part in parts], 1)
    torch.testing.assert_close(attention(q, k, v, *offsets, 0.2)[0], want)
    torch.autograd.gradcheck(lambda *x: attention(*x, *offsets, 0.2)[0], [x.requires_grad_() for x in (q, k, v)])


def test_attention_takes_any_lengths():
    pairs = [*zip(LENGTHS, LENGTHS, strict=True), ((0, 70, 3), (9, 280, 16))]
    assert_lowered(both_passes, [operands(*pair) for pair in pairs], dynamic=True)


@pytest.mark.parametrize("splits", [[(4, 60), (33, 31), (64, 0)], [(1, 0), (0, 1)], [(2, 3), (5, 0)]])
def test_attention_with_constant_sizes(splits):
    assert_lowered(both_passes, [operands(lengths, lengths, 16, 16) for lengths in splits])


def test_attention_with_infinite_scores():
    args = operands((3, 4), (3, 4))
    args[1][0, 1], args[2][0, :3, 0] = 0, -1
    args[1][0, 1, 0] = math.inf
    assert_lowered(lambda _, *rest: attention(*rest, 0.2), [args] * 2)


def test_bad_offsets_are_not_followed():
    compiled = fusee.compile(both_passes)
    *floats, offsets, _ = operands((3, 4), (3, 4))
    compiled(*floats, offsets, offsets.clone())
    for bad in ([0, 9, 7], [0, 3, 10**12], [-(10**12), 3, 7]):
        with pytest.raises(RuntimeError, match="split_with_sizes"):
            compiled(*floats, offsets, torch.tensor(bad))


@pytest.mark.parametrize(("dtype", "padding"), [(torch.float32, -1.5), (torch.int32, -math.inf), (torch.bool, 1.0)])
def test_padding_and_back(dtype, padding):
    def fn(values, offsets, width):
        padded = aten._jagged_to_padded_dense_forward(values, [offsets], [width], padding)
        short = aten._jagged_to_padded_dense_forward(values, [offsets.int()], [3], padding)
        return padded, short, aten._padded_dense_to_jagged_forward(padded, [offsets], values.shape[0])

    calls = [((randn(sum(lengths), 5) * 3).to(dtype), offsets_of(lengths), max(lengths)) for lengths in LENGTHS]
    assert_lowered(fn, calls, dynamic=True)


def test_a_sequence_longer_than_its_padding_raises():
    def unpad(padded, offsets):
        return aten._padded_dense_to_jagged_forward(padded, [offsets], 6)

    compiled = fusee.compile(unpad)
    args = randn(2, 4, 3), offsets_of((2, 4))
    assert_same(compiled(*args), unpad(*args))
    with pytest.raises(RuntimeError, match="found batch item of length 5"):
        compiled(args[0], offsets_of((1, 5)))
