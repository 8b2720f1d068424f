"""Wrapper subclasses with `__torch_dispatch__`: what is guarded, how results are rebuilt, and what is refused."""

import dataclasses

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn
from torch.utils._pytree import tree_map_only

import fusee
from helpers import assert_same

aten = torch.ops.aten
UNITS = {"m": 1.0, "km": 1000.0}


@dataclasses.dataclass
class Format:
    unit: str = "m"
    factors: list = dataclasses.field(default_factory=lambda: [1.0])


class Opaque(torch.Tensor):
    """Stands for `inner` in its unit, times its factors. It keeps its class through a few operators."""

    def __new__(cls, inner, format):
        return torch.Tensor._make_wrapper_subclass(cls, inner.shape, strides=inner.stride(), dtype=inner.dtype)

    def __init__(self, inner, format):
        self.inner, self.format = inner, format

    def __repr__(self):
        return f"{type(self).__name__}({self.inner}, {self.format})"

    def plain(self):
        return self.inner * UNITS[self.format.unit] * sum(self.format.factors)

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        if func in (aten.detach.default, aten.t.default, aten.neg.default):
            return cls(func(args[0].inner), args[0].format)
        if func is aten.zero_.default:
            args[0].inner = torch.zeros_like(args[0].inner)
            return args[0]
        args, kwargs = tree_map_only(cls, cls.plain, (args, kwargs or {}))
        return func(*args, **kwargs)


class Measured(Opaque):
    def __tensor_flatten__(self):
        return ["inner"], self.format

    @classmethod
    def __tensor_unflatten__(cls, inner, format, sizes, strides):
        return cls(inner["inner"], format)


def measured(*sizes, unit="m"):
    return Measured(randn(sizes), Format(unit))


def opened(tree):
    def open_one(wrapper):
        return type(wrapper), wrapper.shape, wrapper.stride(), opened(vars(wrapper))

    return tree_map_only(Opaque, open_one, tree)


def assert_agrees(fn, calls, traces):
    compiled = fusee.compile(fn, strict=True)
    for args in calls:
        assert_same(opened(compiled(*args)), opened(fn(*args)))
    assert (compiled.stats.traces, compiled.stats.eager_calls) == (traces, 0), compiled.stats
    return compiled


def assert_refused(fn, make, reason):
    compiled = fusee.compile(fn)
    with pytest.warns(fusee.EagerWarning) as caught:
        results = [compiled(make()) for _ in range(3)]
    assert len(caught) == 1
    assert str(caught[0].message).endswith(reason)
    assert compiled.stats.compiled_calls == 0
    return results


def test_a_handler_fuses_with_what_surrounds_it():
    calls = [(measured(4, 9, unit="km"), randn(9)) for _ in range(3)]
    stats = assert_agrees(lambda x, bias: F.gelu(-x + bias), calls, traces=1).stats
    assert (stats.kernels, stats.aten_ops) == (1, [])


def test_sizes_follow_the_inner_tensor():
    calls = [(measured(size, 3),) for size in range(2, 7)]
    assert_agrees(lambda x: (-x.t(), x.sum(0) / x.shape[0]), calls, traces=2)


def test_a_wrapper_that_is_made_inside_has_each_calls_sizes():
    calls = [(randn(size, 3),) for size in range(2, 7)]
    assert_agrees(lambda x: -Measured(x + 1, Format("km")).t(), calls, traces=2)


def test_a_symbol_in_a_context_is_guarded():
    calls = [(randn(3), factor) for factor in (1.5, 1.5, 2.5, 1.5)]
    compiled = fusee.compile(lambda x, factor: Measured(x + 1, Format("m", [factor])), strict=True)
    for x, factor in calls:
        assert_same(compiled(x, factor).plain(), (x + 1) * factor)
    assert compiled.stats.traces == 2


