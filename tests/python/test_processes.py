"""Forked and spawned processes, and the interpreter's exit."""

import itertools
import multiprocessing
import os
import resource
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

import fusee
from helpers import assert_same
from threads import Bystander, meanwhile

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:This DataLoader will create")


def normalise(x):
    """It has several kernels, which are compiled on several threads."""
    return (x - x.mean()).softmax(0).sum(1).tanh()


class Images(Dataset):
    def __init__(self, transform):
        self.transform = transform
        self.images = [torch.randn(300 + 10 * (index % 3), 300) for index in range(8)]

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.transform(self.images[index]), get_worker_info().id, self.transform.stats.compiled_calls


@pytest.mark.parametrize(("method", "workers", "calls_before"), [("fork", 2, 0), ("fork", 2, 2), ("spawn", 1, 2)])
def test_a_data_loaders_workers_run_a_compiled_transform(method, workers, calls_before):
    data = Images(fusee.compile(normalise, strict=True))
    for _ in range(calls_before):
        data.transform(data.images[0])
    loader = DataLoader(data, batch_size=None, num_workers=workers, multiprocessing_context=method, timeout=200)
    results, numbers, compiled_calls = zip(*loader, strict=True)
    assert_same(list(results), [normalise(image) for image in data.images])
    assert set(numbers) == set(range(workers))
    assert min(compiled_calls[-workers:]) >= 2


def run_forked(work):
    def work_and_leave():
        work()
        os._exit(0)  # The child of a pool's thread would fail at its exit, where it waits for that thread.

    child = multiprocessing.get_context("fork").Process(target=work_and_leave, daemon=True)
    child.start()
    child.join(200)
    child.kill()
    assert child.exitcode == 0


def assert_ends_compiled(compiled, source, x):
    before = compiled.stats.compiled_calls
    assert_same([compiled(x), compiled(x)], [source(x)] * 2)
    assert compiled.stats.compiled_calls > before


def test_a_child_can_use_threads_after_its_parent_has():
    compiled = fusee.compile(normalise, strict=True)
    assert_ends_compiled(compiled, normalise, torch.randn(400, 400))
    run_forked(lambda: assert_ends_compiled(compiled, normalise, torch.randn(500, 401, dtype=torch.float64)))


def test_a_fork_while_another_thread_compiles():
    functions, is_over = [fusee.compile(normalise, strict=True)], threading.Event()

    def compile_on():
        for rows in itertools.takewhile(lambda _: not is_over.is_set(), itertools.count(2)):
            functions.append(fusee.compile(normalise, strict=True))
            functions[-1](torch.randn(rows, 7))

    thread = threading.Thread(target=compile_on)
    thread.start()
    try:
        for _ in range(3):
            run_forked(lambda: assert_ends_compiled(functions[-1], normalise, torch.randn(5, 9)))
    finally:
        is_over.set()
        thread.join()


def test_a_fork_while_another_threads_trace_waits_for_it():
    compiled, x = fusee.compile(source := lambda x: meanwhile(x) + 1, strict=True), torch.randn(3)
    with Bystander() as bystander:
        bystander.plan(lambda: run_forked(lambda: assert_ends_compiled(compiled, source, x)))
        assert_ends_compiled(compiled, source, x)
    assert bystander.results == [None]


def survive_a_cap_on_memory():
    torch.set_num_threads(1)
    compiled, x = fusee.compile(normalise, dynamic=True, strict=True), torch.randn(1, 1000).expand(20_000, 1000)
    compiled(x[:3])
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**25, limits[1]))
    with pytest.raises((RuntimeError, MemoryError), match="allocate memory"):
        compiled(x.double()[:1].expand(20_000, 1000))
    resource.setrlimit(resource.RLIMIT_AS, limits)
    assert_ends_compiled(compiled, normalise, x[:30].double())


def test_a_cap_on_memory_is_survived():
    run_forked(survive_a_cap_on_memory)


DAEMONS = """
import itertools, threading, time, warnings, torch, fusee

warnings.simplefilter("ignore")
x, begun = torch.randn(300, 300), threading.Barrier(4)
steady = fusee.compile(lambda x: (x @ x).tanh())
eager = fusee.compile(lambda: time.sleep(0.001))

def repeat(work):
    work(), begun.wait()
    while True:
        work()

for work in (lambda: steady(x), eager, lambda: fusee.compile(lambda x: x + 1)(x)):
    threading.Thread(target=repeat, args=(work,), daemon=True).start()
begun.wait()
time.sleep(0.05)
"""


def test_the_interpreter_exits_with_daemon_threads_in_calls():
    ended = subprocess.run([sys.executable, "-c", DAEMONS], capture_output=True, text=True, timeout=200, check=False)
    assert (ended.returncode, ended.stderr) == (0, "")
