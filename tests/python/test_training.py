"""Training from Python: whole steps with stock optimisers, and the Python that a backward pass runs."""

import contextlib
import functools
import types

import pytest
import torch
import torch.nn.functional as F
from torch import nn, optim, randn
from torch.optim import lr_scheduler
from torch.utils.checkpoint import checkpoint

import fusee
import fusee.backend
from helpers import assert_same

SLOPE = 1.0


class Trainer:
    def __init__(self, make_optimiser, make_scheduler=None, *, inside=False, forward=nn.Module.__call__):
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 3, bias=False))
        self.optimiser = make_optimiser(self.model.parameters())
        self.scheduler = make_scheduler(self.optimiser) if make_scheduler else None
        self.inside, self.forward = inside, forward

    def step(self, x, labels):
        self.optimiser.zero_grad()
        loss = F.cross_entropy(self.forward(self.model, x), labels)
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 0.5)
        self.optimiser.step()
        if self.inside:
            self.scheduler.step()
        return loss.detach()

    def train(self, step, steps):
        torch.manual_seed(1)
        losses = []
        for _ in range(steps):
            losses.append(step(randn(8, 4), torch.randint(3, (8,))))
            if self.scheduler and not self.inside:
                self.scheduler.step()
        parameters = list(self.model.parameters())
        schedule = self.scheduler and (self.scheduler.last_epoch, self.scheduler.get_last_lr())
        return losses, parameters, [p.grad for p in parameters], self.optimiser.state_dict(), schedule


def assert_trains(*args, traces, steps=8, **kwargs):
    ours, eager = Trainer(*args, **kwargs), Trainer(*args, **kwargs)
    compiled = fusee.compile(ours.step, strict=True)
    assert_same(ours.train(compiled, steps), eager.train(eager.step, steps))
    assert compiled.stats.traces <= traces, compiled.stats
    assert compiled.stats.eager_calls == 0
    return compiled.stats


def assert_gradients(fn, *changes, traces=1, compiler=None):
    """Results and gradients are eager's, at first and after each change."""
    compiled = compiler(fn) if compiler else fusee.compile(fn, strict=True)
    for change in (lambda: None, *changes):
        change()
        for seed in range(3):
            outcomes = []
            for f in (compiled, fn):
                torch.manual_seed(seed)
                x = randn(5, 4, requires_grad=True)
                y = f(x)
                outcomes.append((y, torch.autograd.grad(y, x, torch.randn_like(y)), torch.rand(2)))
            assert_same(*outcomes)
    assert traces is None or (compiled.stats.traces, compiled.stats.eager_calls) == (traces, 0), compiled.stats


def run_refused(fn, reason):
    """Makes three calls, each with one backward pass."""
    compiled = fusee.compile(fn)
    with pytest.warns(fusee.EagerWarning) as caught:
        results = [compiled(randn(3, requires_grad=True)) for _ in range(3)]
    assert len(caught) == 1
    assert reason in str(caught[0].message)
    return results


OPTIMISERS = {
    "SGD": {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1},
    "Adam": {"amsgrad": True},
    "AdamW": {},
    "RMSprop": {"momentum": 0.5, "centered": True},
    "Adagrad": {"lr_decay": 0.1},
    "Adadelta": {},
    "Adamax": {},
    "NAdam": {},
    "RAdam": {},
    "ASGD": {},
    "Rprop": {},
    "Adafactor": {},
}


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize("name", OPTIMISERS)
def test_a_whole_step_under_a_scheduler(name, foreach):
    make = functools.partial(getattr(optim, name), lr=0.01, foreach=foreach, **OPTIMISERS[name])
    assert_trains(make, lambda optimiser: lr_scheduler.ExponentialLR(optimiser, 0.9), traces=3)


@pytest.mark.parametrize(
    "make_scheduler",
    [
        lambda optimiser: lr_scheduler.StepLR(optimiser, 3),
        lambda optimiser: lr_scheduler.MultiStepLR(optimiser, [5, 100]),
        lambda optimiser: lr_scheduler.CosineAnnealingLR(optimiser, 20),
        lambda optimiser: lr_scheduler.LambdaLR(optimiser, lambda step: min(float(step + 1) / 4, (step + 1) ** -0.5)),
        lambda optimiser: lr_scheduler.OneCycleLR(optimiser, 0.1, total_steps=12),
    ],
)
def test_a_scheduler_that_is_stepped_inside(make_scheduler):
    assert_trains(optim.Adam, make_scheduler, inside=True, traces=3)


