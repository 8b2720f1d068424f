"""What a function writes to Python state is written on every call."""

import functools
import types

import pytest
import torch
from torch import nn, randn

import fusee
from helpers import assert_same

last = None

pytestmark = pytest.mark.usefixtures("no_grad")


def test_a_rebound_tensor_carries_over():
    class Cell(nn.Module):
        def __init__(self):
            super().__init__()
            self.hidden = torch.zeros(4)
            self.register_buffer("total", torch.zeros(4))

        def forward(self, x):
            self.hidden = (self.hidden + x).tanh()
            self.total = self.total + self.hidden
            return self.hidden

    cell, twin = Cell(), Cell()
    compiled = fusee.compile(cell, strict=True)
    for _ in range(4):
        x = randn(4)
        result = compiled(x)
        assert_same((result, cell.total), (twin(x), twin.total))
        assert result is cell.hidden
    assert compiled.stats.traces == 1


def test_writes_to_globals_cells_classes_and_containers_are_repeated():
    class Log:
        latest = None

    cell, entries, notes = None, [], types.SimpleNamespace(draft=1)

    def fn(x):
        global last
        nonlocal cell
        last, cell, Log.latest = x + 1, [x + 2], x
        entries.append({"y": x + 3})
        del notes.draft

    compiled = fusee.compile(fn, strict=True)
    for _ in range(3):
        globals()["last"] = cell = Log.latest = None
        entries.clear()
        notes.draft = 1
        x = randn(3)
        compiled(x)
        assert_same((last, cell, entries, vars(notes)), (x + 1, [x + 2], [{"y": x + 3}], {}))
        assert Log.latest is x
    assert compiled.stats.traces == 1


def test_a_counter_counts_every_call():
    counter = types.SimpleNamespace(calls=0)

    def fn(x):
        counter.calls += 1
        return x * counter.calls

    compiled, x = fusee.compile(fn, strict=True), randn(3)
    for _ in range(3):
        counter.calls = 0
        assert_same([compiled(x), compiled(x), counter.calls], [x * 1, x * 2, 2])
    assert compiled.stats.traces == 2


def test_a_tensor_cached_by_the_first_call_is_read_by_the_next():
    cache = {}

    def fn(x):
        if "table" not in cache:
            cache["table"] = torch.arange(3.0)
        return x * cache["table"]

    compiled, x = fusee.compile(fn, strict=True), randn(3)
    for call in range(4):
        assert_same(compiled(x), x * (torch.arange(3.0) + call))
        cache["table"] += 1
    assert compiled.stats.traces == 2


def test_a_tensor_in_an_lru_cache_costs_one_more_trace_for_each_entry():
    table = functools.lru_cache(lambda size: torch.arange(size) * 2)
    compiled = fusee.compile(lambda x: x * table(len(x)), strict=True)
    for size in (3, 3, 3, 4, 4, 4):
        x = randn(size)
        assert_same(compiled(x), x * (torch.arange(size) * 2))
    assert (compiled.stats.traces, compiled.stats.compiled_calls) == (4, 2)


def test_a_hook_that_the_first_call_installs_costs_one_more_trace():
    model = nn.Tanh()

    def fn(x):
        if not model._forward_hooks:
            gain = 2
            model.register_forward_hook(lambda module, args, y: y * gain)
        return model(x)

    compiled, x = fusee.compile(fn, strict=True), randn(3)
    assert_same([compiled(x) for _ in range(3)], [x.tanh() * 2] * 3)
    assert (compiled.stats.traces, compiled.stats.compiled_calls) == (2, 1)


def test_a_cache_that_an_installed_package_fills_costs_no_trace():
    package = types.ModuleType("package")
    package.__file__ = "/site-packages/package.py"
    source = """
gains, gain = {}, None
def scale(x):
    global gain
    gain = gain or 2
    return x * gain * gains.setdefault(x.dtype, 3)
"""
    exec(source, vars(package))
    compiled, x = fusee.compile(package.scale, strict=True), randn(3)
    assert_same([compiled(x), compiled(x)], [x * 6] * 2)
    assert compiled.stats.traces == 1
    package.gains[x.dtype] = 4
    assert_same(compiled(x), x * 8)


def test_a_symbol_that_is_overwritten_with_its_own_value_is_written_on_each_call():
    clock = types.SimpleNamespace(time=0.0)

    def read_and_reset(x):
        time, clock.time = clock.time, 0.5
        return x * time

    compiled = fusee.compile(read_and_reset, strict=True)
    for time in (0.0, 0.5, 2.0, 3.0):
        clock.time = time
        assert_same((compiled(torch.ones(1)), clock.time), (torch.full((1,), time), 0.5))
    assert compiled.stats.traces == 2


def test_a_cache_that_grows_on_a_module_costs_one_more_trace():
    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.keys, self.length = torch.zeros(2, 4), 2

        def forward(self, x):
            self.keys = torch.cat([self.keys, x])
            self.length = self.keys.shape[0]
            return self.keys.sum(0) / self.length

    decoder, twin = Decoder(), Decoder()
    compiled = fusee.compile(decoder, strict=True)
    for _ in range(6):
        x = randn(1, 4)
        assert_same((compiled(x), decoder.keys, decoder.length), (twin(x), twin.keys, twin.length))
    assert compiled.stats.traces == 2


def test_an_exception_leaves_plain_numbers_in_the_state():
    state = types.SimpleNamespace(rate=1.0, last=None)

    def fn(x):
        x.add_(1)
        state.last = [state.rate * 2]
        raise KeyError

    compiled = fusee.compile(fn)
    for state.rate in (1.0, 2.0):
        with pytest.raises(KeyError):
            compiled(torch.zeros(1))
    assert_same(vars(state), {"rate": 2.0, "last": [4.0]})
