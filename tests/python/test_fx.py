"""Graph.to_fx(): a torch.fx module that gives eager's results and makes its writes."""

import collections
import dataclasses
import weakref
from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn, randn
from torch.utils import _pytree as pytree

import fusee
from helpers import assert_same

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(slots=True)
class Batch:
    tokens: Tensor
    split: str


@torch.library.custom_op("fusee_test_fx::accumulate", mutates_args=("total",))
def accumulate(total: Tensor, parts: list[Tensor]) -> list[Tensor]:
    total += sum(parts)
    return [total * part for part in parts]


def assert_exports(fn: Callable[..., Any], make_args: Callable[[], tuple[Any, ...]]) -> fx.GraphModule:
    module = fusee.trace(fn, *make_args()).to_fx()
    assert isinstance(module, fx.GraphModule)
    module.graph.lint()
    for seed in (1, 2):
        outcomes = []
        for f in (module, fn):
            torch.manual_seed(seed)
            args = make_args()
            result = f(*args)
            tensors = [leaf for leaf in pytree.tree_leaves((args, result)) if isinstance(leaf, Tensor)]
            aliases = [[torch._C._is_alias_of(a, b) for b in tensors] for a in tensors]
            outcomes.append(
                (result, args, [tensor._base for tensor in args[:1] if isinstance(tensor, Tensor)], aliases)
            )
        assert_same(*outcomes)
    return module


def test_the_nodes_are_aten_operators() -> None:
    module = assert_exports(lambda x, y: (x + y).tanh(), lambda: (randn(3), randn(3)))
    assert len(module.graph.find_nodes(op="placeholder")) == 2
    targets = [str(node.target) for node in module.graph.nodes if node.op == "call_function"]
    assert targets == [*["aten._assert_tensor_metadata.default", "aten.detach.default"] * 2, *targets[-2:]]
    assert targets[-2:] == ["aten.add.Tensor", "aten.tanh.default"]


PROGRAMS: dict[str, Callable[[Tensor], Any]] = {
    "views": lambda x: (x[1:, ::2].t() * 2, x[2], x, x.sum(0).expand(2, 6)),
    "views of a result": lambda x: ((y := x.exp())[1:], y, y.t(), y),
    "writes to parts": lambda x: (x[1].add_(x[0]), x[:, 2].zero_(), x * 2),
    "a write that casts": lambda x: x.gt_(0).sum(),
    "out": lambda x: torch.add(x.t(), 1, out=torch.empty(6, 4, dtype=torch.float64))[1],
    "a resized out": lambda x: torch.sort(x, out=(torch.empty(0), torch.empty(0, dtype=torch.int64)))[1],
    "other dtypes": lambda x: (x.view(torch.int16)[1, 1::2].bitwise_xor_(1), x.view(torch.int32)[2] + 1),
    "complex": lambda x: (y := torch.fft.fft(x)).imag[1:].mul_(2).sum() + y,
    "a change of geometry": lambda x: x.t_().mul_(2),
    "literals": lambda x: (torch.tensor([1.0, 2.0]).add_(x[0, :2]), torch.tensor(3)),
    "factories": lambda x: torch.arange(6) + x.new_ones(6, dtype=torch.float64) + torch.full((1,), float("inf")),
    "a local that grows": lambda x: x[0].clone().resize_(9)[:6],
    "random numbers": lambda x: (x[:, ::2].normal_(), torch.rand(3), F.dropout(x)),
    "lists": lambda x: torch.cat(torch._foreach_mul(x.split(2), 3.0)) + x[:, torch.tensor([0])],
    "several results": lambda x: F.layer_norm(x, (6,)) + x.max(0).values,
    "a custom operator": lambda x: accumulate(x[0], [x[1], x[2]]),
    "a size that depends on the data": lambda x: (x < 99).nonzero(),
    "containers": lambda x: {"pair": Pair(x + 1, [None, 2.5, "text"]), "shape": (*x.shape, x.dtype)},
    "nothing": lambda x: None,
}