def test_the_step_that_makes_the_state_is_not_compiled():
    assert assert_trains(optim.AdamW, traces=2).programs == 1


def autocast(model, x):
    with torch.autocast("cpu", torch.bfloat16):
        return model(x).float()


@pytest.mark.parametrize(
    "forward",
    [
        lambda model, x: checkpoint(model, x, use_reentrant=False),
        lambda model, x: model[2](checkpoint(model[1], model[0](x), use_reentrant=True)),
        lambda model, x: torch.func.vmap(model)(x),
        lambda model, x: model(x) + torch.func.grad(lambda x: model(x).sum())(x)[:, :3],
        lambda model, x: torch.func.functional_call(model, {"0.bias": model[0].bias * 2}, x),
        autocast,
    ],
)
def test_machinery_within_a_whole_step(forward):
    assert_trains(optim.SGD, forward=forward, traces=2, steps=4)


def test_hooks_on_leaves_are_state_of_a_backward_pass():
    weight, setting = randn(3, requires_grad=True), types.SimpleNamespace(factor=2)

    def step(x):
        weight.grad = None
        (weight * x).sum().backward()
        return weight.grad

    def assert_scales(factor):
        for x in randn(2, 3):
            assert_same(compiled(x.clone()), x * factor)

    weight.grad = randn(3)
    compiled = fusee.compile(step, strict=True)
    assert_scales(1)
    with weight.register_hook(lambda gradient: gradient * setting.factor):
        assert_scales(2)
        setting.factor = 3
        assert_scales(3)
    with weight.register_hook(torch.neg):
        assert_scales(-1)
    with weight.register_post_accumulate_grad_hook(lambda tensor: setattr(tensor, "grad", tensor.grad * 5)):
        assert_scales(5)
    assert compiled.stats.compiled_calls == 5


def test_hooks_on_leaves_are_no_state_of_a_forward_pass():
    weight, seen = randn(4, requires_grad=True), []
    compiled = fusee.compile(lambda x: (x * weight).sum(), strict=True)
    for count in range(1, 4):
        weight.register_hook(seen.append)
        seen.clear()
        compiled(randn(4)).backward()
        assert len(seen) == count
    assert compiled.stats.traces == 1


@pytest.mark.parametrize("is_closed_over", [False, True])
def test_a_hook_that_is_put_on_an_input_keeps_the_function_eager(is_closed_over):
    def fn(x):
        (leaf if is_closed_over else x).register_hook(lambda gradient: gradient * 2)
        return (leaf if is_closed_over else x).sum()

    compiled = fusee.compile(fn)
    for call in range(3):
        leaf = randn(3, requires_grad=True)
        reason = "it adds or removes a hook on a tensor that it did not make. Do that outside the function."
        with pytest.warns(fusee.EagerWarning, match=reason) if call == 0 else contextlib.nullcontext():
            result = compiled(randn(3) if is_closed_over else leaf)
        (result + leaf.sum()).backward()
        assert_same(leaf.grad, torch.full((3,), 4.0))


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        return -SLOPE * gradient


def test_what_a_custom_backward_reads_is_guarded(monkeypatch):
    changes = [functools.partial(monkeypatch.setitem, globals(), "SLOPE", slope) for slope in (2.0, 3.0, 4.0)]
    patch = functools.partial(monkeypatch.setattr, Reverse, "backward", staticmethod(lambda ctx, gradient: gradient))
    assert_gradients(lambda x: Reverse.apply(x.sin()), *changes, patch, traces=3)


def test_what_a_hook_reads_is_guarded():
    setting = types.SimpleNamespace(limit=torch.tensor(0.5), reduction="clamp_max")

    def fn(x):
        hidden = x.exp()
        hidden.register_hook(lambda gradient: getattr(gradient, setting.reduction)(setting.limit))
        return hidden.square()

    changes = lambda: setattr(setting, "limit", torch.tensor(0.1)), lambda: setattr(setting, "reduction", "clamp_min")
    assert_gradients(fn, *changes, traces=2)


