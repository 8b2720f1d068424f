"""torch.compile(backend="fusee"), and the two compilers inside each other."""

import math
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn, randn
from torch.utils.checkpoint import checkpoint

import fusee
import fusee.backend
from helpers import assert_same


@pytest.fixture
def counts():
    """Gives (traces, compiled calls, eager calls) for each graph of this test."""
    torch.compiler.reset()
    earlier = list(fusee.backend._compiled.values())
    return lambda: [(s.traces, s.compiled_calls, s.eager_calls) for s in fusee.backend.stats()[len(earlier) :]]


def compile_strictly(fn, **kwargs):
    return torch.compile(fn, backend="fusee", options={"strict": True}, **kwargs)


def test_a_function_becomes_one_kernel(counts):
    def fn(x, y):
        return F.gelu(x + y)

    compiled = compile_strictly(fn)
    for _ in range(3):
        x, y = randn(4, 9), randn(9)
        assert_same(compiled(x, y), fn(x, y))
    assert counts() == [(1, 2, 0)]
    assert (fusee.backend.stats()[-1].kernels, fusee.backend.stats()[-1].aten_ops) == (1, [])


@torch.no_grad()
def test_a_module_follows_its_weights(counts):
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
    compiled, x = compile_strictly(model), randn(2, 4)
    for _ in range(3):
        assert_same(compiled(x), model(x))
        model[0].weight = nn.Parameter(randn(4, 4))
    assert counts() == [(1, 2, 0)]


def test_the_function_is_split_around_what_cannot_be_compiled(counts, capsys):
    def fn(x):
        y = x.sin()
        print("between")
        return y.cos()

    compiled, x = compile_strictly(fn), randn(3)
    assert_same([compiled(x), compiled(x)], [x.sin().cos()] * 2)
    assert capsys.readouterr().out == "between\n" * 2
    assert counts() == [(1, 1, 0)] * 2


def test_sizes_that_dynamo_makes_dynamic(counts):
    compiled = compile_strictly(lambda x: x.view(-1) * x.shape[0], dynamic=True)
    for rows in (2, 3, 2, 3):
        x = randn(rows, 5)
        assert_same(compiled(x), x.view(-1) * rows)
    assert counts() == [(1, 3, 0)]


def test_a_grad_mode_that_outlives_the_graph_is_set_on_every_call(counts):
    def fn(x):
        torch.set_grad_enabled(False)
        return x + 1

    compiled = compile_strictly(fn)
    for _ in range(3):
        with torch.enable_grad():
            compiled(randn(3))
            assert not torch.is_grad_enabled()
    assert counts() == [(1, 2, 0)]


def test_a_checkpoint_draws_as_its_body_does(counts):
    def fn(x):
        return checkpoint(lambda x: F.dropout(x).sin(), x, use_reentrant=False)

    compiled, x = compile_strictly(fn), randn(16)
    for seed in range(3):
        results = []
        for f in (compiled, fn):
            torch.manual_seed(seed)
            results.append(f(x))
        assert_same(*results)
    assert counts() == [(1, 2, 0)]


@pytest.mark.filterwarnings("ignore::fusee.EagerWarning")
def test_a_custom_function_has_a_first_derivative_and_refuses_a_second(counts):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x * x)
            return x**3

        @staticmethod
        def backward(ctx, gradient):
            return 3 * ctx.saved_tensors[0] * gradient

    compiled, x = torch.compile(lambda x: Cube.apply(x).sum(), backend="fusee"), randn(3, requires_grad=True)
    assert_same(torch.autograd.grad(compiled(x), x), (3 * x.detach() ** 2,))
    with pytest.raises(fusee.Error) as caught:
        torch.autograd.grad(compiled(x), x, create_graph=True)
    assert str(caught.value) == (
        "fusee: create_graph=True does not work through a custom autograd.Function under torch.compile. Use "
        "fusee.compile, or call that Function outside the compiled code."
    )


def test_any_mode_is_accepted_and_unknown_options_are_not(counts):
    x = randn(3)
    assert_same(torch.compile(lambda x: x + 1, backend="fusee", mode="max-autotune")(x), x + 1)
    message = "fusee has no option 'fast'. Its options are dynamic, freeze, strict, verify."
    with pytest.raises(Exception, match=message):
        torch.compile(lambda x: x + 2, backend="fusee", options={"fast": True})(x)


def test_a_warning_names_the_users_function(counts):
    def scale(x):
        return (x * 2).conj()

    x = randn(3, dtype=torch.complex64)
    with pytest.warns(fusee.EagerWarning, match=r"fusee: scale\(\) runs eagerly") as caught:
        result = torch.compile(scale, backend="fusee")(x)
    assert caught[0].filename == __file__
    assert_same(result, scale(x))


def test_torch_compile_inside_a_trace_is_plain_python(counts):
    inner = torch.compile(lambda x: x.sin(), backend="fusee")
    compiled, x = fusee.compile(lambda x: inner(x) + 1, strict=True), randn(3)
    assert_same([compiled(x), compiled(x)], [x.sin() + 1] * 2)
    assert (compiled.stats.traces, compiled.stats.kernels, counts()) == (1, 1, [])
    inner(x)
    assert counts() == [(1, 0, 0)]


def test_dynamo_stays_out_of_a_compiled_function(counts):
    inner = fusee.compile(lambda x: x.sin().cos(), strict=True)
    compiled, x = compile_strictly(lambda x: inner(x * 2) + 1), randn(3)
    assert_same([compiled(x), compiled(x)], [(x * 2).sin().cos() + 1] * 2)
    assert (inner.stats.traces, inner.stats.compiled_calls) == (1, 1)
    assert counts() == [(1, 1, 0)] * 2


@pytest.mark.filterwarnings("ignore:Dynamo does not know how to trace")
@torch.no_grad()
def test_dynamo_accepts_a_model_with_a_compiled_child(counts):
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh()), randn(2, 4)
    want = model(x)
    model[0] = fusee.compile(model[0], strict=True)
    compiled = compile_strictly(model)
    assert_same([compiled(x), compiled(x)], [want, want])


def test_fusee_does_not_import_dynamo_and_the_entry_point_needs_no_import():
    native = "import fusee; fusee.compile(torch.sin)(torch.ones(1)); assert 'torch._dynamo' not in sys.modules"
    by_name = "torch.compile(lambda x: x + 1, backend='fusee')(torch.ones(1)); assert 'fusee.backend' in sys.modules"
    for line in (native, by_name):
        subprocess.run([sys.executable, "-c", f"import sys, torch; {line}"], check=True)


def test_dynamos_symbols_cost_no_trace_of_ours(counts):
    def fn(x, rate, step):
        n = x.shape[0]
        torch._check(n >= 2)
        scaled = x * rate / math.sqrt(1 - 0.9**step)
        return scaled[:step].sum(0), x.view(n * 2, 2) + sum([n, n, step]), n / 4, n > 5, max(n, 5)

    compiled = compile_strictly(fn)
    for step in range(2, 7):
        args = randn(step + 2, 4), 0.1 * step, step
        assert_same(compiled(*args), fn(*args))
    assert counts() == [(1, 0, 0), (1, 3, 0)]


def test_sizes_that_dynamo_takes_for_symbolic_are_so_at_once(counts):
    compiled = compile_strictly(lambda x: x.softmax(1) * x.shape[1], dynamic=True)
    for shape in ((2, 3), (4, 9), (7, 5)):
        x = randn(shape)
        assert_same(compiled(x), x.softmax(1) * shape[1])
    assert counts() == [(1, 2, 0)]
