"""The memory that a trace takes."""

import subprocess
import sys
import threading

import pytest
import torch

import fusee

USAGE_OF_A_TRACE = """
import resource, sys, torch, fusee

def chain(x):
    for _ in range(150):
        x = x * 0.5 + 1
    return x

def growing(x):
    for _ in range(100):
        x = torch.cat([x, x[: 1 << 14]]) * 0.5
    return x

function, x = globals()[sys.argv[1]], torch.randn(1 << 20)
function(x)
before = resource.getrusage(resource.RUSAGE_SELF)
fusee.compile(function, strict=True)(x)
after = resource.getrusage(resource.RUSAGE_SELF)
print((after.ru_maxrss - before.ru_maxrss) >> 10, (after.ru_minflt - before.ru_minflt) * resource.getpagesize() >> 20)
"""


def megabytes_of_a_trace(function):
    """How far the process's peak grows, and how much memory is faulted in."""
    return [int(word) for word in subprocess.check_output([sys.executable, "-c", USAGE_OF_A_TRACE, function]).split()]


def test_a_trace_reuses_the_memory_of_dead_intermediates():
    # They add up to 1,200 MB.
    peak, faulted = megabytes_of_a_trace("chain")
    assert peak < 300
    assert faulted < 300


def test_a_trace_does_not_keep_dead_intermediates_whose_sizes_never_recur():
    # They add up to 1,400 MB.
    peak, _ = megabytes_of_a_trace("growing")
    assert peak < 300


@pytest.mark.parametrize("elements", [(8 << 10) - 1, 8 << 10, 100_003, 8 << 20, (8 << 20) + 1])
def test_a_traced_result_is_an_ordinary_tensor(elements):
    def twice(x):
        return ((x + 1) * 2 - 2) + 0

    x = torch.arange(elements) % 1000.0
    result = fusee.compile(twice, strict=True)(x)
    assert result.untyped_storage().nbytes() == x.nbytes
    assert torch.equal(result._lazy_clone().add_(1), 2 * x + 1)
    assert torch.equal(result.resize_(2 * elements)[:elements], 2 * x)


def test_a_tensor_of_one_trace_may_die_in_another_or_on_another_thread():
    x = torch.arange(100_003.0)
    kept = [fusee.compile(lambda x: x + 1, strict=True)(x) for _ in range(3)]
    thread = threading.Thread(target=kept.pop)
    thread.start()
    thread.join()

    def drop_one(x):
        kept.pop()
        return x * 2, x * 3

    doubled, tripled = fusee.compile(drop_one, strict=True)(x)
    assert torch.equal(torch.stack([*kept, doubled, tripled]), torch.stack([x + 1, x * 2, x * 3]))
