"""What the recorder makes of a backward pass: autograd's own use of memory, draws that are repeated, and optimisers."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import fusee
from helpers import assert_compiles, assert_same


def gradient_of(fn):
    def gradient(x):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(fn(x).sum(), x)

    return gradient


def test_gradients_that_autograd_adds_in_place():
    assert_compiles(gradient_of(lambda x: x.sin() * x.cos() + x.exp()), torch.randn(7), kernels=1)


@pytest.mark.parametrize("read", [torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.data_ptr])
def test_a_hook_that_reads_memory_is_refused(read):
    def hook(gradient):
        read(gradient)
        return gradient + 1

    def fn(x):
        y = x.sin()
        y.register_hook(hook)
        return y.exp() + y

    with pytest.raises(fusee.Error, match="reads a traced tensor's memory directly"):
        fusee.compile(gradient_of(fn), strict=True)(torch.randn(3))


def noisy(x):
    return F.dropout(x.sin(), 0.3) * torch.randn_like(x).add(torch.rand(x.shape)) * x


def checkpointed(fn, reentrant=False):
    return lambda x: checkpoint(fn, x, use_reentrant=reentrant)


CHECKPOINTS = {
    "once": checkpointed(noisy),
    "between other draws": lambda x: noisy(checkpointed(noisy)(noisy(x))),
    "twice": lambda x: checkpointed(noisy)(checkpointed(noisy)(x)),
    "nested": checkpointed(lambda x: noisy(checkpointed(noisy)(x))),
    "with no draw inside": lambda x: noisy(checkpointed(torch.sin)(x)),
    "reentrant": lambda x: noisy(checkpointed(noisy, reentrant=True)(x)),
}


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_draws_the_same_numbers_again(name):
    def step(x):
        x = x.detach().requires_grad_()
        CHECKPOINTS[name](x).sum().backward()
        return x.grad, torch.rand(2)

    step(torch.randn(3, 3))  # The first use imports modules, which a trace would count as a change of state.
    assert_compiles(step, torch.randn(3, 3), aten_ops=None)


def again(first, second):
    def fn(x):
        with torch.random.fork_rng(devices=[]):
            a = first(x)
        return a, second(x)

    return fn


def test_a_function_may_draw_the_same_numbers_twice():
    assert_compiles(again(torch.rand_like, torch.rand_like), torch.randn(5), aten_ops=["aten::rand_like"])


@pytest.mark.parametrize(
    "fn",
    [
        again(torch.rand_like, torch.randn_like),
        again(torch.rand_like, lambda x: torch.rand_like(x[1:])),
        again(lambda x: x.clone().uniform_(0, 1), lambda x: x.clone().uniform_(0, 2)),
        again(torch.bernoulli, lambda x: torch.bernoulli(1 - x)),
        again(torch.rand_like, torch.sin),
    ],
)
def test_any_other_return_to_an_earlier_state_is_refused(fn):
    with pytest.raises(fusee.Error, match="makes, seeds or restores a random generator"):
        fusee.compile(fn, strict=True)(torch.rand(5))


def test_a_draw_of_no_numbers_says_nothing_of_other_sizes():
    compiled = fusee.compile(again(torch.rand_like, torch.rand_like), dynamic=True, strict=True)
    for size in (0, 3, 4):
        assert_same(*compiled(torch.empty(size)))


@pytest.mark.parametrize("optimiser", [torch.optim.SGD, torch.optim.AdamW, torch.optim.Adagrad])
def test_a_fused_optimiser(optimiser):
    def step_of(model):
        updates = optimiser(model.parameters(), lr=0.1, weight_decay=0.1, fused=True)

        def step(x):
            updates.zero_grad()
            model(x).square().mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5, foreach=True)
            updates.step()

        return step

    model = nn.Linear(4, 3)
    twin = copy.deepcopy(model)
    compiled, eager = fusee.compile(step_of(model), strict=True), step_of(twin)
    for x in torch.randn(5, 6, 4):
        compiled(x.clone())
        eager(x)
        assert_same(model.state_dict(), twin.state_dict())
    assert compiled.stats.compiled_calls >= 3
