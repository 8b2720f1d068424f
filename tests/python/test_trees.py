"""Arguments and results of every shape: what is an input, what is a constant, and what is rebuilt."""

import collections
import dataclasses
import enum
import functools
import types
from typing import NamedTuple

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn, randn
from torch.utils import _pytree as pytree

import fusee
from helpers import assert_compiles, assert_same


class Pair(NamedTuple):
    left: torch.Tensor
    right: torch.Tensor


@dataclasses.dataclass(frozen=True)
class Batch:
    tokens: torch.Tensor
    split: str = "train"


@dataclasses.dataclass(slots=True)
class Slotted:
    tokens: torch.Tensor


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


CONTAINERS = {
    "tuple": (lambda t: (1, (t,)), lambda c: c[1][0]),
    "list": (lambda t: [None, [t]], lambda c: c[1][0]),
    "dict": (lambda t: {"a": {3: t}}, lambda c: c["a"][3]),
    "OrderedDict": (lambda t: collections.OrderedDict(b=0, a=t), lambda c: c["a"]),
    "defaultdict": (lambda t: collections.defaultdict(list, a=t), lambda c: c["a"]),
    "UserDict": (lambda t: collections.UserDict(a=t), lambda c: c["a"]),
    "namedtuple": (lambda t: Pair(t, t), lambda c: c.right),
    "structseq": (lambda t: torch.return_types.max((t, t)), lambda c: c.values),
    "dataclass": (Batch, lambda c: c.tokens),
    "slots": (Slotted, lambda c: c.tokens),
}


@pytest.mark.parametrize(("pack", "unpack"), CONTAINERS.values(), ids=CONTAINERS)
def test_containers_go_in_and_come_out(pack, unpack):
    compiled = fusee.compile(lambda container: pack(unpack(container) * 2), strict=True)
    results = []
    for _ in range(3):
        x = randn(3)
        container = pack(x)
        results.append(compiled(container))
        assert_same(results[-1], pack(x * 2))
        assert unpack(container) is x
    assert len({id(result) for result in results}) == 3
    assert compiled.stats.traces == 1


def test_a_model_output_goes_in_and_comes_out():
    from transformers.modeling_outputs import BaseModelOutput

    compiled = fusee.compile(lambda out: BaseModelOutput(last_hidden_state=out.last_hidden_state + out[0]), strict=True)
    for _ in range(2):
        x = randn(3)
        result = compiled(BaseModelOutput(last_hidden_state=x))
        assert_same(result, BaseModelOutput(last_hidden_state=x * 2))
        assert result.last_hidden_state is result["last_hidden_state"]
        assert result.attentions is None
    assert compiled.stats.traces == 1


def test_results_keep_their_sharing_and_their_cycles():
    def fn(x, options):
        shared = [x + 1]
        node = types.SimpleNamespace(first=shared, second=shared, options=options, x=x)
        node.itself = (node,)
        return node

    compiled = fusee.compile(fn, strict=True)
    for _ in range(3):
        x, options = randn(3), {"a": 1}
        node = compiled(x, options)
        assert_same(node.first, [x + 1])
        assert node.first is node.second
        assert node.itself[0] is node
        assert node.options is options
        assert node.x is x
    assert compiled.stats.traces == 1


def test_changing_a_result_does_not_change_the_next():
    compiled, x = fusee.compile(lambda x: {"y": [x + 1], "tags": {"a"}}, strict=True), randn(3)
    for _ in range(3):
        result = compiled(x)
        assert_same(result, {"y": [x + 1], "tags": {"a"}})
        result["y"].append(0)
        result["tags"].clear()


def test_results_that_are_not_tensors():
    constants = (None, 3, 2.5, "text", torch.float16, Colour.RED, torch.relu, nn.Linear, range(3), slice(1, None))
    assert_compiles(lambda x: (x + 1, x.shape, x.device, *constants), randn(2, 3))


@pytest.mark.parametrize(
    "values",
    [
        (1, 1.0, True, 2),
        (0.0, -0.0, float("nan")),
        (1j, 1 + 0j),
        (np.float32(1), np.float64(1), np.int64(1), np.float32(2)),
        ("a", b"a", None, ("a",), ["a"]),
        (torch.float32, torch.int64, torch.device("cpu"), torch.device("meta")),
        (torch.Size([2]), (2,), slice(2), range(2)),
        (Colour.RED, Colour.BLUE),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1}),
    ],
    ids=repr,
)
def test_each_constant_has_its_own_trace(values):
    compiled, x = fusee.compile(lambda x, value: (x + 1, repr(value)), strict=True), randn(3)
    for value in values + tuple(map(_equal_copy, values)):
        assert compiled(x, value)[1] == repr(value)
    assert compiled.stats.traces == len(values)


