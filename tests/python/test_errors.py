"""What users are told when they misuse fusee, when their function fails, and when it runs eagerly."""

import datetime
import itertools
import os
import random
import re
import sys
import time
import types
import warnings

import numpy as np
import pytest
import torch
from torch import randn
from torch.overrides import BaseTorchFunctionMode

import fusee
from helpers import assert_same

MOVE_OUT = (
    'Move that call out of the function, or use torch.compile(backend="fusee"), which splits the function around it.'
)
NOT_AGAIN = f", which compiled code would not call again. {MOVE_OUT}"


def assert_runs_eagerly(fn, reason, *extra):
    """It warns once, with `reason`, and answers every call. Under strict it raises."""
    compiled, x = fusee.compile(fn), randn(3)
    with pytest.warns(fusee.EagerWarning) as caught:
        results = [compiled(x, *extra) for _ in range(3)]
    assert [str(warning.message) for warning in caught] == [f"fusee: {fn.__name__}() runs eagerly: {reason}"]
    assert compiled.stats.compiled_calls == 0
    for result in results:
        assert_same(result[0], x + 1)

    def call_strictly():
        strict = fusee.compile(fn, strict=True)
        for _ in range(3):
            strict(x, *extra)

    with pytest.raises(fusee.Error, match=re.escape(reason)):
        call_strictly()


def line_of(fn):
    return f"test_errors.py:{fn.__code__.co_firstlineno}"


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: fusee.compile(3), "fusee.compile takes a function or a module, not int."),
        (lambda: fusee.compile(None), "fusee.compile takes a function or a module, not NoneType."),
        (lambda: fusee.trace(randn(3)), "fusee.trace takes a function or a module, not Tensor."),
        (lambda: fusee.compile(abs, dynamic=1), "fusee's option dynamic must be True, False or None, not 1."),
        (lambda: fusee.compile(strict="yes"), "fusee's option strict must be True or False, not 'yes'."),
    ],
)
def test_bad_arguments(misuse, message):
    with pytest.raises(TypeError) as caught:
        misuse()
    assert str(caught.value) == message


def test_an_exception_passes_through_and_leaves_everything_as_it_was():
    error = KeyError("mine")

    def fn(batch, fail):
        y = batch["x"] + 1
        if fail:
            raise error
        return y

    compiled, x = fusee.compile(fn, strict=True), randn(3)
    batch = {"x": x}
    with pytest.raises(KeyError) as caught:
        compiled(batch, True)
    assert caught.value is error
    assert caught.traceback[-1].name == "fn"
    assert batch["x"] is x
    assert sys.getprofile() is None
    assert_same([compiled(batch, False), compiled(batch, False)], [x + 1, x + 1])
    assert compiled.stats.compiled_calls == 1


@pytest.mark.parametrize("args", [(randn(3), randn(4)), (randn(3),)], ids=["sizes", "arity"])
def test_errors_are_eagers_own(args):
    def fn(x, y):
        return x + y

    with pytest.raises((RuntimeError, TypeError)) as want:
        fn(*args)
    with pytest.raises(want.type) as got:
        fusee.compile(fn)(*args)
    assert (got.type, str(got.value)) == (want.type, str(want.value))


def test_a_warning_points_at_the_callers_line_and_can_be_made_an_error():
    model = torch.nn.Identity()
    model.forward = fusee.compile(lambda x: x * time.time())
    with pytest.warns(fusee.EagerWarning) as caught:
        _, line = model(randn(3)), sys._getframe().f_lineno
    assert (caught[0].filename, caught[0].lineno) == (__file__, line)

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(fusee.EagerWarning):
            fusee.compile(lambda x: x * time.time())(randn(3))


@pytest.mark.parametrize(
    ("fn", "deed"),
    [
        (lambda x: (x + 1, time.perf_counter()), f"calls time.perf_counter(){NOT_AGAIN}"),
        (lambda x: (x + 1, datetime.datetime.now().year), f"calls datetime.now(){NOT_AGAIN}"),
        (lambda x: (x + 1, print("called")), f"calls print(){NOT_AGAIN}"),
        (lambda x: (x + 1, sys.__stdout__.write("")), f"calls file.write(){NOT_AGAIN}"),
        (lambda x: (x + 1, open(os.devnull).close()), f"calls open(){NOT_AGAIN}"),  # noqa: PTH123
        (lambda x: (x + 1, os.urandom(1)), f"calls os.urandom(){NOT_AGAIN}"),
        (
            lambda x: (x + 1, random.randint(0, 9)),
            "draws from Python's random module, and compiled code would keep the number. Draw it with torch, or pass "
            "it in a tensor.",
        ),
    ],
)
def test_calls_that_reach_outside(fn, deed):
    assert_runs_eagerly(fn, f"{line_of(fn)} {deed}")


