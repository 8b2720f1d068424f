"""Numbers and sizes that change between calls: what needs no new trace, what specialises, and that no symbol shows."""

import copy
import dataclasses
import json
import math
import numbers
import operator
import pickle
import queue
import threading
from collections import Counter, namedtuple
from decimal import Decimal
from fractions import Fraction
from math import sqrt

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import fusee
from helpers import assert_same, assert_traces

FLOATS = [(0.7,), (0.3,), (1.9,)]
INTS = [(2,), (3,), (1,)]
Pair = namedtuple("Pair", "first second")


@dataclasses.dataclass
class Settings:
    rate: float
    name: str = "plain"


SETTINGS = Settings(1.0)


def with_tensor(calls, *shape):
    return [(torch.randn(*shape), *args) for args in calls]


def rows(*counts):
    return [(torch.randn(count, 4),) for count in counts]


@pytest.mark.parametrize(
    "fn",
    [
        lambda s: (s + 1, 1 - s, s * s, 2 / s, s // 0.25, s % 0.25, s**2, 2**s, -s, +s, abs(s), divmod(s, 0.25)),
        lambda s: (round(s), round(s, 1), math.floor(s), math.ceil(s), math.trunc(s)),
        lambda s: (sqrt(s), math.log(s, 3), math.atan2(s, 2), math.pow(s, 1.5), math.prod([s, s]), sum([s, 1.0])),
        lambda s: (min(s, 1.0), max(0.5, s, s * s), min([s, 0.5]), torch.sym_max(s, 1), torch.sym_min(1, s)),
        lambda s: (torch.sym_int(s), torch.sym_float(s), torch.sym_sqrt(s), copy.deepcopy([s]), copy.copy(s)),
        lambda s: (isinstance(s, float), isinstance(s, int), isinstance(s, numbers.Real), s == "auto", type(s)),
        lambda s: (s > 0.5, [s <= 1], {"nan": math.isnan(s)}),
    ],
)
def test_arithmetic_on_a_float_needs_one_trace(fn):
    assert_traces(fn, FLOATS)


@pytest.mark.parametrize(
    "fn",
    [
        lambda n: (n + 1, n * n, n / 4, -n // 2, -n % 3, n**2, 0.9**n, divmod(7, n), ~n, n << 2, n & 1, n ^ 5),
        lambda n: (round(n * 15, -1), min(n, 2), max(n, 2), torch.sym_float(n), float(n), torch.sym_sum([n, n, 1])),
        lambda n: (isinstance(n, int), isinstance(n, bool), torch._check(n > 0), torch.Size([n, 2])),
    ],
)
def test_arithmetic_on_a_dynamic_int_needs_one_trace(fn):
    assert_traces(fn, INTS, dynamic=True)


@pytest.mark.parametrize(("dynamic", "traces"), [(None, 2), (True, 1), (False, 3)])
def test_dynamic_says_when_ints_and_sizes_become_symbols(dynamic, traces):
    assert_traces(lambda x, n: x * n, with_tensor(INTS, 4), traces, dynamic)
    assert_traces(lambda x: x * x.shape[0], rows(2, 3, 5), traces, dynamic)


@pytest.mark.parametrize(
    "fn",
    [
        lambda s: float(s),
        lambda s: (str(s), repr(s), f"{s:.3f}", "%g" % s),  # noqa: UP031
        lambda s: (hash(s), {s: 1}),
        lambda s: (s.is_integer(), s.hex(), s.as_integer_ratio(), s.real),
        lambda s: pickle.loads(pickle.dumps(s)),
        lambda s: (s * 1j, (-s) ** 0.5, s + 10**30, Fraction(1, 2) * s),
        lambda s: (math.lgamma(s), np.cos(s), np.clip(s, 0, 1), (np.ones(2) * s).sum()),
    ],
)
def test_what_needs_the_value_of_a_float_gets_a_trace_for_each(fn):
    assert_traces(fn, FLOATS * 2, traces=3)


@pytest.mark.parametrize(
    "fn", [lambda n: int(n), lambda n: list(range(n)), lambda n: "abcd"[n], lambda n: [0] * n, lambda n: n.bit_length()]
)
def test_what_needs_the_value_of_an_int_gets_a_trace_for_each(fn):
    assert_traces(fn, INTS * 2, traces=3, dynamic=True)


def test_other_libraries_get_the_plain_number():
    assert_traces(lambda n: int(n * Decimal(2)), INTS, traces=3, dynamic=True)


def test_int_of_a_float_guards_the_integer_part():
    assert_traces(lambda s: int(s), [(1.2,), (1.7,), (2.1,), (2.5,)], traces=2)


def test_operators_in_place_stay_in_place():
    def fn(n):
        items, array = [1], np.ones(2)
        same_items, same_array = items, array
        items *= n
        array *= n
        return same_items, float(same_array[0])

    assert_traces(fn, INTS, traces=3, dynamic=True)


def test_a_comparison_is_a_real_bool_unless_it_is_returned_at_once():
    def fn(x, s):
        wide = s > 0.5
        return wide is True, isinstance(wide, bool), x.sum(0, keepdim=s > 0.5), (s > 0.5) is False

    assert_traces(fn, with_tensor(FLOATS * 2, 3, 2), traces=2)


@pytest.mark.parametrize(
    ("fn", "bad", "error"),
    [
        (lambda s: 1 / s, 0.0, ZeroDivisionError),
        (lambda s: math.sqrt(s), -1.0, ValueError),
        (lambda s: 10.0**s, 400.0, OverflowError),
        (lambda s: round(s), math.nan, ValueError),
        (lambda s: s + "a" if s < 0 else s, -1.0, TypeError),
    ],
)
def test_an_error_is_pythons_own(fn, bad, error):
    compiled = assert_traces(fn, FLOATS)
    with pytest.raises(error) as eager:
        fn(bad)
    with pytest.raises(error) as traced:
        compiled(bad)
    assert str(traced.value) == str(eager.value)


def test_an_int_past_64_bits_is_a_constant():
    assert_traces(lambda n: n + 1, [(2,), (3,), (2**70,), (2**63 - 1,), (4,)], traces=3, dynamic=True)


def test_a_number_of_another_type_gets_another_trace():
    assert_traces(lambda s: s + 1, [(1.0,), (1,), (True,), (np.float64(1),), (2.0,)], traces=4)


@pytest.mark.parametrize("kind", [np.float64, np.float32, np.int64])
def test_numpy_scalars_keep_their_types_and_rounding(kind):
    def fn(x, s):
        return x * s, s, s * 0.1 + 1, 1 / s, -s, s * np.float32(0.3), np.float64(0.3) - s, math.exp(s), torch.tensor(s)

    calls = with_tensor([(kind(value),) for value in (1.1, 2.3, 7.7)], 4)
    compiled = assert_traces(fn, calls, dynamic=True)
    assert compiled(*calls[2])[1:-1] == fn(*calls[2])[1:-1]


def test_a_float_meets_numpy_scalars_without_a_new_trace():
    assert_traces(lambda s: (s * np.sqrt(2), np.sqrt(2) * s, np.float32(3) / s), FLOATS)


def test_numbers_are_found_in_containers():
    def fn(x, pair, options, settings):
        return x * pair.first + pair.second[1] * options["gains"][0] - settings.rate, options["betas"]

    def args(s):
        return torch.randn(4), Pair(s, (1, s + 1)), {"gains": [s * 2], "betas": (s, 0.9)}, Settings(s)

    compiled = fusee.compile(fn, strict=True)
    for (s,) in FLOATS:
        given = args(s)
        assert_same(compiled(*given), fn(*given))
        assert_same(given[1:], args(s)[1:])
    assert compiled.stats.traces == 1


def test_one_float_in_two_places_is_two_inputs():
    assert_traces(lambda a, b: a - b, [(0.5, 0.5), (0.5, 0.25), (1.0, 3.0)])


def test_a_write_to_a_container_keeps_its_other_numbers_fresh():
    def fn(options, items):
        options["next"] = options["rate"] * 2
        items.append(items.pop(0))

    assert_traces(fn, [({"rate": s}, [s, s + 1]) for (s,) in FLOATS])


def test_sizes_behave_as_ints():
    def fn(x):
        n = x.shape[0]
        assert (isinstance(n, int), isinstance(x.sum().item(), float)) == (True, True)
        return x.shape, x.size(0) ** -1, len(x), x.numel() // -3, x / math.sqrt(n), round(n, -1), x.shape[:1]

    assert_traces(fn, rows(3, 5, 17), dynamic=True)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x, n: (x[n], x[-n], x[:, n], x[..., n], x[None, n, :, n], x[:n], x[n:, n]),
        lambda x, n: (x[torch.tensor([0, 2]), n], x[n, ..., torch.tensor([1])], x[n, n, n]),
        lambda x, n: operator.setitem(x, (slice(None), n), n / 2),
        lambda x, n: operator.setitem(x, n, x[0] * 2),
        lambda x, n: (torch.tensor(n), torch.tensor([[n, 1], [2, n]]), torch.as_tensor((n / 3, 1))),
        lambda x, n: (torch.tensor(n, dtype=torch.half), torch.tensor(n * 1e300)),
    ],
)
def test_subscripts_and_new_tensors_take_symbols(fn):
    assert_traces(fn, with_tensor(INTS, 4, 4, 4), dynamic=True)