def test_tensors_that_only_the_backward_pass_holds():
    class Masked(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.masks = [x > 0]
            return x * 2

        @staticmethod
        def backward(ctx, gradient):
            return gradient * ctx.masks[0]

    def fn(x):
        shift, unused, scale = x.detach() + 1, x.detach() - 1, x.detach().abs()
        hidden = checkpoint(
            lambda x, shift, unused: (x + shift).sin(), x, shift=shift, unused=unused, use_reentrant=False
        )
        hidden.register_hook(lambda gradient: gradient + scale)
        return Masked.apply(hidden)

    assert_gradients(fn)


def test_backward_hooks_of_modules():
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
    assert_gradients(
        model,
        lambda: model[1].register_full_backward_hook(lambda module, inputs, outputs: (inputs[0] * 2,)),
        lambda: model[0].register_full_backward_pre_hook(lambda module, outputs: (outputs[0] + 1,)),
        traces=3,
    )


@pytest.mark.parametrize("backend", [False, True])
def test_a_checkpoint_repeats_its_dropout(backend):
    def fn(x):
        return checkpoint(lambda x: F.dropout(x.sin()).cos(), x, use_reentrant=False).exp()

    if backend:
        assert_gradients(fn, traces=None, compiler=torch.compile(backend="fusee", options={"strict": True}))
    else:
        assert_gradients(fn)


def with_hook(hook):
    def fn(x):
        hidden = x * 2
        hidden.register_hook(hook)
        return hidden.sum()

    return fn


def test_a_backward_pass_that_writes_state_is_not_run_twice():
    seen = []
    reason = (
        "its backward pass changes a Python list, which compiled code would not do again. Keep that hook or that "
        "Function's backward out of the function."
    )
    results = run_refused(with_hook(lambda gradient: seen.append(gradient)), reason)
    assert seen == []
    sum(results).backward()
    assert [gradient.tolist() for gradient in seen] == [[1, 1, 1]] * 3


def test_a_backward_pass_that_writes_to_what_the_function_made_or_wrote():
    counter = types.SimpleNamespace(forward=0, backward=0)

    def fn(x):
        log = {}
        counter.forward += 1

        def hook(gradient):
            log["total"] = gradient.sum()
            counter.forward += 100
            counter.backward += 1

        return with_hook(hook)(x), log

    loss, log = run_refused(fn, "its backward pass changes a Python")[0]
    assert (log, vars(counter)) == ({}, {"forward": 3, "backward": 0})
    loss.backward()
    assert_same((log, vars(counter)), ({"total": torch.tensor(3.0)}, {"forward": 103, "backward": 1}))


def test_a_backward_pass_that_fills_a_cache_once_costs_a_trace():
    misses = []

    @functools.cache
    def factor():
        misses.append(1)
        return 2

    assert_gradients(with_hook(lambda gradient: gradient * factor()), traces=2)


def test_a_backward_pass_that_prints_does_so_once(capsys):
    results = run_refused(with_hook(lambda gradient: print("hook")), "calls print(), which compiled code would not")
    assert capsys.readouterr().out == ""
    results[0].backward()
    assert capsys.readouterr().out == "hook\n"


def test_an_interrupt_in_the_backward_pass_reaches_the_caller():
    def interrupt(gradient):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fusee.compile(with_hook(interrupt))(randn(3, requires_grad=True))


def test_an_error_in_the_backward_pass_waits_for_it():
    results = run_refused(with_hook(lambda gradient: 1 // 0), "backward")
    with pytest.raises(ZeroDivisionError):
        results[0].backward()


@pytest.mark.parametrize("foreach", [False, True])
def test_the_back_end_compiles_each_graph_of_a_step(foreach):
    torch.compiler.reset()
    make = functools.partial(optim.AdamW, lr=0.01, foreach=foreach)
    ours, eager, earlier = Trainer(make), Trainer(make), len(fusee.backend.stats())
    got = ours.train(torch.compile(ours.step, backend="fusee", options={"strict": True}), 4)
    assert_same(got, eager.train(eager.step, 4))
    assert sum(stats.compiled_calls for stats in fusee.backend.stats()[earlier:]) >= 6
