"""Python state that a function reads never goes stale."""

import collections
import contextvars
import copy
import functools
import io
import logging
import sys
import types
import warnings
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn

import fusee
from helpers import assert_same

GAIN = 1.0
step = 0

pytestmark = pytest.mark.usefixtures("no_grad")


def assert_follows(fn, *changes, traces=None):
    """`fn` compiled agrees with `fn` at first and after each change, which must matter, and is compiled each time."""
    compiled, x, previous = fusee.compile(fn, strict=True), randn(5, 4), None
    for change in (lambda: None, *changes):
        change()
        compiled(x)
        before = compiled.stats.compiled_calls
        got, want = compiled(x), fn(x)
        assert_same(got, want)
        assert compiled.stats.compiled_calls == before + 1
        assert previous is None or not torch.equal(want, previous)
        previous = want
    assert traces is None or compiled.stats.traces == traces


def assert_ignores(fn, change):
    compiled, x = fusee.compile(fn, strict=True), randn(5, 4)
    for _ in range(3):
        assert_same(compiled(x), fn(x))
        change()
    assert compiled.stats.traces == 1


def network():
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 3))


def test_objects_that_are_replaced_between_calls_must_stay_distinct():
    def fn(x):
        boxes["a"].append(x)
        return x * len(boxes["b"])

    boxes, x = {}, randn(3)
    compiled = fusee.compile(fn, strict=True)
    for is_shared in (False, False, False, True, False, True):
        first = []
        boxes.update(a=first, b=first if is_shared else [])
        assert_same(compiled(x), x * is_shared)
    assert compiled.stats.traces == 2


def test_nested_objects_that_are_replaced_or_swapped_between_calls():
    pairs = [[randn(4), "add"], [randn(4), "add"]]
    assert_follows(
        lambda x: getattr(x, pairs[0][1])(pairs[0][0]) - pairs[1][0] * 2,
        lambda: pairs.__setitem__(0, [randn(4), "add"]),
        pairs.reverse,
        lambda: pairs[0].__setitem__(0, randn(4)),
        lambda: pairs.__setitem__(0, [randn(4), "mul"]),
        traces=2,
    )


def test_train_and_eval():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4, momentum=0.0))
    assert_follows(model, model.eval, model.train, model[1].eval, traces=3)


def test_new_weights_need_no_new_trace():
    model = network()
    assert_follows(
        model,
        lambda: model.load_state_dict(network().state_dict()),
        lambda: model.load_state_dict(network().state_dict(), assign=True),
        lambda: setattr(model[0].weight, "data", randn(4, 4)),
        lambda: model.__setitem__(0, nn.Linear(4, 4)),
        traces=1,
    )


def test_swapped_and_added_submodules():
    model = network()
    assert_follows(
        model,
        lambda: model.__setitem__(1, nn.ReLU()),
        lambda: model.append(nn.Sigmoid()),
        lambda: setattr(model[0], "bias", None),
        lambda: setattr(model[1], "__class__", nn.SiLU),
        lambda: setattr(model[1], "forward", torch.sin),
    )


def test_hooks():
    model, handles = network(), []
    assert_follows(
        model,
        lambda: handles.append(model[0].register_forward_hook(lambda module, args, y: y * 3)),
        lambda: model[0].register_forward_hook(lambda module, args, y: y + 1),
        lambda: model[0]._forward_hooks.move_to_end(handles[0].id),
        lambda: handles.append(nn.modules.module.register_module_forward_pre_hook(lambda module, args: args[0] * 2)),
        lambda: handles[1].remove(),
        lambda: handles[0].remove(),
    )


def test_globals_and_shadowed_builtins(monkeypatch):
    def helper(x):
        return abs(x) * GAIN

    assert_follows(
        lambda x: helper(x),
        lambda: monkeypatch.setitem(globals(), "GAIN", 2.0),
        lambda: monkeypatch.setitem(globals(), "abs", torch.sin),
        lambda: monkeypatch.setitem(globals(), "GAIN", randn(4)),
        lambda: monkeypatch.setitem(globals(), "GAIN", randn(4)),
        traces=4,
    )