def _equal_copy(value):
    return value * type(value)(1) if isinstance(value, float | np.number) else value


def test_keywords_bind_by_name():
    compiled = fusee.compile(lambda x, gain=1, shift=0: x * gain - shift, strict=True)
    x, a, b = randn(3), randn(3), randn(3)
    for _ in range(2):
        assert_same(compiled(x, a, b), x * a - b)
        assert_same(compiled(x, shift=a, gain=b), x * b - a)
        assert_same(compiled(x, **{"".join("gain"): a}), x * a)
        assert_same(compiled(x, shift=a), x - a)
    assert compiled.stats.traces == 4


def test_fields_that_no_code_names_are_guarded_too():
    compiled = fusee.compile(lambda batch: dataclasses.replace(batch, tokens=batch.tokens + 1), strict=True)
    x = randn(3)
    for split in ("train", "test", "train"):
        assert_same(compiled(Batch(x, split)), Batch(x + 1, split))


def test_a_fresh_closure_or_partial_reuses_the_trace():
    compiled, x = fusee.compile(lambda x, f, g: g(f(x)), strict=True), randn(3)
    for _ in range(3):
        a, b = randn(3), randn(3)
        assert_same(compiled(x, lambda x, a=a: x * a, functools.partial(torch.add, b)), b + x * a)
    assert compiled.stats.traces == 1


def test_writes_to_argument_containers_are_repeated():
    def fn(items, table, holder):
        items.append(items.pop(0) * 2)
        table["sum"] = items[0] + table.pop("old")
        holder.tokens = items[0]

    compiled = fusee.compile(fn, strict=True)
    for _ in range(3):
        a, b, c = randn(3), randn(3), randn(3)
        got, want = (([a, b], {"old": c}, Slotted(c)) for _ in range(2))
        assert compiled(*got) is fn(*want)
        assert_same(got, want)
        assert got[0][0] is got[2].tokens is b
    assert compiled.stats.traces == 1


def test_one_container_passed_twice_is_not_two():
    def fn(first, second):
        first.append(first[0] + 1)
        return second[-1]

    compiled, x = fusee.compile(fn, strict=True), randn(3)
    for _ in range(2):
        assert_same(compiled([x], [x]), x)
        assert_same(compiled(*[[x]] * 2), x + 1)


def test_tensors_keep_their_identity_where_it_can_be_seen():
    class Holder(nn.Module):
        def __init__(self):
            super().__init__()
            self.anchor = randn(3)

        def forward(self, x, weights):
            return x * weights[x] if x is self.anchor else -x

    holder, other = Holder(), randn(3)
    compiled = fusee.compile(holder, strict=True)
    for x in (holder.anchor, other) * 2:
        assert_same(compiled(x, {x: 3.0}), holder(x, {x: 3.0}))


def test_attributes_of_tensors_are_read_and_written():
    def fn(x):
        y = x * x.gain
        y.unit = x.unit = "m"
        return y

    compiled = fusee.compile(fn, strict=True)
    for gain in (2, 3, 2):
        x = randn(3)
        x.gain = gain
        y = compiled(x)
        assert_same((y, y.unit, x.unit), (x * gain, "m", "m"))
    assert compiled.stats.traces == 2


def test_a_parameter_stays_one():
    compiled = fusee.compile(lambda x: x + isinstance(x, nn.Parameter), strict=True)
    x = randn(3)
    for _ in range(2):
        assert_same((compiled(x), compiled(nn.Parameter(x, requires_grad=False))), (x, x + 1))


LEAVES = st.none() | st.integers() | st.text(max_size=3) | st.lists(st.integers(0, 3), max_size=2).map(torch.randn)
TREES = st.recursive(
    LEAVES,
    lambda parts: (
        st.lists(parts, max_size=3)
        | st.tuples(parts, parts)
        | st.builds(Pair, parts, parts)
        | st.dictionaries(st.text(max_size=2), parts, max_size=3)
    ),
    max_leaves=8,
)


@given(TREES)
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
def test_any_tree_goes_in_and_comes_out(tree):
    assert_compiles(lambda tree: pytree.tree_map_only(torch.Tensor, torch.neg, tree), tree)
