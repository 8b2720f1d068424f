"""What fusee.explain and torch.profiler say of programs and their kernels."""

import gc
import re
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn, ones, randn

import fusee
from explanations import line_of, programs
from helpers import assert_same


def called(function, *args, times=2, **options):
    compiled = fusee.compile(function, **options)
    for _ in range(times):
        compiled(*args)
    return compiled


def activate(x, y):
    z = x * y + 1
    return z.tanh()


def test_the_kernels_of_a_wide_stack_list_only_their_own_parts():
    (program,) = programs(called(lambda xs: torch.stack([x.sin() for x in xs]), [ones(8) for _ in range(300)]))
    names = [operator.name for step in program.steps for operator in step.operators]
    assert len(program.steps) > 1
    assert names.count("aten::sin") == 300


def test_a_kernel_has_its_name_operators_lines_time_and_share():
    text = str(fusee.explain(called(activate, ones(8, 4), ones(4))))
    lines = f"{line_of(activate, 'z =')}-{line_of(activate, 'return').split(':')[1]}"
    assert re.search(r"[\d.]+ [um]s +1 +\d+% of (memory|FMA)  fusee::mul_add_tanh -> f32\[8, 4\]\n", text)
    assert f"aten::mul.Tensor, aten::add.Tensor, aten::tanh at {lines}\n" in text
    assert re.search(r"Limits on \d+ threads?: \d+ GFLOP/s of float32 FMA, and \d+ GB/s of memory", text)


@pytest.mark.parametrize(
    ("function", "args", "elements", "flops"),
    [
        (torch.add, [ones(10, 100), ones(100)], 2100, 1000),
        (lambda x: x.mul_(2), [ones(1000)], 2000, 1000),
        (lambda x: x[:10] * 2, [ones(1000, 8)], 160, 80),
        (torch.mm, [ones(20, 30), ones(30, 40)], 600 + 1200 + 800, 2 * 20 * 30 * 40),
        (F.embedding, [torch.arange(16), ones(5000, 64)], 2 * 16 + 2 * 16 * 64, 0),
        (F.scaled_dot_product_attention, [ones(1, 2, 32, 16) + i for i in range(3)], 4096, 4 * 2 * 32 * 32 * 16),
    ],
)
def test_the_roofline_counts_what_a_kernel_touches(function, args, elements, flops):
    (program,) = programs(called(function, *args))
    assert sum(kernel.flops for kernel in program.kernels) == flops
    assert max(kernel.bytes for kernel in program.kernels) == pytest.approx(4 * elements, rel=0.05)


@torch.library.custom_op("explain_test::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


@pytest.mark.parametrize(
    ("function", "x", "name", "reason"),
    [
        (torch.linalg.det, torch.eye(2), "aten::_linalg_det", "fusee has no formula for it"),
        (torch.rand_like, ones(2), "aten::rand_like", "it draws random numbers, which must be eager's own"),
        (torch.nonzero, ones(2), "aten::nonzero", "the size of its result depends on the data"),
        (twice, ones(2), "explain_test::twice", "it is an operator from outside ATen"),
        (torch.exp, ones(2, dtype=torch.cfloat), "aten::exp", "kernels cannot hold complex64"),
        (lambda x: 2**x, ones(2).long(), "aten::pow.Scalar", "its formula leaves this case to ATen (i64[2])"),
    ],
)
def test_an_operator_in_aten_has_its_reason(function, x, name, reason):
    def run(x):
        return function(x)

    text = str(fusee.explain(called(run, x)))
    assert re.search(rf"In ATen: {name} at test_explain_kernels.py:\d+: {re.escape(reason)}\.", text), text


def test_another_device_is_a_reason():
    text = str(fusee.explain(called(torch.exp, ones(2, device="meta"))))
    assert "it has a tensor on meta, and kernels run only on the CPU" in text


def test_a_product_in_the_blas_says_so(monkeypatch):
    monkeypatch.setenv("FUSEE_TARGET", "x86-64-v2")
    text = str(fusee.explain(called(lambda x: x @ x, ones(512, 512), times=1)))
    assert "a matrix product this large is faster in ATen's BLAS" in text


def test_identical_kernels_are_one_entry_and_the_slowest_comes_first():
    def run(x, weight):
        for _ in range(300):
            x = (x @ weight).relu()
        return x.sum()

    compiled = called(run, ones(16, 16), torch.eye(16))
    (program,) = programs(compiled)
    assert sum(kernel.runs for kernel in program.kernels) == compiled.stats.kernels == 301
    assert len(program.kernels) <= 3
    seconds = [kernel.seconds for kernel in program.kernels]
    assert seconds == sorted(seconds, reverse=True)


def test_backward_programs_are_explained():
    compiled, x = fusee.compile(lambda x: x.sin().sum()), ones(4, requires_grad=True)
    for _ in range(2):
        compiled(x).backward()
    forward, backward = programs(compiled)
    assert backward.heading.startswith("Program 1 of backward pass 1: 1 kernel in ")
    assert [kernel.name for kernel in forward.kernels + backward.kernels] == ["fusee::sin_sum", "fusee::cos_mul"]
    torch.autograd.grad(compiled(x), x, create_graph=True)
    assert "create_graph=True ran these again in ATen: aten::sin, aten::sum." in str(fusee.explain(compiled))


@torch.no_grad()
def test_a_frozen_model_is_explained_as_it_was_compiled():
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU()).eval()
    compiled, x = fusee.compile(model, freeze=True), randn(1, 3, 8, 8)
    compiled(x)
    assert "It has no program yet." in str(fusee.explain(compiled))
    compiled(x)
    assert len(programs(compiled)[0].steps) == compiled.stats.kernels
    model[0].weight.add_(1)
    assert_same(compiled(x), model(x))
    assert "It was compiled because a frozen tensor has changed." in str(fusee.explain(compiled))