def test_a_context_that_changes_in_place_and_the_state_of_a_handler(monkeypatch):
    weight, x = measured(3), randn(3)
    compiled = fusee.compile(lambda x: x * weight, strict=True)
    for change in (
        lambda: None,
        lambda: weight.format.factors.append(2.0),
        lambda: setattr(weight.format, "unit", "km"),
        lambda: monkeypatch.setitem(UNITS, "km", 999.0),
        lambda: monkeypatch.setattr(Measured, "plain", lambda self: self.inner),
    ):
        change()
        for _ in range(2):
            weight.inner = randn(3)
            assert_same(compiled(x), x * weight)
    assert (compiled.stats.traces, compiled.stats.compiled_calls) == (5, 5)


def test_attributes_outside_the_context_are_seen_and_guarded():
    def labelled(label):
        wrapper = measured(3)
        wrapper.label = label
        return wrapper

    calls = [(labelled(label),) for label in ("a", "a", "abc", "abc")] + [(nn.Parameter(labelled("a"), False),)]
    assert_agrees(lambda x: x + len(getattr(x, "label", "")) + 10 * isinstance(x, nn.Parameter), calls, traces=3)


def test_a_wrapper_that_is_stored_is_made_anew():
    holder = nn.Module()
    holder.last = measured(3)

    def fn(x):
        before, holder.last = holder.last, Measured(x * 2, Format("km"))
        return before + 1

    compiled = fusee.compile(fn, strict=True)
    for _ in range(4):
        x, want = randn(3), holder.last + 1
        assert_same((compiled(x), holder.last.inner), (want, x * 2))
    assert compiled.stats.traces == 2


def test_a_class_that_cannot_be_flattened():
    reason = (
        "uses a Opaque, which has __torch_dispatch__ but no __tensor_flatten__. Add __tensor_flatten__ and "
        "__tensor_unflatten__, which tell its inner tensors."
    )
    results = assert_refused(lambda x: x + 1, lambda: Opaque(torch.ones(3), Format("km")), reason)
    assert_same(results, [torch.full((3,), 1001.0)] * 3)


def test_a_tensor_that_is_left_out_of_the_parts():
    reason = (
        "uses a Measured, whose __tensor_flatten__ leaves out a tensor in .format. Add that tensor to the names that "
        "it returns."
    )
    assert_refused(lambda x: x + 1, lambda: Measured(randn(3), Format("m", [randn(3)])), reason)


def test_a_flatten_method_that_fails():
    class Broken(Measured):
        def __tensor_flatten__(self):
            return ["missing"], None

    reason = "It must return the names of the inner tensors, and a context."
    assert_refused(lambda x: x + 1, lambda: Broken(randn(3), Format()), reason)


@pytest.mark.parametrize("is_closed_over", [False, True])
def test_a_handler_that_rebinds_an_inner_tensor(is_closed_over):
    held = []

    def make():
        held[:] = [measured(3)]
        return None if is_closed_over else held[0]

    reason = (
        "it assigns to an attribute of a wrapper tensor that outlives the call. Write to the inner tensors in place, "
        "as with .copy_()."
    )
    results = assert_refused(lambda x: (held[0] if is_closed_over else x).zero_(), make, reason)
    assert_same([result.inner for result in results], [torch.zeros(3)] * 3)


def jagged(*lengths):
    return torch.nested.nested_tensor([randn(length, 4) for length in lengths], layout=torch.jagged)


def test_a_jagged_result_has_the_callers_offsets_and_cached_lengths():
    compiled = fusee.compile(lambda x: x + x.sin(), strict=True)
    for lengths in ((2, 5, 3), (3, 5, 4), (7, 1, 2), (4, 4, 9)):
        x = jagged(*lengths)
        result = compiled(x)
        assert result.offsets() is x.offsets()
        assert result.shape == x.shape
        assert_same((result + x).to_padded_tensor(0.0), (x + x.sin() + x).to_padded_tensor(0.0))
    assert (compiled.stats.traces, compiled.stats.kernels) == (1, 1)


def test_jagged_arguments_must_go_on_sharing_their_offsets():
    compiled, x = fusee.compile(lambda x, y: x + y, strict=True), jagged(2, 3)
    for _ in range(2):
        assert_same(compiled(x, x * 2).values(), x.values() * 3)
    with pytest.raises(RuntimeError, match="cannot call binary pointwise function"):
        compiled(x, jagged(3, 2))
