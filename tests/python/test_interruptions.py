"""Ctrl-C, an exception or a lack of memory, at any point, leaves the process as it was and the function usable."""

import _thread
import contextlib
import functools
import gc
import itertools
import operator
import signal
import sys
import time
import warnings
from types import SimpleNamespace

import pytest
import torch
from torch.nested._internal import ops as jagged_ops

import fusee
from helpers import assert_same
from threads import meanwhile, plan


@pytest.fixture(autouse=True)
def ctrl_c_interrupts():
    """A shell starts its background jobs with SIGINT ignored, and Python then installs no handler."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def process_state():
    """What a trace changes while it runs."""
    return (
        (sys.getprofile(), gc.isenabled(), signal.getsignal(signal.SIGINT), list(vars(torch.Tensor))),
        (str(torch._C._dispatch_tls_local_include_set()), str(torch._C._dispatch_tls_local_exclude_set())),
        (torch.is_grad_enabled(), torch.is_autocast_cache_enabled(), torch._C._is_multithreading_enabled()),
        (jagged_ops._apply_reduction, torch.get_rng_state().numpy().tobytes()),
    )


class Subject:
    """A function whose next trace has proxies and symbols in its state, and a custom backward pass."""

    class Doubling(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * 2

        @staticmethod
        def backward(context, gradient):
            return gradient * 2

    def __init__(self):
        self.settings = settings = SimpleNamespace(scale=1.0)
        self.batch = [torch.randn(3, requires_grad=True)]
        self.source = lambda batch: Subject.Doubling.apply(batch[0]) * settings.scale
        self.compiled = fusee.compile(self.source, strict=True)
        self.call()
        settings.scale = 2.0
        self.before = process_state(), self.batch[0]

    def call(self):
        return self.compiled(self.batch)

    def assert_unharmed(self):
        assert process_state() == self.before[0]
        assert self.batch[0] is self.before[1]
        assert type(self.settings.scale) is float

    def assert_compiles(self):
        self.call()
        traces = self.compiled.stats.traces
        self.settings.scale = 3.0
        assert_same(self.call(), self.source(self.batch))
        assert (self.compiled.stats.traces, self.compiled.stats.eager_calls) == (traces, 0)


def interrupt_at_step(step, work):
    """Sends SIGINT at that line of Python, be it the function's or fusee's. False if there are not so many."""
    steps = itertools.count()

    def count_steps(*_):
        if next(steps) == step:
            signal.raise_signal(signal.SIGINT)
        return count_steps

    sys.settrace(count_steps)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    assert next(steps) <= step, "the interrupt was lost"
    return False


def test_ctrl_c_at_every_line_of_a_trace():
    subject = Subject()
    step = 0
    while interrupt_at_step(step, subject.call):
        subject.assert_unharmed()
        step += 1
    assert step > 50
    subject.assert_compiles()


def test_a_full_stack_at_every_depth_of_a_trace():
    def call_at(depth):
        return call_at(depth - 1) if depth else subject.call()

    subject = Subject()
    for depth in range(sys.getrecursionlimit(), 0, -1):
        with contextlib.suppress(RecursionError):
            call_at(depth)
            break
        subject.assert_unharmed()
    subject.assert_compiles()


def test_ctrl_c_stops_a_compilation():
    compiled, x = fusee.compile(lambda x: x.softmax(1), freeze=True, strict=True), torch.randn(3, 5)
    compiled(x)  # Under `freeze`, the next call compiles.
    time.sleep(0.1)  # It looks no more often.
    with pytest.raises(KeyboardInterrupt):  # No Python runs in between, which would notice first.
        list(map(operator.call, [_thread.interrupt_main, functools.partial(compiled, x)]))
    assert (compiled.stats.programs, compiled.stats.compiled_calls) == (0, 0)
    assert_same(compiled(x), x.softmax(1))
    assert (compiled.stats.traces, compiled.stats.programs, compiled.stats.compiled_calls) == (1, 1, 1)


def raise_now(error):
    raise error


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, MemoryError])
@pytest.mark.parametrize("calls_before", [0, 1])
def test_an_operator_is_not_run_again_to_swallow_its_interrupt(error, calls_before):
    compiled, x = fusee.compile(lambda x, scale: meanwhile(x) * scale, strict=True), torch.randn(3)
    for _ in range(calls_before):
        compiled(x, 1.0)
    plan(lambda: raise_now(error))
    with pytest.raises(error):
        compiled(x, 2.0)
    assert_same([compiled(x, 3.0), compiled(x, 4.0)], [x * 3, x * 4])
    assert (compiled.stats.programs, compiled.stats.eager_calls) == (1, 0)


def test_a_timeout_is_not_blamed_on_symbols():
    compiled, x = fusee.compile(lambda x, scale: meanwhile(x) * scale, strict=True), torch.randn(3)
    plan(lambda: raise_now(TimeoutError))
    with pytest.raises(TimeoutError):
        compiled(x, 2.0)
    assert_same([compiled(x, 3.0), compiled(x, 4.0)], [x * 3, x * 4])
    assert compiled.stats.compiled_calls == 1


class Fragile(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2

    @staticmethod
    def backward(context, gradient):
        return meanwhile(gradient) * 2


def test_a_lack_of_memory_in_a_backward_pass_is_not_for_good():
    compiled, x = fusee.compile(Fragile.apply, strict=True), torch.randn(3, requires_grad=True)
    plan(lambda: torch.empty(2**50))
    compiled(x), compiled(x)
    plan(lambda: torch.empty(2**50))
    with pytest.raises(RuntimeError, match="can't allocate memory"):
        compiled(x).sum().backward()
    compiled(x).sum().backward()
    assert_same(x.grad, torch.full((3,), 2.0))
    assert (compiled.stats.traces, compiled.stats.compiled_calls) == (2, 2)


def test_a_trace_that_always_lacks_memory_says_so():
    def call_often():
        for _ in range(40):
            plan(lambda: torch.empty(2**50))
            compiled(torch.ones(3, requires_grad=True))

    compiled = fusee.compile(Fragile.apply, strict=True)
    with pytest.raises(fusee.Error, match="runs out of memory whenever it is traced"):
        call_often()


@pytest.mark.parametrize("fn", [lambda x, n: x.expand(n, 3) + 1, lambda x, n: (x.expand(n, 3) + 1).sort()[0][0]])
def test_a_tensor_that_is_too_large_is_eagers_error(fn):
    compiled, x = fusee.compile(fn, dynamic=True, strict=True), torch.randn(3)
    for _ in range(2):
        with pytest.raises(RuntimeError, match="can't allocate memory"):
            compiled(x, 2**48)
        assert_same(compiled(x, 4), fn(x, 4))
    assert (compiled.stats.traces, compiled.stats.compiled_calls) == (2, 1)


def test_a_warning_that_is_an_error_leaves_the_function_usable():
    compiled, x, before = fusee.compile(lambda x: x * x.tolist()[0]), torch.randn(3), process_state()
    with warnings.catch_warnings(action="error"), pytest.raises(fusee.EagerWarning):
        compiled(x)
    assert_same(compiled(x), x * x[0])
    assert process_state() == before
