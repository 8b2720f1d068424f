"""One trace has a program for each class of sizes and numbers, compiled when a call first needs it."""

import itertools
import os
import subprocess
import sys

import pytest
import torch

import fusee
from helpers import assert_same


def counts(compiled):
    stats = compiled.stats
    return stats.traces, stats.programs, stats.compiled_calls, stats.eager_calls


@pytest.mark.parametrize("verify", [False, True])
def test_an_empty_batch_takes_a_program_and_no_trace(verify):
    def f(x, rate):
        return (x * rate).sum(0)

    compiled = fusee.compile(f, dynamic=True, strict=True, verify=verify)
    for call, rows in enumerate([5, 1, 0, 9, 1, 0]):
        x, rate = torch.randn(rows, 3), 0.3 + call
        assert_same(compiled(x, rate), f(x, rate))
    assert counts(compiled) == (1, 2, 5, 0)


@pytest.mark.parametrize("verify", [False, True])
def test_a_program_for_other_data_repeats_no_write_and_no_draw(verify):
    def f(x, total):
        total += torch.rand(2)
        return x[x > 0] * total[0]

    compiled = fusee.compile(f, strict=True, verify=verify)
    total, eager_total = torch.zeros(2), torch.zeros(2)
    for positives in [4, 0, 1, 3, 0]:
        x = positives - torch.arange(6.0)
        with torch.random.fork_rng(devices=[]):
            got, stream = compiled(x, total), torch.get_rng_state()
        assert_same((got, total, stream), (f(x, eager_total), eager_total, torch.get_rng_state()))
    assert counts(compiled) == (1, 2, 4, 0)


def test_an_error_met_while_finding_the_data_is_eagers_own():
    compiled = fusee.compile(lambda x, index: x[index].nonzero() * 2, dynamic=True, strict=True)
    compiled(torch.ones(5), torch.tensor([0, 1, 2]))
    with pytest.raises(IndexError, match="out of bounds"):
        compiled(torch.ones(5), torch.tensor([7]))
    assert counts(compiled) == (1, 1, 0, 1)


def test_past_the_limit_of_programs_other_classes_run_eagerly():
    def f(*rows):
        return [row + 1 for row in rows]

    compiled = fusee.compile(f, dynamic=True)
    calls = [[torch.randn(size) for size in sizes] for sizes in itertools.product([3, 0], repeat=6)]
    for rows in calls[:32]:
        assert_same(compiled(*rows), f(*rows))
    with pytest.warns(fusee.EagerWarning, match="one trace of it has been compiled 32 times"):
        assert_same(compiled(*calls[32]), f(*calls[32]))
    assert_same(compiled(*calls[5]), f(*calls[5]))
    assert counts(compiled) == (1, 32, 32, 1)


def test_debugging_says_why_a_program_was_compiled():
    script = "f = fusee.compile(lambda x: x + 1, dynamic=True); f(torch.ones(3)); f(torch.ones(0))"
    command = [sys.executable, "-c", f"import torch, fusee; {script}"]
    result = subprocess.run(command, env={**os.environ, "FUSEE_DEBUG": "trace"}, capture_output=True, text=True)
    assert "compiling another program of <lambda>(): p0 is 0, and program 1 assumes p0 >= 1" in result.stderr
