"""Jagged nested tensors run on their packed values, and their lengths are data."""

import math
import threading

import pytest
import torch
import torch._dynamo  # Jagged tensors import it on first use, which within a trace would cost another.
import torch.nn.functional as F
from torch import randn
from torch.nested import nested_tensor_from_jagged as from_packed
from torch.nested._internal import ops

import fusee
from fusee._jagged import substitutes
from helpers import assert_same, offsets_of

sdpa = F.scaled_dot_product_attention
LENGTHS = [(3, 5, 2, 7), (6, 1, 9, 4), (0, 4, 0, 20), (2, 30, 3, 0)]


def packed(lengths, *features, dtype=torch.float32):
    return (randn(sum(lengths), *features) * 2).to(dtype), offsets_of(lengths)


def jagged(lengths, *features):
    return torch.nested.nested_tensor([randn(length, *features) for length in lengths], layout=torch.jagged)


def opened(result):
    if isinstance(result, tuple):
        return tuple(map(opened, result))
    return (result.values(), result.offsets()) if result.is_nested else result


def assert_follows(fn, calls, traces=1, dynamic=True):
    compiled = fusee.compile(fn, strict=True, dynamic=dynamic)
    for args in calls:
        assert_same(opened(compiled(*args)), opened(fn(*args)))
    stats = compiled.stats
    assert (stats.traces, stats.eager_calls, stats.aten_ops) == (traces, 0, []), stats
    return compiled


def on_packed(fn):
    return lambda values, offsets: opened(fn(from_packed(values, offsets)))


def heads(x, count=2):
    return x.unflatten(-1, (count, -1)).transpose(1, 2)


REDUCTIONS = {
    "sums": lambda x: (x.sum(1), x.sum(-2, keepdim=True), x.sum(1, dtype=torch.float64), x.prod(1)),
    "extremes": lambda x: (x.amax(1), x.amin(1, keepdim=True)),
    "positions": lambda x: (*x.max(1), x.argmin(1)),
    "truths": lambda x: ((x > 0).any(1), (x > 0).all(1)),
}


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.int32])
def test_reductions(name, dtype):
    assert_follows(on_packed(REDUCTIONS[name]), [packed(lengths, 5, dtype=dtype) for lengths in LENGTHS])


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x.mean(1),
        lambda x: x.softmax(1),
        lambda x: x.softmax(1).to_padded_tensor(0),
        lambda x: F.layer_norm(x, x.shape[1:]),
        lambda x: x - x.mean(1, keepdim=True),
        lambda x: x.to_padded_tensor(-1, output_size=(4, 6, 2, 3)),
    ],
)
def test_normalising_and_padding(fn):
    assert_follows(on_packed(fn), [packed(lengths, 2, 3) for lengths in LENGTHS])


def test_infinities_and_nans():
    def make():
        values, offsets = packed((2, 3, 3, 0), 3)
        values[:5, 0], values[3, 1], values[6, 2] = -math.inf, math.nan, math.inf
        return values, offsets

    def fn(values, offsets):
        x = from_packed(values, offsets, max_seqlen=3)
        return *x.max(1), x.amin(1), x.sum(1), x.softmax(1).values()

    assert_follows(fn, [make(), make()])


def test_rows_outside_every_sequence_take_no_part():
    calls = [(randn(12, 3), torch.tensor(offsets, dtype=torch.int32)) for offsets in ([0, 4, 12], [2, 5, 9], [7, 7, 7])]
    assert_follows(on_packed(lambda x: (x.sum(1), *x.min(1))), calls)


def test_nothing_is_padded():
    graph = fusee.trace(on_packed(lambda x: (x.mean(1), x.softmax(1), x.amax(1))), *packed(LENGTHS[0], 3))
    assert not [op for op in graph.ops if "padded" in op]


def self_attention(x):
    return sdpa(heads(x), heads(x * 2), heads(x + 1)).transpose(1, 2).flatten(2)


def with_gradients(attend):
    def run(gradient, q, k, v, query_offsets, key_offsets):
        q, k, v = (x.detach().requires_grad_() for x in (q, k, v))
        operands = from_packed(q, query_offsets), from_packed(k, key_offsets), from_packed(v, key_offsets)
        result = attend(*(x.transpose(1, 2) for x in operands)).transpose(1, 2).values()
        return result.detach(), *torch.autograd.grad(result, (q, k, v), gradient)

    return run


def attention_operands(queries, keys, depth=24, width=40):
    shapes = [(queries, width), (queries, depth), (keys, depth), (keys, width)]
    return *(randn(sum(lengths), 3, size) for lengths, size in shapes), offsets_of(queries), offsets_of(keys)


