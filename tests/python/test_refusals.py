"""The text of each reason that the tracer gives for not compiling a function. Each row is the least that causes it."""

import re

import pytest
import torch
from torch import randn
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import fusee


def assert_refused(fn, make_argument, reason):
    compiled = fusee.compile(fn, strict=True)
    with pytest.raises(fusee.Error, match=re.escape(reason)):
        [compiled(make_argument()) for _ in range(2)]


def leaf():
    return randn(3, requires_grad=True)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize(
    ("make_tensor", "kind"),
    [
        (lambda: randn(3, dtype=torch.cfloat).conj(), "a lazily conjugated or negated tensor"),
        (lambda: randn(3).to_mkldnn(), "an mkldnn tensor"),
        (lambda: torch.nested.nested_tensor([randn(2), randn(3)]), "a nested tensor"),
    ],
)
def test_kinds_of_tensor(make_tensor, kind):
    assert_refused(
        torch.clone, make_tensor, f"it uses {kind}, which fusee cannot compile. Keep it out of the function."
    )


def test_forward_mode_differentiation():
    with forward_ad.dual_level():
        reason = "it uses forward-mode differentiation, which fusee cannot compile."
        assert_refused(torch.sin, lambda: forward_ad.make_dual(randn(3), randn(3)), reason)


def test_a_dispatch_mode():
    class PassThrough(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            return func(*args, **(kwargs or {}))

    with PassThrough():
        assert_refused(
            torch.sin, lambda: randn(3), "it is called under a dispatch mode, which must see every operator."
        )


def assign_data(x):
    y = x + 1
    y.data = x * 2
    return y


@pytest.mark.parametrize(
    ("fn", "make_argument", "reason"),
    [
        (assign_data, lambda: randn(3), "assigns the .data of a traced tensor. Write to it with copy_() instead."),
        (
            lambda x: torch.as_strided_copy(x[1:], (2,), (1,)),
            lambda: randn(3),
            "calls aten::as_strided_copy on a part of a storage. Clone that tensor first.",
        ),
        (
            lambda x: x[1:5].view(torch.float64) + 1,
            lambda: randn(8)[1:],
            "views a tensor as larger elements, out of step with its first one.",
        ),
        (
            lambda x: x.add_(x.t()[0]),
            lambda: randn(3, 3),
            "lets aten::add_.Tensor write to memory that overlaps another of its tensors",
        ),
        (
            lambda x: torch.linalg.lstsq(x, x).solution.as_strided((2, 4), (4, 1)),
            lambda: randn(4, 2),
            "looks at the memory around the result of an operator. Clone that result first.",
        ),
    ],
)
def test_uses_of_memory(fn, make_argument, reason):
    assert_refused(fn, make_argument, reason)


class Pair(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.set_materialize_grads(False)
        return x.clone(), x.clone()

    @staticmethod
    def backward(ctx, *gradients):
        return sum(gradient for gradient in gradients if gradient is not None)


class Branching(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient if gradient.sum() > 0 else -gradient


def return_own_leaf(x):
    own = x.detach().clone().requires_grad_()
    own.square().sum().backward()
    return own


def return_view_without_gradients(x):
    y = x * 2
    with torch.no_grad():
        return y[1:]


def return_views_of_two_histories(x):
    y = x * 2
    return y[1:], y.detach().requires_grad_()[:1]


@pytest.mark.filterwarnings("ignore:Using backward.. with create_graph=True")
@pytest.mark.parametrize(
    ("fn", "reason"),
    [
        (
            lambda x: x.square().sum().backward(create_graph=True),
            "leaves a .grad that has a history. Use torch.autograd.grad() with create_graph=True instead.",
        ),
        (return_own_leaf, "returns a tensor of its own making that has a .grad. Return that .grad beside it."),
        (return_view_without_gradients, "returns a view that it made without gradients. Detach that view."),
        (return_views_of_two_histories, "returns views that need gradients, of several tensors in the same memory."),
        (lambda x: [y.sin() for y in Pair.apply(x)], "uses PairBackward, which may get no gradient for some of its"),
        (lambda x: Branching.apply(x), "has a backward pass whose path depends on the data, at aten::"),
    ],
)
def test_uses_of_autograd(fn, reason):
    assert_refused(fn, leaf, reason)


def test_a_custom_operator_without_a_derivative():
    with torch.library._scoped_library("refusals", "DEF") as library:
        library.define("double(Tensor x) -> Tensor")
        library.impl("double", lambda x: x * 2, "CPU")
        reason = "needs a gradient through refusals::double, which has no derivative of its own. Give it one with"
        assert_refused(lambda x: torch.ops.refusals.double(x), leaf, reason)


@pytest.mark.parametrize(
    ("fn", "flaw"),
    [
        (lambda x: Branching.apply(x), "uses a custom autograd Function, or a module's backward hook."),
        (lambda x: x.data * x, "uses a tensor's .data."),
        (lambda x: (x.detach() * 2).requires_grad_() * x, "sets a tensor's requires_grad."),
        (lambda x: torch.autograd.grad(x.square().sum(), x)[0] * x, "runs a backward pass."),
        (lambda x: checkpoint(torch.sin, x, use_reentrant=False), "runs under checkpointing, hooks on saved tensors"),
    ],
)
def test_a_graph_whose_operators_do_not_give_the_gradient(fn, flaw):
    graph = fusee.trace(fn, leaf())
    with pytest.raises(fusee.Error, match=re.escape(f"its operators alone would not give the same one, as it {flaw}")):
        graph(leaf())


def test_a_trace_inside_a_trace():
    with pytest.raises(fusee.Error, match=re.escape("fusee: sin() cannot be traced inside another trace.")):
        fusee.compile(lambda x: fusee.trace(torch.sin, x))(randn(3))