@pytest.mark.parametrize("layout", ["contiguous", "within another"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_programs(program: str, layout: str) -> None:
    assert_exports(PROGRAMS[program], lambda: (randn(4, 6) if layout == "contiguous" else randn(6, 10)[1:5, 2:8],))


def test_overlapping_arguments() -> None:
    assert_exports(lambda a, b: a.add_(1) * b, lambda: ((line := randn(9))[1:6], line[3:8]))


def test_an_argument_that_grows() -> None:
    assert_exports(lambda x, out: torch.neg(x, out=out), lambda: (randn(2, 3), torch.empty(0)))


def test_nested_arguments_and_keywords() -> None:
    def fn(table: dict[str, list[Tensor]], n: int, *, batch: Batch) -> Batch:
        return Batch(table["rows"].pop() * n + batch.tokens, batch.split)

    module = fusee.trace(fn, {"rows": [randn(3), randn(3)]}, 2, batch=Batch(randn(3), "test")).to_fx()
    x, y = randn(3), randn(3)
    assert_same(module({"rows": [y, x]}, 2, batch=Batch(y, "test")), {"split": "test", "tokens": x * 2 + y})


def test_a_model_shares_its_weights_and_buffers() -> None:
    model, twin = (nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(12, 2)) for _ in "ab")
    with torch.no_grad():
        module = fusee.trace(model, randn(5, 2, 4, 4)).to_fx()
        model[0].weight.mul_(2)
        twin.load_state_dict(model.state_dict())
        x = randn(5, 2, 4, 4)
        want = twin(x)
    assert_same((module(x), model.state_dict()), (want, twin.state_dict()))
    assert {*module.parameters()} == {*model.parameters()}


def test_a_gradient_is_read_on_each_call() -> None:
    weight = nn.Parameter(torch.zeros(3))
    weight.grad = randn(3)
    with torch.no_grad():
        module = fusee.trace(lambda: weight.copy_(weight.grad)).to_fx()
    weight.grad = randn(3)
    module()
    assert_same(weight.detach(), weight.grad)


def test_a_call_that_does_not_fit_is_an_error() -> None:
    module = fusee.trace(lambda x: x[x > 1] if x.sum() > 0 else x, torch.arange(4.0).view(2, 2)).to_fx()
    for other_path in (-torch.ones(2, 2), torch.ones(2, 2)):
        with pytest.raises(RuntimeError, match=r"test_fx.py:\d+, the data leads down a path that was not traced"):
            module(other_path)
    with pytest.raises(RuntimeError, match="strides"):
        module(torch.ones(2, 2).t())


def test_what_a_module_cannot_do_is_an_error() -> None:
    state: dict[str, Tensor] = {}
    with pytest.raises(fusee.Error, match="stores a tensor in Python state"):
        fusee.trace(lambda x: state.update(last=x + 1), randn(3)).to_fx()
    with pytest.raises(fusee.Error, match=r"sets \.grad or \.requires_grad of a tensor that outlives it"):
        fusee.trace(lambda x: x.sum().backward(), randn(3, requires_grad=True)).to_fx()
    with pytest.raises(fusee.Error, match="takes or returns a tensor subclass"):
        fusee.trace(torch.sin, randn(3).as_subclass(type("Tagged", (Tensor,), {}))).to_fx()
    with pytest.raises(fusee.Error, match=r"cannot be run: .* memory directly"):
        fusee.trace(lambda x: x * x.tolist()[0], randn(3)).to_fx()


def test_a_graph_does_not_keep_its_arguments_alive() -> None:
    x = randn(3)
    graph, reference = fusee.trace(lambda x: (x, x + 1), x), weakref.ref(x)
    del x
    assert reference() is None
    assert graph.ops == ["aten::add.Tensor"]