@pytest.mark.parametrize("method", ["tolist", "numpy", "data_ptr", "storage_offset"])
def test_raw_reads_of_a_closed_over_tensor(method):
    table = randn(3)
    fn = lambda x: (x + 1, getattr(table, method)() is None)  # noqa: E731
    reason = f"{line_of(fn)} calls .{method}() on a tensor whose contents may change between calls. {MOVE_OUT}"
    assert_runs_eagerly(fn, reason)


def test_numpys_random_generators():
    generator = np.random.default_rng(0)
    reason = (
        "it draws from NumPy's random generator, and compiled code would keep the numbers. Draw them with torch, or "
        "pass them in a tensor."
    )
    assert_runs_eagerly(lambda x: (x + 1, generator.random()), reason)
    assert_runs_eagerly(lambda x: (x + 1, np.random.rand()), reason)


def test_arrays_as_arguments_and_writes_to_them():
    reason = (
        "an argument is a numpy.ndarray, whose contents cannot be watched. Pass a tensor, a list or a tuple in its "
        "place."
    )
    assert_runs_eagerly(lambda x, batch: (x + 1, batch[0][0]), reason, [np.zeros(2)])

    counts = np.zeros(2)
    reason = "it writes to a numpy.ndarray, which compiled code would not do again. Use a tensor in its place."
    assert_runs_eagerly(lambda x: (x + 1, counts.fill(counts[0] + 1)), reason)


def test_an_iterator_that_outlives_the_call():
    counter = itertools.count()
    reason = (
        "it uses an iterator (itertools.count) that outlives the call. Advance it outside the function, and pass in "
        "what it yields."
    )
    assert_runs_eagerly(lambda x: (x + 1, next(counter)), reason)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_torchscript_module():
    scripted = torch.jit._script.script(torch.nn.Tanh())
    reason = "it uses a TorchScript module, whose state cannot be watched. Compile the module that was scripted."
    assert_runs_eagerly(lambda x: (x + 1, scripted(x)), reason)


def test_data_of_a_closed_over_tensor():
    weight = randn(3)
    reason = "it assigns to .data of a tensor that outlives the call. Write to the tensor in place, as with .copy_()."
    assert_runs_eagerly(lambda x: (x + 1, setattr(weight, "data", x * 2)), reason)


def test_results_and_stores_that_cannot_be_rebuilt():
    advice = (
        "which compiled code cannot make. Use tensors, numbers, containers and plain objects, or make it outside the "
        "function."
    )
    assert_runs_eagerly(lambda x: (x + 1, lambda: x), f"it returns a new function, {advice}")
    assert_runs_eagerly(lambda x: (x + 1, np.zeros(2)), f"it returns a new numpy.ndarray, {advice}")
    holder = types.SimpleNamespace()
    assert_runs_eagerly(lambda x: (x + 1, setattr(holder, "f", lambda: x)), f"it stores a new function, {advice}")


def test_a_result_that_is_nested_too_deeply():
    def fn(x):
        chain = []
        for _ in range(1000):
            chain = [chain]
        return x + 1, chain

    assert_runs_eagerly(fn, "it returns objects nested too deeply. Flatten them.")


def test_a_write_to_a_huge_container():
    log = [0] * 50_000
    reason = "it changes a list that has too many items to watch. Change it outside the function."
    assert_runs_eagerly(lambda x: (x + 1, log.append(0)), reason)


def test_a_store_of_torch_distributed():
    store = torch.distributed.HashStore()
    reason = (
        "it uses a HashStore of torch.distributed that outlives the call, which compiled code would not do again. Use "
        "it outside the function."
    )
    assert_runs_eagerly(lambda x: (x + 1, store.add("calls", 1)), reason)


def test_a_torch_function_mode_that_is_left_on():
    mode = BaseTorchFunctionMode()
    with pytest.warns(fusee.EagerWarning, match="it enters or leaves a torch function mode for good. Do that outside"):
        fusee.compile(lambda: mode.__enter__())()
    assert torch.overrides._pop_mode() is mode


def test_a_function_that_takes_the_profile_hook_away():
    reason = (
        "the profile hook that watches its Python state was not called throughout. Start profilers outside the "
        "function, and do not call it from a debugger's prompt."
    )
    assert_runs_eagerly(lambda x: (x + 1, sys.setprofile(None)), reason)


def test_a_literal_made_of_closed_over_tensors_is_never_stale():
    scale = torch.ones(())
    compiled = fusee.compile(lambda x: x * torch.tensor([scale, scale]).sum())
    with pytest.warns(fusee.EagerWarning, match=re.escape("torch.tensor([x])")):
        compiled(torch.ones(3))
    scale.fill_(2)
    assert compiled(torch.ones(3)).tolist() == [4, 4, 4]


def test_an_unknown_target_is_named(monkeypatch):
    monkeypatch.setenv("FUSEE_TARGET", "pentium9")
    with pytest.raises(fusee.Error, match="compiling it failed: FUSEE_TARGET=pentium9 is not the name of a CPU"):
        fusee.compile(torch.neg, strict=True)(randn(3))