def test_attention():
    calls = [(randn(sum(lengths), 32), offsets_of(lengths)) for lengths in [*LENGTHS, (300, 1, 64), (17, 600)]]
    assert_follows(on_packed(self_attention), calls)


def test_cross_attention_and_its_gradients():
    pairs = [(LENGTHS[0], LENGTHS[1]), (LENGTHS[2], LENGTHS[0]), ((100, 0, 3), (290, 0, 16))]
    run = with_gradients(lambda q, k, v: sdpa(q, k, v, scale=0.3))
    assert_follows(run, [attention_operands(*pair) for pair in pairs])


def test_queries_with_no_keys_are_answered_by_eager():
    run = with_gradients(sdpa)
    compiled = fusee.compile(run, dynamic=True)
    for keys in [(4, 3), (5, 0), (2, 6)]:
        args = attention_operands((2, 3), keys)
        assert_same(compiled(*args), run(*args))
    assert (compiled.stats.traces, compiled.stats.eager_calls) == (1, 1)


def assert_raises_as_eager(compiled, fn, *args):
    errors = []
    for function in (fn, compiled):
        with pytest.raises((RuntimeError, ValueError)) as error:
            function(*args)
        errors.append((error.type, str(error.value).splitlines()[0]))
    assert errors[0] == errors[1]


@pytest.mark.parametrize(
    ("fn", "offsets"),
    [(lambda x: x.sum(1), [0, 7, 14]), (lambda x: x.softmax(1), [0, 4, 9]), (self_attention, [0, 12, 10])],
)
@pytest.mark.parametrize("traced_first", [False, True])
def test_bad_offsets_raise_eagers_error(fn, offsets, traced_first):
    compiled = fusee.compile(on_packed(fn))
    if traced_first:
        compiled(*packed((4, 6), 8))
    assert_raises_as_eager(compiled, on_packed(fn), randn(10, 8), torch.tensor(offsets))


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x.sum((1, 2)),
        lambda x: sdpa(heads(x), heads(x), heads(x), is_causal=True),
        lambda x: sdpa(heads(x), heads(x), heads(x), heads(x)),
    ],
)
def test_what_eager_refuses_is_refused(fn):
    assert_raises_as_eager(fusee.compile(on_packed(fn)), on_packed(fn), *packed((4, 6), 8))


def test_other_threads_keep_pytorchs_handlers():
    seen = []

    def look():
        x = from_packed(*packed((2, 3), 8))
        with torch.autograd.profiler.profile() as profile:
            self_attention(x)
        seen.append(any(event.name == "fusee::jagged_attention" for event in profile.function_events))

    with substitutes():
        look()
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
    look()
    assert seen == [True, False, False]


def test_pytorch_is_left_as_it_was():
    def handlers():
        return dict(vars(ops)), dict(ops.JAGGED_OPS_TABLE), vars(ops.NestedTensor)["__new__"]

    fn, args = on_packed(self_attention), packed((2, 3), 8)
    fn(*args)
    before = handlers()
    fusee.compile(fn)(*args)
    assert handlers() == before


def test_the_back_end():
    compiled = torch.compile(lambda x: (x.sum(1), x.softmax(1), x.sin().amax(1)), backend="fusee")
    for lengths in LENGTHS[:2]:
        x = jagged(lengths, 8)
        assert_same(opened(compiled(x)), opened((x.sum(1), x.softmax(1), x.sin().amax(1))))


def test_a_block_takes_new_lengths_in_one_trace():
    weight = randn(16, 16) / 4

    def block(x):
        y = x + self_attention(F.linear(F.layer_norm(x, (16,)), weight))
        return y, y.mean(1), y.transpose(1, 2).amax(2)

    assert_follows(block, [(jagged(lengths, 16),) for lengths in LENGTHS], dynamic=None)


def test_gradients_of_results():
    weight = (randn(16, 16, dtype=torch.float64) / 4).requires_grad_()

    def pool(x):
        return self_attention(F.linear(x, weight)).amax(1, keepdim=True)

    compiled = fusee.compile(pool, strict=True)
    for lengths in [LENGTHS[0], LENGTHS[1], (9, 9, 2, 30)]:
        x = jagged(lengths, 16).double()
        assert_same(*(torch.autograd.grad(fn(x).square().sum(), weight) for fn in (compiled, pool)))
    assert (compiled.stats.traces, compiled.stats.eager_calls) == (1, 0)
