"""Attention is one kernel, whether it is called by name or written out."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn
from torch.nn.attention import SDPBackend, sdpa_kernel

import fusee
from helpers import assert_compiles, assert_same

INF, NAN = math.inf, math.nan
sdpa = F.scaled_dot_product_attention
flash = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu


def qkv(queries, keys, size=16, heads=2, key_heads=None, batch=2, dtype=torch.float32):
    shapes = [(heads, queries), (key_heads or heads, keys), (key_heads or heads, keys)]
    return tuple(randn(batch, *shape, size).to(dtype) for shape in shapes)


def causal(q, k, v):
    return sdpa(q, k, v, is_causal=True)


def scores(q, k):
    return q @ k.mT / math.sqrt(q.shape[-1])


def assert_follows(fn, calls, traces=1, **options):
    compiled = fusee.compile(fn, strict=True, **options)
    for args in calls:
        assert_same(compiled(*args), fn(*args))
    stats = compiled.stats
    assert (stats.traces, stats.eager_calls, stats.aten_ops) == (traces, 0, []), stats
    return stats


SHAPES = [(1, 1, 1), (1, 300, 64), (3, 21, 24), (8, 5, 3), (9, 17, 7), (32, 32, 32), (67, 530, 80), (600, 70, 128)]


@pytest.mark.parametrize(("queries", "keys", "size"), SHAPES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_sizes(queries, keys, size, dtype):
    assert_compiles(sdpa, *qkv(queries, keys, size, dtype=dtype), kernels=1 if keys >= 16 else None)


@pytest.mark.parametrize(("queries", "keys", "size"), [*SHAPES, (700, 700, 64)])
def test_causal(queries, keys, size):
    assert_compiles(causal, *qkv(queries, keys, size, batch=1))


@pytest.mark.parametrize("shape", [(20, 300), (2, 1, 1, 300), (1, 2, 20, 300), (2, 2, 20, 1)])
@pytest.mark.parametrize("kind", ["bool", "float"])
def test_masks(shape, kind):
    mask = randn(shape) > 0 if kind == "bool" else randn(shape)
    # A small mask of bools is turned into floats once, by a kernel of its own.
    assert assert_compiles(sdpa, *qkv(20, 300), mask).stats.kernels <= (2 if kind == "bool" else 1)


def test_a_mask_with_causality():
    assert_compiles(lambda q, k, v, mask: flash(q, k, v, is_causal=True, attn_mask=mask), *qkv(20, 30), randn(20, 30))


@pytest.mark.parametrize("queries", [1, 20])
def test_rows_and_chunks_that_are_masked_entirely(queries):
    mask = torch.zeros(2, 1, 1, 600)
    mask[0] = -INF
    mask[1, ..., :400] = -INF
    assert_follows(lambda q, k, v, mask: flash(q, k, v, attn_mask=mask), [(*qkv(queries, 600), mask)] * 2)


@pytest.mark.parametrize("queries", [1, 2, 33])
@pytest.mark.parametrize("key_heads", [1, 2])
@pytest.mark.parametrize("is_causal", [False, True])
def test_grouped_heads(queries, key_heads, is_causal):
    def grouped(q, k, v):
        return sdpa(q, k, v, is_causal=is_causal, enable_gqa=True, scale=0.3)

    assert_compiles(grouped, *qkv(queries, 40, heads=6, key_heads=key_heads))


@pytest.mark.parametrize(
    "repeat",
    [
        lambda x: x[:, :, None].expand(-1, -1, 3, -1, -1).flatten(1, 2),
        lambda x: x.repeat_interleave(3, dim=1),
        lambda x: x.repeat(1, 3, 1, 1),
    ],
)
@pytest.mark.parametrize("attend", [sdpa, lambda q, k, v: scores(q, k).softmax(-1) @ v])
def test_repeated_heads_are_not_copied(repeat, attend):
    assert_compiles(lambda q, k, v: attend(q, repeat(k), repeat(v)), *qkv(10, 40, heads=6, key_heads=2), kernels=1)


@pytest.mark.parametrize("attend", [sdpa, lambda q, k, v: scores(q, k).softmax(-1) @ v])
def test_heads_are_split_and_joined_without_a_copy(attend):
    def layer(x):
        q, k, v = x.unflatten(-1, (3, 4, 16)).permute(2, 0, 3, 1, 4)
        return attend(q, k, v).transpose(1, 2).flatten(2)

    assert_compiles(layer, randn(2, 19, 192), kernels=1)
    calls = [(randn(batch, length, 192),) for batch, length in [(2, 19), (3, 30), (4, 300), (2, 16)]]
    assert assert_follows(layer, calls, traces=2).kernels <= 2


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("queries", [1, 20])
def test_half_types_are_as_near_to_float64_as_in_eager(dtype, queries):
    args = qkv(queries, 50, dtype=dtype)
    compiled = fusee.compile(sdpa, strict=True)
    compiled(*args)
    got, eager, exact = compiled(*args), sdpa(*args), sdpa(*(x.double() for x in args))
    assert (got.dtype, got.stride(), compiled.stats.kernels) == (dtype, eager.stride(), 1)
    assert (got - exact).abs().max() <= (eager - exact).abs().max()


WRITTEN = {
    "plain": lambda q, k, v, mask: (q @ k.mT).softmax(-1) @ v,
    "scaled first": lambda q, k, v, mask: ((q * 0.5) @ (k.mT * 0.4)).softmax(-1) @ v,
    "added": lambda q, k, v, mask: (scores(q, k) + mask).softmax(-1) @ v,
    "subtracted": lambda q, k, v, mask: (0.2 * (q @ k.mT - mask)).softmax(-1) @ v,
    "filled": lambda q, k, v, mask: scores(q, k).masked_fill(mask > 0, -INF).softmax(-1) @ v,
    "in place": lambda q, k, v, mask: (q @ k.mT).mul_(0.2).masked_fill_(mask > 0, -1e9).softmax(-1) @ v,
    "chosen, then added": lambda q, k, v, mask: (torch.where(mask > 0, scores(q, k), -3.0) / 2 + mask).softmax(-1) @ v,
    "filled twice": lambda q, k, v, mask: (
        scores(q, k).masked_fill(mask > 0, 2).masked_fill(mask > 1, 1).softmax(-1) @ v
    ),
    "cast": lambda q, k, v, mask: F.dropout(scores(q, k).softmax(-1, dtype=torch.float32).to(q.dtype), 0.0) @ v,
    "safe": lambda q, k, v, mask: torch.ops.aten._safe_softmax(scores(q, k).masked_fill(mask > -1, -INF), -1) @ v,
    "einsum": lambda q, k, v, mask: torch.einsum(
        "bhij,bhjd->bhid", torch.einsum("bhid,bhjd->bhij", q, k).softmax(-1), v
    ),
    "baddbmm": lambda q, k, v, mask: torch.baddbmm(mask[0], q[0], k[0].mT, alpha=0.2).softmax(-1) @ v[0],
    "matrices": lambda q, k, v, mask: scores(q[0, 0], k[0, 0]).softmax(-1) @ v[0, 0, :, :11],
}


@pytest.mark.parametrize("name", WRITTEN)
def test_written_out(name):
    assert_compiles(WRITTEN[name], *qkv(13, 21), randn(2, 1, 13, 21), kernels=1)


def test_the_math_back_end():
    with sdpa_kernel(SDPBackend.MATH):
        assert assert_compiles(causal, *qkv(13, 21)).stats.kernels <= 2


def test_weights_that_are_read_are_kept():
    def with_weights(q, k, v):
        weights = scores(q, k).softmax(-1)
        return weights @ v, weights

    assert_compiles(with_weights, *qkv(13, 21), kernels=3)


def test_a_softmax_over_the_queries_is_not_attention():
    assert_compiles(lambda q, k, v: scores(q, k).softmax(-2) @ v, *qkv(21, 21), kernels=3)


def test_the_scale_may_change():
    calls = [(*qkv(13, 21), scale) for scale in (0.25, 0.1, -0.3, 0.0)]
    assert assert_follows(lambda q, k, v, scale: (q @ k.mT * scale).softmax(-1) @ v, calls).kernels == 1


@pytest.mark.parametrize("attend", [sdpa, causal, lambda q, k, v: scores(q, k).softmax(-1) @ v])
def test_lengths_may_change(attend):
    sizes = [(3, 20, 33), (5, 7, 300), (4, 530, 17), (2, 2, 2), (3, 65, 256), (2, 300, 513)]
    calls = [qkv(queries, keys, batch=batch) for batch, queries, keys in sizes]
    assert_follows(attend, calls, dynamic=True)


def test_all_sizes_may_change():
    def joined(q, k, v, mask):
        return sdpa(q, k, v, mask).transpose(1, 2).flatten(2)

    sizes = [(20, 33, 16, 3), (21, 40, 24, 2), (7, 300, 16, 4)]
    assert_follows(joined, [(*qkv(*size), randn(size[:2])) for size in sizes], dynamic=True)


def test_decoding_over_a_growing_cache():
    def step(q, k, v, length):
        return sdpa(q, k[:, :, :length], v[:, :, :length], enable_gqa=True)

    args = qkv(1, 600, size=64, heads=8, key_heads=2)
    assert_follows(step, [(*args, length) for length in (5, 6, 7, 16, 255, 256, 257, 600)], traces=2)


def test_a_cache_is_read_before_it_is_overwritten():
    def step(q, k, v):
        result = sdpa(q, k, v)
        k.zero_()
        return result.transpose(1, 2).contiguous()

    assert_compiles(step, *qkv(9, 20))


@pytest.mark.parametrize("special", [NAN, INF, -INF])
@pytest.mark.parametrize("operand", range(4))
@pytest.mark.parametrize(
    "attend",
    [
        lambda q, k, v, mask: sdpa(q, k, v, mask),
        lambda q, k, v, mask: causal(q, k, v),
        WRITTEN["added"],
        WRITTEN["filled"],
    ],
)
def test_special_values(attend, operand, special):
    args = (*qkv(40, 40), randn(2, 1, 40, 40))
    compiled = fusee.compile(attend)
    compiled(*args)
    args[operand][0, 0, 20, 3] = special
    args[operand][1, 0, 30] = special
    assert_same(compiled(*args), attend(*args))


@pytest.mark.parametrize("keys", [1, 5, 20])
def test_a_query_that_is_nan(keys):
    q, k, v = qkv(3, keys)
    compiled = fusee.compile(sdpa)
    compiled(q, k, v)
    q[0, 0, 1] = NAN
    assert_same(compiled(q, k, v), sdpa(q, k, v))


@pytest.mark.parametrize("weights", ["none", "mean", "each"])
@pytest.mark.parametrize("mask", ["none", "padding", "positions"])
@torch.no_grad()
def test_multi_head_attention(weights, mask):
    layer = nn.MultiheadAttention(48, 3, batch_first=True).eval()
    nn.init.normal_(layer.in_proj_bias)
    options = {"need_weights": weights != "none", "average_attn_weights": weights == "mean"}
    masks = {"padding": {"key_padding_mask": randn(2, 11) > 0}, "positions": {"attn_mask": randn(11, 11) > 0}}
    assert_compiles(lambda x: layer(x, x, x, **options, **masks.get(mask, {})), randn(2, 11, 48))


@pytest.mark.parametrize(("activation", "norm_first"), [("relu", False), ("gelu", True)])
@torch.no_grad()
def test_encoder_layer(activation, norm_first):
    layer = nn.TransformerEncoderLayer(48, 3, 64, activation=activation, norm_first=norm_first, batch_first=True).eval()
    for parameter in layer.parameters():
        parameter += randn(parameter.shape) / 20
    assert_compiles(layer, randn(2, 11, 48))
    calls = [(randn(2, length, 48), torch.arange(length) > torch.tensor([[6], [-1]])) for length in (11, 12, 30)]
    assert_follows(lambda x, padding: layer(x, src_key_padding_mask=padding), calls, traces=2)


def test_a_symbolic_mask_that_broadcasts_keeps_eagers_strides() -> None:
    compiled = fusee.compile(F.scaled_dot_product_attention, dynamic=True, strict=True)
    for batch, length in [(2, 20), (3, 33)]:
        query, key, value = (torch.randn(batch, length, 3, 16).transpose(1, 2) for _ in range(3))
        arguments = query, key, value, torch.randn(batch, 1, 1, length)
        assert_same(compiled(*arguments), F.scaled_dot_product_attention(*arguments))
    assert (compiled.stats.traces, compiled.stats.compiled_calls) == (1, 1)
