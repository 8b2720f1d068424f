"""Threads that call and trace at once, and threads that run eager code beside a trace."""

import copy
import math
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import fusee
from fusee.backend import stats
from helpers import assert_same
from threads import Bystander, meanwhile, run_at_once


@pytest.fixture
def bystander():
    with Bystander() as thread:
        yield thread


def network():
    return nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.LayerNorm(8))


def test_threads_that_make_the_same_first_call_share_one_trace():
    compiled, x = fusee.compile(lambda x: x.sin() + 1, strict=True), torch.randn(5)
    run_at_once(lambda _: assert_same(compiled(x), x.sin() + 1), threads=40)
    assert (compiled.stats.traces, compiled.stats.programs) == (1, 1)


@pytest.mark.parametrize(
    "compiler",
    [fusee.compile, lambda fn: fusee.compile(fn, freeze=True), lambda fn: torch.compile(fn, backend="fusee")],
    ids=["plain", "frozen", "back end"],
)
def test_threads_share_a_module_with_changing_sizes_and_floats(compiler):
    model = network().double()
    compiled = compiler(source := lambda x, scale: model(x * scale))

    @torch.no_grad()
    def work(thread):
        for call in range(20):
            x, scale = torch.randn(2 + (thread + call) % 5, 4).double(), 0.5 + call
            assert_same(compiled(x, scale), source(x, scale))

    def compiled_calls():
        return sum(each.compiled_calls for each in ([compiled.stats] if hasattr(compiled, "stats") else stats()))

    before = compiled_calls()
    run_at_once(work)
    assert compiled_calls() - before > 60


def test_threads_differentiate_a_shared_module():
    model = network()
    compiled = fusee.compile(model, strict=True)

    def work(thread):
        for call in range(10):
            x = torch.randn(2 + (thread + call) % 3, 4, requires_grad=True)
            leaves = [x, *model.parameters()]
            assert_same(*(torch.autograd.grad(fn(x).sin().sum(), leaves) for fn in (compiled, model)))

    run_at_once(work)
    assert compiled.stats.traces == 2


def test_threads_trace_different_functions_over_the_same_numbers():
    settings = SimpleNamespace(scale=1.0, rows=1)
    sources = [lambda x, shift=shift: x[: settings.rows] * settings.scale + shift for shift in range(4)]
    functions, x = [fusee.compile(source, strict=True) for source in sources], torch.randn(9)
    for rows in range(2, 6):
        settings.scale, settings.rows = rows / 4, rows
        want = x[:rows] * (rows / 4)
        run_at_once(lambda thread, want=want: [assert_same(functions[thread](x), want + thread) for _ in range(3)])
        assert_same(vars(settings), {"scale": rows / 4, "rows": rows})
    for function in functions:
        function(x)
    assert [function.stats.programs for function in functions] == [2] * 4


USES_OF_NUMBERS = [
    lambda x, s, n: (x * s, s - x, x / n, x**s, x > s, x.clamp(max=s), torch.add(x, x, alpha=s), x.clone().fill_(s)),
    lambda x, s, n: (x[:n], x[n], x.view(-1, n), x.reshape((n, -1)), x.repeat(n), x.narrow(0, 1, n), x.topk(n)[0]),
    lambda x, s, n: (torch.zeros(n), torch.full((n,), s), torch.arange(n), torch.tensor([s, n]), x.split(n)),
    lambda x, s, n: (F.leaky_relu(x, s), F.pad(x, (n, n)), F.avg_pool1d(x[None], n), F.dropout(x, s, training=False)),
    lambda x, s, n: (s * n, math.sqrt(s), max(s, n) + 1, [0] * n, f"{s:.2f}", type(s) is float, {n: 1}[3], s > 0.1),
]


@pytest.mark.parametrize("use", USES_OF_NUMBERS)
def test_eager_code_can_use_the_numbers_that_a_trace_has_made_symbolic(bystander, use):
    settings, x = SimpleNamespace(scale=0.1, count=2), torch.randn(6)
    compiled = fusee.compile(lambda x: meanwhile(x) * settings.scale + settings.count, strict=True)
    compiled(x)
    settings.scale, settings.count = 0.25, 3
    bystander.plan(lambda: use(x, settings.scale, settings.count))
    compiled(x)
    assert_same(bystander.results, [use(x, 0.25, 3)])

    settings.scale, settings.count = 0.05, 7
    assert_same(compiled(x), x * 0.05 + 7)
    assert compiled.stats.traces == 2