def test_an_index_out_of_range_raises_eagers_error():
    compiled = assert_traces(lambda x, n: x[:, n], with_tensor(INTS, 2, 4), dynamic=True)
    with pytest.raises(IndexError, match="index 4 is out of bounds for dimension 1 with size 4"):
        compiled(torch.randn(2, 4), 4)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: F.interpolate(x[None, None], size=(x.shape[0] * 2, 3)),
        lambda x: F.interpolate(x[None, None], scale_factor=2.0, mode="bilinear"),
        lambda x: F.dropout(x, 1 / x.shape[0]),
    ],
)
def test_torch_functions_that_need_values_get_them(fn):
    compiled = fusee.compile(fn, dynamic=True, strict=True)
    for (x,) in rows(3, 5) * 2:
        torch.manual_seed(0)
        got = compiled(x)
        torch.manual_seed(0)
        assert_same(got, fn(x))
    assert compiled.stats.compiled_calls >= 2


def test_a_function_that_rejects_symbols_runs_again_without():
    log = []

    def fn(x, s):
        log.append(1)
        log.pop(0)
        return x * s, json.dumps(s)

    assert_traces(fn, with_tensor([(0.5,)] * 4, 4), traces=2)
    assert log == []


def test_a_function_that_has_written_does_not_run_again():
    def fn(x, s):
        x.add_(1)
        return float.__add__(s, 1.0)

    compiled, x = fusee.compile(fn), torch.zeros(2)
    with pytest.raises(TypeError) as raised:
        compiled(x, 0.5)
    assert "traced with symbols in the place of numbers" in raised.value.__notes__[0]
    assert (compiled(x, 0.5), x.tolist()) == (1.5, [2, 2])