def test_attributes_of_modules_and_imports_inside(monkeypatch):
    settings = types.ModuleType("settings")
    settings.gain = 1.0
    monkeypatch.setitem(sys.modules, "settings", settings)

    def fn(x):
        import settings

        return F.gelu(x) * settings.gain + getattr(settings, "shift", 0)

    assert_follows(
        fn,
        lambda: setattr(settings, "gain", 2.0),
        lambda: setattr(settings, "shift", 1.0),
        lambda: monkeypatch.setattr(F, "gelu", torch.relu),
    )


def test_cells_defaults_and_code():
    gain = 1.0

    def fn(x, shift=0.0, *, power=1):
        return (x * gain + shift) ** power

    def set_gain():
        nonlocal gain
        gain = 2.0

    assert_follows(
        fn,
        set_gain,
        lambda: setattr(fn, "__defaults__", (1.0,)),
        lambda: fn.__kwdefaults__.update(power=2),
        lambda: setattr(fn, "__code__", (lambda x, shift=0.0, *, power=1: x - gain).__code__),
    )


def test_classes_properties_and_slots():
    class Base:
        __slots__ = ("shift",)
        gain = 1.0

        def __call__(self, x):
            return x * self.gain + self.offset

        @property
        def offset(self):
            return self.shift

    class Derived(Base):
        pass

    instance = Derived()
    instance.shift = 0.0
    assert_follows(
        instance,
        lambda: setattr(instance, "shift", 1.0),
        lambda: setattr(Base, "gain", 2.0),
        lambda: setattr(Derived, "gain", 3.0),
        lambda: setattr(instance, "gain", 4.0),
        lambda: setattr(Derived, "__call__", lambda self, x: -x),
    )


def test_an_attribute_that_takes_the_place_of_another():
    options = types.SimpleNamespace(unrelated=1)

    def swap():
        del options.unrelated
        options.gain = 2.0

    assert_follows(lambda x: x * getattr(options, "gain", 1.0), swap)


@pytest.mark.parametrize("make", [list, set, collections.deque], ids=lambda make: make.__name__)
def test_items_of_containers(make):
    items = make([1.5])
    add = items.add if make is set else items.append
    assert_follows(lambda x: x * sum(items), lambda: add(2.5), lambda: (items.remove(1.5), add(7.5)), items.clear)


def test_a_value_that_is_freed_is_not_taken_for_the_next_at_its_address():
    gains = [float("1.5")]

    def replace(text):
        gains[0] = None
        gains[0] = float(text)

    assert_follows(lambda x: x * gains[0], *(functools.partial(replace, text) for text in ("2.5", "1.5", "3.5")))


def test_state_behind_wrappers():
    first, second, third = (types.SimpleNamespace(gain=1.0) for _ in range(3))
    target, table = nn.Linear(4, 4), {"gain": 1.0}
    partial = functools.partial(lambda options, x: x * options.gain, first)
    method = types.MethodType(lambda options, x: x * options.gain, second)
    inner = fusee.compile(lambda x: x * third.gain)
    reference, get = weakref.ref(target), table.get
    assert_follows(
        lambda x: reference()(inner(method(partial(x)))) * get("gain"),
        *(functools.partial(setattr, options, "gain", 2.0) for options in (first, second, third)),
        lambda: setattr(target, "bias", None),
        lambda: table.update(gain=2.0),
    )


def test_names_that_getattr_computes_from_strings_at_hand():
    options = types.SimpleNamespace(chosen="alpha", **{"alpha": 1.0, "gain_0": 1.0})
    assert_follows(
        lambda x: x * getattr(options, options.chosen) * getattr(options, f"gain_{x.ndim - 2}"),
        lambda: vars(options).update({"alpha": 2.0}),
        lambda: vars(options).update({"gain_0": 2.0}),
    )


@pytest.mark.parametrize("read", [lambda options: vars(options), lambda options: copy.copy(options)])
def test_attributes_that_are_read_all_at_once(read):
    options = types.SimpleNamespace(unnamed=1.0)
    assert_follows(lambda x: x * len(repr(read(options))), lambda: setattr(options, "unnamed", 1.25))


def test_gradients_are_read_afresh():
    weight = nn.Parameter(randn(4))
    assert_follows(
        lambda x: x if weight.grad is None else x * weight.grad,
        *[lambda: setattr(weight, "grad", randn(4))] * 2,
        lambda: setattr(weight, "grad", None),
        traces=2,
    )


def test_tied_weights_that_are_untied():
    first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    assert_follows(
        lambda x: second(first(x)) + (first.weight is second.weight),
        lambda: setattr(second, "weight", first.weight),
        lambda: setattr(second, "weight", nn.Parameter(randn(4, 4))),
        traces=2,
    )


