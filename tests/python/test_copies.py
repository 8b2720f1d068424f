"""A compiled module is still the module: it can be saved, restored, hooked and copied."""

import copy
import io
import pickle

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations

import fusee
from helpers import assert_same


class Counting(nn.Module):
    """Its calls leave a tensor and a number in it."""

    def __init__(self):
        super().__init__()
        self.layer, self.norm = nn.Linear(4, 4), nn.BatchNorm1d(4)
        self.calls, self.last = 0, torch.zeros(3, 4)

    def forward(self, x):
        self.calls += 1
        self.last = self.norm(self.layer(x)).detach()
        return self.layer(x) * self.calls + self.last


class Decorated(Counting):
    @fusee.compile(strict=True)
    def forward(self, x):
        return super().forward(x)


def whole(model):
    return fusee.compile(model, strict=True)


def with_compiled_child(model):
    model.layer = fusee.compile(model.layer, strict=True)
    return model


def with_assigned_forward(model):
    model.forward = fusee.compile(model.forward, strict=True)
    return model


def with_decorated_forward(model):
    model.__class__ = Decorated
    return model


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


WAYS = {
    whole: lambda model: model.stats,
    with_compiled_child: lambda model: model.layer.stats,
    with_assigned_forward: lambda model: model.forward.stats,
    with_decorated_forward: lambda model: model.forward.stats,
}


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model)), saved_and_loaded]
)
@pytest.mark.parametrize("compiled_as", WAYS)
@torch.no_grad()
def test_a_copy_is_compiled_and_has_its_own_state(compiled_as, duplicate):
    eager, x = Counting(), torch.randn(3, 4)
    model = compiled_as(copy.deepcopy(eager))
    for _ in range(2):
        assert_same(model(x), eager(x))

    twin, eager_twin = duplicate(model), copy.deepcopy(eager)
    for each in (twin, eager_twin):
        each.layer.weight.mul_(2)
    before = WAYS[compiled_as](twin).compiled_calls
    for _ in range(3):
        assert_same(twin(x), eager_twin(x))
    assert WAYS[compiled_as](twin).compiled_calls > before
    assert_same((twin.state_dict(), twin.calls), (eager_twin.state_dict(), 5))
    assert_same((model.state_dict(), model.calls, model(x)), (eager.state_dict(), 2, eager(x)))


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("freeze", [False, True])
@torch.no_grad()
def test_loaded_weights_are_used(freeze, assign):
    parent, other, x = *(nn.Sequential(nn.Linear(4, 4), nn.Tanh()) for _ in range(2)), torch.randn(3, 4)
    parent[0] = fusee.compile(parent[0], freeze=freeze, strict=True)
    parent(x), parent(x)
    assert not any(parent.load_state_dict(other.state_dict(), assign=assign))
    assert_same([parent(x), parent(x)], [other(x)] * 2)
    assert [name for name, _ in parent.named_parameters()] == ["0.weight", "0.bias"]
    assert parent.get_parameter("0.bias") is parent[0].bias


def test_a_shallow_copy_shares_the_weights_and_not_the_attributes():
    model = fusee.compile(nn.Linear(4, 4))
    twin = copy.copy(model).eval()
    assert (twin.weight is model.weight, twin.training, model.training, twin.stats.traces) == (True, False, True, 0)


def test_a_module_that_copies_itself_stays_compiled():
    model, x = fusee.compile(parametrizations.weight_norm(nn.Linear(4, 4)), strict=True), torch.randn(3, 4)
    twin = copy.deepcopy(model)
    assert_same([twin(x), twin(x)], [model(x)] * 2)
    assert twin.stats.compiled_calls == 1


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded])
def test_a_copy_keeps_ties_and_cycles(duplicate):
    child = fusee.compile(nn.Linear(4, 4))
    child.users = [child]
    twin = duplicate(nn.Sequential(child, child))
    assert twin[0] is twin[1] is twin[0].users[0] is not child


def test_a_copy_of_a_function_keeps_its_options_and_attributes():
    compiled = fusee.compile(torch.numel, strict=True)
    compiled.label = "size"
    assert copy.copy(compiled).label == pickle.loads(pickle.dumps(compiled)).label == "size"
    with pytest.raises(fusee.Error, match="sparse"):
        copy.deepcopy(compiled)(torch.ones(2).to_sparse())


def test_hooks_come_and_go():
    model, x = nn.Linear(4, 4), torch.randn(3, 4)
    compiled, want = fusee.compile(model, strict=True), model(x)
    assert_same([compiled(x), compiled(x)], [want] * 2)
    with compiled.register_forward_hook(lambda module, inputs, output: output * 2):
        assert_same([compiled(x), compiled(x)], [want * 2] * 2)
    assert_same(compiled(x), want)
    assert compiled.stats.traces == 2


def test_the_items_of_a_container_can_be_replaced():
    compiled, x = fusee.compile(nn.Sequential(nn.ReLU(), nn.Tanh()), strict=True), torch.randn(3)
    compiled(x)
    compiled[0] = nn.Sigmoid()
    del compiled[1]
    assert_same([compiled(x), compiled(x)], [x.sigmoid()] * 2)