def test_a_trace_that_finds_the_symbols_of_another_leaves_them_alone(bystander):
    settings, x = SimpleNamespace(scale=1.0), torch.randn(3)
    first = fusee.compile(lambda x: meanwhile(x) * settings.scale, strict=True)
    second = fusee.compile(lambda x: x + settings.scale, strict=True)
    first(x)
    bystander.plan(lambda: second(x))
    for settings.scale in (2.0, 3.0, 4.0):
        assert_same(first(x), x * settings.scale)
    assert_same([*bystander.results, second(x), second(x)], [x + 2, x + 4, x + 4])
    assert (first.stats.traces, second.stats.programs) == (2, 1)


@pytest.mark.parametrize("needs_gradient", [False, True])
@pytest.mark.parametrize("name", ["requests", "scale"])
def test_another_threads_write_is_not_taken_for_the_functions(bystander, name, needs_gradient):
    server, x = SimpleNamespace(scale=1.0, requests=0.0), torch.randn(3, requires_grad=needs_gradient)
    compiled = fusee.compile(lambda x: meanwhile(x) * server.scale, strict=True)
    bystander.plan(lambda: setattr(server, name, 2.0))
    compiled(x)
    assert getattr(server, name) == 2
    for value in (1.0, 1.0, 1.0):
        setattr(server, name, value)
        assert_same((compiled(x), getattr(server, name)), (x * 1, value))
    assert compiled.stats.compiled_calls == 2


def test_state_that_is_written_during_every_trace_is_named(bystander):
    server, x = SimpleNamespace(scale=1.0, requests=0), torch.randn(3)
    compiled = fusee.compile(lambda x: meanwhile(x) * server.scale, strict=True)

    def serve():
        for count in range(1, 40):
            bystander.plan(lambda count=count: setattr(server, "requests", count))
            compiled(x)

    with pytest.raises(fusee.Error, match="SimpleNamespace that other threads may have changed whenever it was traced"):
        serve()


def test_another_calls_write_is_not_added_to_the_traces(bystander):
    counter, x = SimpleNamespace(calls=0), torch.randn(3)

    @fusee.compile(strict=True)
    def count(x):
        counter.calls += 1
        return meanwhile(x)

    count(x), count(x), count(x)
    bystander.plan(lambda: count(x))
    for _ in range(4):
        count(x.double())
    assert counter.calls == 8


def test_another_threads_gradients_are_not_taken_for_the_functions(bystander):
    model, x = nn.Linear(4, 4), torch.randn(3, 4)
    compiled = fusee.compile(lambda x: meanwhile(model(x)), strict=True)
    bystander.plan(lambda: model(x).sum().backward())
    compiled(x)
    model.zero_grad()
    assert_same(compiled(x), model(x))
    assert (model.weight.grad, compiled.stats.traces) == (None, 1)


def test_another_threads_random_numbers_are_no_reason_to_run_eagerly(bystander):
    compiled = fusee.compile(source := lambda x: meanwhile(x + torch.rand(3)) * torch.rand(3), strict=True)
    bystander.plan(lambda: torch.rand(100_001))
    x = compiled(torch.ones(3))
    with torch.random.fork_rng(devices=[]):
        got = compiled(x)
    assert_same(got, source(x))
    assert compiled.stats.traces == 1


def test_a_seed_set_by_another_thread_is_no_reason_to_run_eagerly(bystander):
    compiled, x = fusee.compile(lambda x: meanwhile(x) * 2, strict=True), torch.ones(3)
    bystander.plan(lambda: torch.manual_seed(1))
    assert_same([compiled(x) for _ in range(3)], [x * 2] * 3)
    assert (compiled.stats.programs, compiled.stats.eager_calls) == (1, 0)


def test_a_trace_may_wait_for_a_thread_that_calls_the_same_function(bystander):
    compiled, x = fusee.compile(lambda x: meanwhile(x) + 1, strict=True), torch.randn(3)
    bystander.plan(lambda: compiled(x))
    assert_same([compiled(x), compiled(x), *bystander.results], [x + 1] * 3)
    assert (compiled.stats.traces, compiled.stats.eager_calls) == (1, 1)


def test_threads_train_their_own_models_with_one_function():
    def step(model, optimiser, x):
        optimiser.zero_grad()
        model(x).sin().sum().backward()
        optimiser.step()

    compiled = fusee.compile(step, strict=True)

    def work(_):
        model, x = network(), torch.randn(3, 4)
        twin = copy.deepcopy(model)
        for fn, each in ((compiled, model), (step, twin)):
            optimiser = torch.optim.SGD(each.parameters(), lr=0.01)
            for _ in range(5):
                fn(each, optimiser, x)
        assert_same(model.state_dict(), twin.state_dict())

    run_at_once(work)
    assert compiled.stats.compiled_calls > 10