def test_attributes_that_no_code_names_cost_no_trace():
    model = network()
    model.seen = 0

    def change():
        model.seen += 1
        setattr(model, f"note{model.seen}", [])

    assert_ignores(model, change)


def test_a_global_is_not_the_attribute_of_the_same_name(monkeypatch):
    schedule = types.SimpleNamespace(step=2.0)
    assert_ignores(lambda x: x * schedule.step * GAIN, lambda: monkeypatch.setitem(globals(), "step", step + 1))


def test_logging_warnings_context_variables_and_buffers_do_not_stop_a_trace(caplog):
    logger, variable, tally = logging.getLogger("model"), contextvars.ContextVar("variable"), io.BytesIO()

    def fn(x):
        tally.write(b".")
        logger.warning("called")
        warnings.warn("called", stacklevel=1)
        variable.reset(variable.set(x))
        return x + 1

    compiled, x = fusee.compile(fn, strict=True), randn(3)
    with pytest.warns(UserWarning, match="called"):
        assert_same([compiled(x), compiled(x)], [x + 1, x + 1])
    assert (compiled.stats.traces, tally.tell(), caplog.messages) == (1, 1, ["called"])


def test_the_python_of_a_custom_operator_is_not_watched():
    calls = []

    @torch.library.custom_op("fusee_test_state::noisy", mutates_args=())
    def noisy(x: torch.Tensor) -> torch.Tensor:
        calls.append(x.tolist())
        print("called")
        return x + 1

    compiled, x = fusee.compile(lambda x: noisy(x * 2), strict=True), randn(3)
    assert_same([compiled(x), compiled(x)], [x * 2 + 1] * 2)
    assert (compiled.stats.traces, len(calls)) == (1, 2)


def test_a_huge_container_is_watched_by_identity_and_length():
    table = list(range(50_000))
    assert_follows(lambda x: x * len(table), lambda: table.append(0))


def test_garbage_that_holds_a_traced_tensor_is_no_escape():
    def fn(x):
        cycle = [x + 1]
        cycle.append(cycle)
        return cycle[0] * 2

    assert_ignores(fn, lambda: None)


@pytest.mark.parametrize("place", ["attribute", "slot", "class", "cell", "global", "dict", "list", "tuple", "partial"])
def test_a_number_that_changes_costs_one_more_trace(place, monkeypatch):
    class Slotted:
        __slots__ = ("gain",)
        shared = 1.0

    slotted, plain, cell = Slotted(), types.SimpleNamespace(gain=1.0, pair=(1.0, "a")), 1.0
    slotted.gain, groups, items, scale = 1.0, [{"eps": 1.0}], [1.0], functools.partial(torch.mul, other=1.0)

    def fn(x):
        gain = plain.gain * slotted.gain * Slotted.shared * cell * GAIN * groups[0]["eps"] * items[0] * plain.pair[0]
        return scale(x) * gain

    def set_cell(value):
        nonlocal cell
        cell = value

    write = {
        "attribute": lambda value: setattr(plain, "gain", value),
        "slot": lambda value: setattr(slotted, "gain", value),
        "class": lambda value: setattr(Slotted, "shared", value),
        "cell": set_cell,
        "global": lambda value: monkeypatch.setitem(globals(), "GAIN", value),
        "dict": lambda value: groups[0].update(eps=value),
        "list": lambda value: items.__setitem__(0, value),
        "tuple": lambda value: setattr(plain, "pair", (value, "a")),
        "partial": lambda value: scale.keywords.update(other=value),
    }[place]
    assert_follows(fn, *(functools.partial(write, value) for value in (2.0, 3.0, 0.5)), traces=2)
    held = plain.gain, slotted.gain, Slotted.shared, cell, GAIN, groups[0]["eps"], items[0], plain.pair[0]
    assert {type(value) for value in (*held, scale.keywords["other"])} == {float}


def test_a_changing_default_is_never_stale():
    def scale(x, gain=1.0, *, shift=0.0):
        return x * gain + shift

    def set_defaults(value):
        scale.__defaults__, scale.__kwdefaults__["shift"] = (value,), value

    assert_follows(lambda x: scale(x), *(functools.partial(set_defaults, value) for value in (2.0, 3.0, 4.0)))