def test_a_call_that_cannot_be_repeated_leaves_no_symbols():
    def fn(options, s):
        options["scale"] = (s, options["rate"])
        return iter(()), [s * 2], lambda: s

    options = {"rate": 0.25}
    _, doubled, closure = fusee.compile(fn)(options, 0.5)
    assert_same((options, doubled, closure()), ({"rate": 0.25, "scale": (0.5, 0.25)}, [1.0], 0.5))


def test_a_symbol_that_escapes_unseen_is_its_value():
    hidden = threading.local()
    fusee.compile(lambda s, n: vars(hidden).update(s=s * 2, n=n + 1), dynamic=True)(0.25, 2)
    assert_same((hidden.s + 1, hidden.s > 0, f"{hidden.s}", sqrt(hidden.s)), (1.5, True, "0.5", sqrt(0.5)))
    assert_same(torch.ones(2) * hidden.s * hidden.n, torch.full((2,), 1.5))
    assert_same(pickle.loads(pickle.dumps([hidden.s, hidden.n])), [0.5, 3])


def test_to_another_thread_a_symbol_is_its_value():
    options, seen = {"rate": 0.25}, queue.SimpleQueue()
    start = threading.Event()

    def work():
        start.wait()
        rate = options["rate"]
        seen.put((sqrt(rate), rate + 1, torch.ones(2) * rate))

    def fn(options):
        start.set()
        worker.join()
        return options["rate"]

    worker = threading.Thread(target=work)
    worker.start()
    fusee.compile(fn)(options)
    assert_same(seen.get(), (0.5, 1.25, torch.full((2,), 0.25)))


@torch.library.custom_op("fusee_tests::scale_by_setting", mutates_args=())
def scale_by_setting(x: torch.Tensor) -> torch.Tensor:
    return x * SETTINGS.rate


def test_a_custom_operator_may_read_a_number_that_is_a_symbol():
    compiled, x = fusee.compile(lambda x: scale_by_setting(x) + SETTINGS.rate, strict=True), torch.ones(2)
    for (SETTINGS.rate,) in FLOATS * 2:
        assert_same(compiled(x), x * SETTINGS.rate * 2)
    assert compiled.stats.compiled_calls >= 3


@pytest.mark.parametrize("kind", [set, frozenset, dict.fromkeys, Counter])
def test_membership_takes_a_trace_for_each_member_that_is_met(kind):
    members = kind([3, 100])
    calls = [(torch.randn(2), step) for step in range(7)]
    assert_traces(lambda x, step: x * step if step in members else x + step, calls, traces=2, dynamic=True)
