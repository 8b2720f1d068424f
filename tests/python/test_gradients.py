"""A compiled function whose results need gradients is a citizen of autograd like any other."""

import contextlib
import copy
import functools
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn
from torch.autograd import grad
from torch.utils.checkpoint import checkpoint

import fusee
from gradients import Function, assert_differentiates, assert_runs_eagerly, leaves, observe, warmed
from helpers import assert_same


def with_modes(x: Tensor, w: Tensor) -> Tensor:
    with torch.no_grad():
        scale = x.exp()
        with torch.enable_grad():
            shift = w.cos()
    return x * scale + shift


def in_place(x: Tensor, w: Tensor) -> Tensor:
    y = x + 1
    return y.mul_(w).t_().relu_().clone().pow_(2)


def through_views(x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
    y = torch.zeros(4, 4)
    row = y[0]
    y[:, 1] = x[2] * w[3]
    y[3] = 2.0
    y[1:].mul_(w[1:])
    return row, y


def fills_a_literal(x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
    literal = torch.tensor([1.0, 2.0, 3.0, 4.0])
    return literal.add_(w[0]) * x, torch.tensor([5])


def attends(x: Tensor, w: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(x[None], w[None], w[None], is_causal=True, dropout_p=0.25)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x, w: torch.tanh(x @ w).sum(),
        lambda x, w: F.layer_norm(F.gelu(F.linear(x, w, w[0])), (4,)).softmax(-1) / 3,
        lambda x, w: F.cross_entropy(x * w, torch.arange(4), label_smoothing=0.1),
        lambda x, w: torch.cat([*x.chunk(2), w]).max(0),
        lambda x, w: x[:, torch.tensor([0, 0, 3])] * w[1, :3],
        lambda x, w: torch.where(x > 0, w, 0.0) + torch.zeros_like(x) + x.new_ones(4),
        lambda x, w: x * (x * w).detach() + w.detach(),
        lambda x, w: ((y := x.sigmoid()).detach(), y[:2], y, y, x, w.t()),
        lambda x, w: (torch.rand(3), F.dropout(x, 0.5) * torch.randn_like(w))[1],
        lambda x, w: torch._foreach_mul([x, w], [w, w]),
        lambda x, w: ((h := (x @ w).tanh()), (y := h * x).exp(), y, (y @ h).sum()),
        lambda x, w: ((y := x * w)[0], y[0] * 2, y.unbind()),
        lambda x, w: (x + w).expand(2, 4, 4),
        with_modes,
        in_place,
        through_views,
        fills_a_literal,
        attends,
    ],
)
def test_gradients_are_eagers_to_the_second_order(fn: Function) -> None:
    assert_differentiates(fn)


def test_both_passes_are_fused_and_what_is_cheap_is_not_saved() -> None:
    compiled = assert_differentiates(lambda x, w: (x * w).sin().exp().cos(), twice=False)
    assert compiled.stats.aten_ops == []
    x, w = leaves()
    with torch.profiler.profile(profile_memory=True) as profile:
        result = compiled(x, w)
    assert sum(event.self_cpu_memory_usage for event in profile.events()) == result.nbytes


@pytest.mark.parametrize(
    "fn",
    [
        lambda x, w, s: F.layer_norm(x @ w * s, (4,)).softmax(-1).mean(0),
        lambda x, w, s: (x.exp().reshape(-1).view(-1, 2)[1:] / s + w.sum(), x.t()),
        lambda x, w, s: torch.add(x.cumsum(0), x.mean(), alpha=s).clamp(max=s) @ w / x.shape[0],
        lambda x, w, s: x[x[:, 0].detach().argsort().argsort() > 0] @ w * w.sum().item(),
    ],
)
@pytest.mark.parametrize("is_leaf", [True, False])
def test_sizes_and_floats_stay_symbolic(fn: Function, is_leaf: bool) -> None:
    def args(call: int) -> tuple[Any, ...]:
        x = randn(5 + call, 4, dtype=torch.float64, requires_grad=True)
        return x if is_leaf else x * 2, randn(4, 4, dtype=torch.float64, requires_grad=True), 0.3 + call

    assert_differentiates(fn, args, calls=4, traces=2)


def test_a_number_that_a_derivative_cannot_take_is_pinned() -> None:
    assert_differentiates(lambda x, p: x.abs() ** p, lambda call: (leaves()[0], 2.0 + call % 2), calls=4, traces=2)


def test_inputs_need_not_be_leaves() -> None:
    def args(call: int) -> tuple[Tensor, Tensor]:
        x, w = leaves()
        return (x.exp() if call % 2 else x), w.t()

    assert_differentiates(lambda x, w: x * w * (2 if x.is_leaf else 3), args, calls=6, traces=2)


def test_one_tensor_may_be_given_twice() -> None:
    assert_differentiates(
        lambda x, w: x * w.exp(), lambda call: leaves()[:1] * 2 if call % 2 else leaves(), 4, traces=2
    )


def test_an_input_may_be_written_without_gaining_a_history() -> None:
    def fn(x: Tensor, total: Tensor) -> Tensor:
        total[1:].add_(x.detach()[1:])
        return x * total

    assert_differentiates(fn, lambda _: (leaves()[0], randn(4, 4)))


@pytest.mark.parametrize(
    "fn",
    [
        lambda x, y, z: y.mul_(x).relu_() * x,
        lambda x, y, z: z[1:].add_(x[0] * y[0]),
        lambda x, y, z: (z.copy_(x), y[0].sin_(), x * z)[2],
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_write_gives_an_input_its_history(fn: Function, dynamic: bool) -> None:
    def observed(x: Tensor, y: Tensor, z: Tensor) -> Any:
        return fn(x, y, z), y, z

    assert_differentiates(observed, lambda _: (leaves()[0], leaves()[0] + 1, randn(4, 4)), dynamic=dynamic)


def test_such_a_write_to_a_view_runs_eagerly() -> None:
    compiled = fusee.compile(Tensor.mul_)
    compiled(leaves()[0] + 1, leaves()[0])
    x, w = leaves()
    base = x + 1
    with pytest.warns(fusee.EagerWarning, match="into a view or a wrapper from outside"):
        compiled(base[:], w)
    assert_same(grad(base.sum(), x)[0], w.detach())


def test_a_model_trains_as_in_eager() -> None:
    model = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(inplace=True), nn.Dropout(), nn.Flatten())
    twin, compiled = copy.deepcopy(model), fusee.compile(model, strict=True)
    for call in range(9):
        for f, module in ((compiled, model), (twin, twin)):
            torch.manual_seed(call)
            f(randn(4, 2, 5, 5)).square().mean().backward()
            if call % 3 == 2:
                torch.optim.SGD(module.parameters(), lr=0.1).step()
                module.zero_grad()
        assert_same(model.state_dict(), twin.state_dict())
    assert compiled.stats.traces == 1


def test_a_history_is_carried_in_the_state() -> None:
    class Cell(nn.Linear):
        hidden = torch.zeros(4)

        def forward(self, x: Tensor) -> Tensor:
            self.hidden = (super().forward(self.hidden) + x).tanh()
            return self.hidden.sum()

    cell, xs = Cell(4, 4), randn(6, 4)
    twin, compiled = copy.deepcopy(cell), fusee.compile(cell, strict=True)
    for f in (compiled, twin):
        torch.stack([f(x) for x in xs]).sum().backward()
    assert_same(cell.weight.grad, twin.weight.grad)
    assert compiled.stats.traces == 2


def test_a_long_chain_of_calls_is_freed_without_recursion() -> None:
    x, w = leaves()
    compiled = warmed(torch.mul, x := x + 1, w)
    for _ in range(50_000):
        x = compiled(x, w)
    assert compiled.stats.compiled_calls == 50_000


def test_an_unused_result_sends_nothing_back() -> None:
    x, w = leaves()
    used, _ = warmed(lambda x, w: (x.sin(), (x * 0).log() * w))(x, w)
    used.sum().backward()
    assert_same((x.grad, w.grad), (x.detach().cos(), None))


def test_an_unused_result_does_not_reach_its_inputs() -> None:
    x, w = leaves()
    compiled = warmed(lambda a, b: ((y := a.sin()) * 2, y.detach() * b), x.exp(), w.exp())
    w.register_hook(lambda gradient: gradient * 2)
    for result in compiled(x.exp(), w.exp()):
        assert w.grad is None
        result.sum().backward()
    assert_same(w.grad, 2 * (x.exp().sin() * w.exp()).detach())


def test_a_custom_function_gets_zeros_for_a_result_that_is_not_used() -> None:
    class Pair(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
            return x * 2, w * 3

        @staticmethod
        def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
            return gradients[0] + 1, gradients[1] * 3

    x, w = leaves()
    assert_same(*(grad(f(x, w)[1].sum(), (x, w)) for f in (warmed(lambda x, w: Pair.apply(x, w)), Pair.apply)))


def test_a_custom_function_that_can_tell_an_unused_result_runs_eagerly() -> None:
    class Either(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor]:
            ctx.set_materialize_grads(False)
            return x * 2, x * 3

        @staticmethod
        def backward(ctx: Any, *gradients: Tensor) -> Tensor:
            return gradients[1] * 3 if gradients[0] is None else gradients[0] * 2

    assert_runs_eagerly(lambda x, w: Either.apply(x * w), "set_materialize_grads(False)")
    assert_differentiates(lambda x, w: Either.apply(x * w)[1], twice=False)


def test_an_input_that_is_given_the_results_history_is_freed() -> None:
    x = leaves()[0]
    compiled, residual = warmed(lambda a: a * 2, x + 1), x + 1
    residual += compiled(residual)
    storage = weakref.ref(residual.untyped_storage())
    del residual
    assert storage() is None


def test_independent_results_are_freed_apart() -> None:
    x, w = leaves()
    a, b = warmed(lambda x, w: (x.exp().sum(), w.sin().sum()))(x, w)
    a.backward(retain_graph=True)
    a.backward()
    b.backward()
    assert_same((x.grad, w.grad), (2 * x.detach().exp(), w.detach().cos()))
    with pytest.raises(RuntimeError, match="backward through the graph a second time"):
        a.backward()


def test_a_backward_pass_frees_the_inputs_while_another_result_lives() -> None:
    x, w = leaves()
    compiled = warmed(lambda h, w: ((y := h @ w).square().sum(), y), x + 1, w)
    hidden = x + 2
    storage = weakref.ref(hidden.untyped_storage())
    loss, _logits = compiled(hidden, w)
    del hidden
    assert storage() is not None
    loss.backward()
    assert storage() is None


@pytest.mark.parametrize("written", ["x", "w", "result"])
def test_a_write_after_the_call_raises_where_it_does_in_eager(written: str) -> None:
    def fn(x: Tensor, w: Tensor) -> Tensor:
        return ((x + 1).sin() * w).tanh()

    def use(f: Function) -> Any:
        torch.manual_seed(0)
        x, w = leaves()
        tensors = {"x": x, "w": w, "result": f(x, w)}
        tensors[written].detach().add_(1)
        return grad(tensors["result"].sum(), (x, w))

    if written == "x":
        assert_same(use(warmed(fn)), use(fn))
    else:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            use(warmed(fn))


def test_a_write_to_one_result_reaches_the_history_of_its_views() -> None:
    def fn(x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
        y = x * w
        return y[:3], y[1:]

    def use(f: Function) -> Any:
        top, bottom = f(x, w)
        top.mul_(w[0])
        return grad(bottom.square().sum(), (x, w))

    x, w = leaves()
    assert_same(use(warmed(fn)), use(fn))


def test_the_callers_hooks_run_once_and_never_in_the_trace() -> None:
    compiled, seen = fusee.compile(lambda x, w: ((y := x * w), y.exp()), strict=True), []
    for call in range(3):
        x, w = leaves()
        x.register_hook(lambda gradient: seen.append(gradient))
        y, z = compiled(x, w)
        y.register_hook(torch.neg)
        z.sum().backward()
        assert len(seen) == call + 1
        assert_same(x.grad, -(z * w).detach())


def test_gradients_may_come_broadcast_sparse_or_batched() -> None:
    def use(f: Function) -> Any:
        y = f(x, w)
        rows = F.embedding(torch.tensor([1, 1, 3]), y, sparse=True)
        return (
            grad(y.sum(), x, retain_graph=True),
            grad(rows.sum(), x, retain_graph=True)[0].to_dense(),
            grad(y, x, torch.arange(48.0).view(3, 4, 4), is_grads_batched=True),
        )

    x, w = leaves()
    assert_same(use(warmed(torch.mul)), use(torch.mul))


def test_a_derivative_that_depends_on_the_data_is_checked() -> None:
    def args(call: int) -> tuple[Tensor]:
        return ((randn(5) * (torch.arange(5) >= call)).requires_grad_(),)

    assert_differentiates(torch.prod, args, twice=False)


def test_a_second_derivative_needs_the_inputs_as_they_were() -> None:
    x, w = leaves()
    y = warmed(lambda x, w: (x + w).sin())(x, w)
    x.detach().add_(1)
    with pytest.raises(RuntimeError, match="an input has been modified"):
        grad(y.sum(), w, create_graph=True)


@pytest.mark.parametrize("is_inside", [False, True])
def test_autocast_casts_each_calls_weights(is_inside: bool) -> None:
    def autocast(enabled: bool) -> contextlib.AbstractContextManager[Any]:
        return torch.autocast("cpu", dtype=torch.bfloat16) if enabled else contextlib.nullcontext()

    def fn(x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
        with autocast(is_inside):
            low = F.linear(x, w).relu()
            with torch.autocast("cpu", enabled=False):
                return low, low.float() @ w

    compiled, args = fusee.compile(fn, strict=True), leaves()
    for _ in range(3):
        args[1].detach().normal_()
        with autocast(not is_inside):
            got, want = compiled(*args), fn(*args)
            assert torch.is_autocast_enabled("cpu") != is_inside
            assert torch.is_autocast_cache_enabled()
        assert_same(*((results, grad(results[0].sum() + results[1].sum(), args)) for results in (got, want)))
    assert compiled.stats.traces == 1


def test_a_grad_mode_that_outlives_the_function_is_set_again() -> None:
    compiled = fusee.compile(lambda x, w: (x * w, torch.set_grad_enabled(False))[0])
    for _ in range(3):
        with torch.enable_grad():
            assert compiled(*leaves()).requires_grad
            assert not torch.is_grad_enabled()
    assert compiled.stats.traces == 1


def test_another_path_through_the_data_repeats_no_write_and_no_draw() -> None:
    def fn(x: Tensor, mask: Tensor, count: Tensor) -> Tensor:
        y = F.dropout(x) + count.add_(1)
        return y if mask.all() else y * mask

    def args(call: int) -> tuple[Tensor, ...]:
        return leaves()[0], torch.tensor([True, True, True, call % 2 == 0]), torch.zeros(4)

    assert_differentiates(fn, args, calls=6, traces=2)


def test_a_generator_is_put_back_when_the_data_takes_another_path() -> None:
    def fn(x: Tensor, flag: Tensor, generator: torch.Generator) -> Tensor:
        y = x * torch.rand(4, generator=generator)
        return y if flag else -y

    compiled, x = fusee.compile(fn, strict=True), leaves()[0]
    generator, twin = torch.Generator().manual_seed(1), torch.Generator().manual_seed(1)
    for flag in torch.tensor([True, True, False, True, False]):
        assert_same(compiled(x, flag, generator), fn(x, flag, twin))
    assert compiled.stats.traces == 3, "the first trace only finds the generator"


def test_an_operator_that_raises_leaves_the_call_to_eager() -> None:
    def fn(x: Tensor, index: Tensor, count: Tensor) -> Tensor:
        count.add_(1)
        return x[index]

    def forgiving(*args: Tensor) -> Tensor:
        try:
            return fn(*args)
        except IndexError:
            return -args[0]

    x, count = leaves()[0], torch.zeros(())
    raising, catching = fusee.compile(fn), fusee.compile(forgiving)
    for f in (raising, catching):
        f(x, torch.tensor([0]), count)
    with pytest.raises(IndexError, match="index 9 is out of bounds"):
        raising(x, torch.tensor([9]), count)
    assert_same(catching(x, torch.tensor([9]), count), -x)
    assert (count.item(), count._version) == (4, 4)


def test_threads_differentiate_at_once() -> None:
    compiled, (x, w) = warmed(in_place), leaves()
    with ThreadPoolExecutor(4) as pool:
        gradients = list(pool.map(lambda _: grad(compiled(x, w).sum(), w), range(40)))
    assert_same(gradients, [grad(in_place(x, w).sum(), w)] * 40)
    assert compiled.stats.compiled_calls == 40


def test_a_backward_pass_outlives_its_function() -> None:
    x, w = leaves()
    warmed(lambda x, w: (x * w).sum())(x, w).backward()
    assert_same(x.grad, w.detach())


def test_a_trace_replays_its_operators_under_autograd() -> None:
    traced = fusee.trace(in_place, *leaves())
    assert_same(*(observe(f, leaves, call=1, order=2) for f in (traced, in_place)))


def test_a_tensor_that_goes_into_a_hidden_cache_is_not_computed_again() -> None:
    x, w = leaves()
    first_exp = functools.cache(lambda: w.detach().exp())
    compiled, want = fusee.compile(lambda x: x * first_exp()), x * w.detach().exp()
    for _ in range(4):
        assert_same(compiled(x), want)
        w.detach().add_(1)
    assert compiled.stats.traces == 2


def test_a_checkpoint_around_the_call_sees_the_function_itself() -> None:
    compiled, (x, w) = fusee.compile(in_place), leaves()
    compiled(x, w)
    with pytest.warns(fusee.EagerWarning, match="is called under a checkpoint"):
        got, want = (grad(checkpoint(f, x, w, use_reentrant=False).sum(), w) for f in (compiled, in_place))
    assert_same(got, want)
    assert compiled.stats.compiled_calls == 0