def test_explaining_touches_nothing_and_keeps_nothing():
    def step(cache, index, divisor):
        cache[index] += torch.rand(2)
        return index // divisor

    cache = torch.zeros(5)
    compiled = called(step, cache, torch.tensor([1, 3]), torch.tensor([2, 2]))
    before = cache.clone(), cache._version, torch.get_rng_state(), repr(compiled.stats)
    explanation = fusee.explain(compiled)
    page = explanation._repr_html_()
    assert_same((cache, cache._version, torch.get_rng_state(), repr(compiled.stats)), before)

    gone = weakref.ref(cache), weakref.ref(compiled)
    del cache, compiled
    gc.collect()
    assert [reference() for reference in gone] == [None, None]
    assert explanation._repr_html_() == page


@torch.no_grad()
def test_a_jagged_attention_is_not_run_on_made_up_offsets():
    x = torch.nested.nested_tensor([randn(3, 2, 8), randn(5, 2, 8)], layout=torch.jagged).transpose(1, 2)
    assert "not timed" in str(fusee.explain(called(lambda x: F.scaled_dot_product_attention(x, x, x), x)))


def test_methods_and_modules_are_explained_before_and_after_a_call():
    class Model(nn.Module):
        @fusee.compile
        def forward(self, x):
            return -x

    model = Model()
    assert str(fusee.explain(model.forward)) == "forward(): not called yet"
    model(ones(2))
    for each in (model, model.forward, Model.forward):
        assert "fusee::neg" in str(fusee.explain(each))
    for other, name in [(activate, "function"), (nn.ReLU(), "ReLU"), (3, "int")]:
        with pytest.raises(TypeError, match=rf"fusee.explain takes what fusee.compile or torch.compile.* not {name}\."):
            fusee.explain(other)


def test_the_graphs_of_torch_compile_are_explained():
    def broken(x):
        x = x.sin()
        torch._dynamo.graph_break()
        return x.cos()

    torch.compiler.reset()
    function, module = (torch.compile(each, backend="fusee") for each in (broken, nn.Tanh()))
    with pytest.raises(fusee.Error, match=r"torch\.compile has given fusee no graph of this function"):
        fusee.explain(function)
    module(function(ones(2)))
    assert re.findall(r"fusee::\w+", str(fusee.explain(function))) == ["fusee::sin", "fusee::cos"]
    assert re.findall(r"fusee::\w+", str(fusee.explain(module))) == ["fusee::tanh"]


def profiled_kernels(run, **options):
    """Each with the event that it is under."""
    with torch.profiler.profile(**options) as profile:
        run()
    return [(event.cpu_parent.name, event.name) for event in profile.events() if event.name.startswith("fusee::")]


def test_the_profiler_names_kernels_in_both_passes():
    compiled, x, y = fusee.compile(activate), ones(4, requires_grad=True), ones(4)
    compiled(x, y)
    assert profiled_kernels(lambda: compiled(x, y).backward(y)) == [
        ("fusee: activate()", "fusee::mul_add_tanh"),
        ("fusee: the backward pass of activate()", "fusee::tanh_backward_mul"),
    ]


def test_a_profiler_causes_no_trace_and_spoils_none():
    model = nn.Linear(4, 4)
    optimiser = torch.optim.Adam(model.parameters())

    @fusee.compile(strict=True)
    def step(x):
        optimiser.zero_grad()
        with torch.profiler.record_function("loss"):
            model(x).square().sum().backward()
        optimiser.step()

    everything = {"with_stack": True, "record_shapes": True, "profile_memory": True}
    assert profiled_kernels(lambda: [step(ones(4)) for _ in range(4)], **everything)
    traces = step.stats.traces
    step(ones(4))
    assert profiled_kernels(lambda: step(ones(4)), **everything)
    assert (step.stats.traces, step.stats.eager_calls) == (traces, 0)
