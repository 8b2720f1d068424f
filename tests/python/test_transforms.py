"""The transforms of torch.func inside a function: the plain operators beneath them are compiled."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.func import functional_call, grad, hessian, jacfwd, jacrev, jvp, vjp, vmap

import fusee
from helpers import assert_compiles, assert_same, assert_traces

# Forward mode loads some derivatives through TorchScript.
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")

TRANSFORMS = {
    "grad": lambda x, w: grad(lambda x: (x.sin() * w).sum())(x),
    "vmap": lambda x, w: vmap(lambda row: row.dot(w).cos() * row)(x),
    "vmap over columns": lambda x, w: vmap(lambda column, k: column.softmax(0) * k, in_dims=(1, 0))(x, w),
    "vjp": lambda x, w: vjp(lambda x: x.tanh() @ w, x)[1](x[:, 0]),
    "jacrev": lambda x, w: jacrev(lambda w: (x * w).tanh().sum(1))(w),
    "second derivative": lambda x, w: vmap(grad(grad(lambda t: t.abs() ** 3)))(w),
    "jvp": lambda x, w: jvp(lambda x: x.sin() * w + 1, (x,), (x * 2,)),
    "jacfwd": lambda x, w: jacfwd(lambda x: x.tanh().sum(0) * w)(x),
    "hessian": lambda x, w: vmap(hessian(lambda row: (row.sin() * w).sum().exp()))(x),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_leaves_nothing_to_aten(name):
    x, w = torch.randn(4, 5), torch.randn(5)
    TRANSFORMS[name](x, w)  # The first use imports modules, which a trace would count as a change of state.
    assert_compiles(TRANSFORMS[name], x, w)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_is_right_for_any_sizes(name):
    compiled = fusee.compile(TRANSFORMS[name], dynamic=True, strict=True)
    for rows, columns in [(4, 5), (6, 3), (1, 3)]:
        x, w = torch.randn(rows, columns), torch.randn(columns)
        torch.testing.assert_close(compiled(x, w), TRANSFORMS[name](x, w))


@pytest.mark.parametrize("name", ["grad", "vmap"])
def test_a_batch_size_stays_symbolic(name):
    w = torch.randn(5)
    TRANSFORMS[name](torch.randn(4, 5), w)
    assert_traces(TRANSFORMS[name], [(torch.randn(rows, 5), w) for rows in (4, 6, 7, 9)], traces=2)


def test_gradients_per_sample():
    model = nn.Sequential(nn.Linear(5, 7), nn.LayerNorm(7), nn.GELU(), nn.Linear(7, 3))
    parameters = {name: parameter.detach() for name, parameter in model.named_parameters()}

    def loss(parameters, row, label):
        return F.cross_entropy(functional_call(model, parameters, row[None]), label[None])

    assert_compiles(vmap(grad(loss), in_dims=(None, 0, 0)), parameters, torch.randn(6, 5), torch.randint(3, (6,)))


@pytest.mark.parametrize("randomness", ["different", "same"])
def test_draws_under_vmap_follow_the_stream(randomness):
    assert_compiles(vmap(F.dropout, randomness=randomness), torch.randn(4, 5), aten_ops=None)


def test_a_derivative_that_is_zero_stays_zero_beside_an_infinity():
    x, w = torch.tensor([1.0, torch.inf]), torch.tensor([2.0, 3.0])
    compiled = assert_compiles(lambda x, w: jvp(lambda x: x * w, (x,), (w,))[1], x, w)
    assert compiled(x, w).tolist() == [4, 9]


@pytest.mark.parametrize("transform", [vmap, lambda fn: grad(lambda x: fn(x).sum())])
def test_a_function_under_a_transform_runs_eagerly(transform):
    compiled, x = fusee.compile(torch.sin), torch.randn(3, 4)
    with pytest.warns(fusee.EagerWarning, match="is called under a transform of torch.func"):
        results = [transform(compiled)(x) for _ in range(2)]
    assert_same(results, [transform(torch.sin)(x)] * 2)
    assert compiled.stats.compiled_calls == 0
