"""fusee.trace: reading and running the graph of one call."""

import pytest
import torch
from torch import nn, randn

import fusee
from helpers import assert_same


def test_a_graph_lists_and_prints_its_operators():
    graph = fusee.trace(lambda x, y: (x + y).tanh(), randn(3), randn(3))
    assert graph.ops == ["aten::add.Tensor", "aten::tanh"]
    assert "aten::tanh" in str(graph)
    assert repr(graph) == "<fusee.Graph of 2 operators>"


def test_a_graph_runs_on_other_values_with_trees_and_keywords():
    def fn(batch, *, fn):
        return {"y": [batch["x"] * fn]}

    graph = fusee.trace(fn, {"x": randn(3)}, fn=randn(3))
    x, gain = randn(3), randn(3)
    assert_same(graph({"x": x}, fn=gain), {"y": [x * gain]})


def test_a_graph_reads_the_present_weights():
    model, x = nn.Linear(4, 2).requires_grad_(False), randn(3, 4)
    graph = fusee.trace(model, x)
    model.weight = nn.Parameter(randn(2, 4), requires_grad=False)
    assert_same(graph(x), model(x))


def test_a_graph_whose_results_need_gradients_runs_and_exports():
    model, x = nn.Sequential(nn.Linear(4, 2), nn.Tanh()), randn(3, 4)
    graph = fusee.trace(model, randn(3, 4))
    got, want = graph(x), model(x)
    assert_same(got, want)
    assert_same(*(torch.autograd.grad(y.sum(), model[0].weight) for y in (got, want)))
    assert_same(graph.to_fx()(x), want.detach())


def test_tracing_makes_the_writes_once_and_the_graph_repeats_them():
    x = torch.zeros(3)
    graph = fusee.trace(lambda x: x.add_(1), x)
    assert graph.ops == ["aten::add.Tensor"]
    assert graph(x) is x
    assert_same(x, torch.full((3,), 2.0))


def test_a_compiled_function_is_traced_through():
    assert fusee.trace(fusee.compile(torch.sin), randn(3)).ops == ["aten::sin"]


@pytest.mark.parametrize("args", [(randn(4), 2), (randn(3), 3), (randn(3),)], ids=["size", "constant", "count"])
def test_a_graph_rejects_a_call_that_it_does_not_fit(args):
    graph = fusee.trace(lambda x, n: x * n, randn(3), 2)
    with pytest.raises(fusee.Error, match="<lambda>"):
        graph(*args)
