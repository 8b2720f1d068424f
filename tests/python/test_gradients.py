"""Calls whose results need gradients are replayed under autograd where that is faithful, and run as they are if not."""

import contextlib
import copy
import functools
import io
import warnings
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import checkpoint

import fusee
from helpers import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::fusee.EagerWarning")

Function = Callable[..., Any]
MakeArgs = Callable[[int], tuple[Any, ...]]


class Counted:
    """A compiled function that counts how often its Python runs, in a buffer that the state watch cannot see into."""

    def __init__(self, fn: Function) -> None:
        tally = self._tally = io.BytesIO()

        def counted(*args: Any) -> Any:
            tally.write(b".")
            return fn(*args)

        self.compiled = fusee.compile(counted)

    def __call__(self, *args: Any) -> Any:
        return self.compiled(*args)

    @property
    def runs(self) -> int:
        return self._tally.tell()


def leaves(_call: int = 0) -> tuple[Tensor, Tensor]:
    return randn(4, 4, requires_grad=True), randn(4, 4, requires_grad=True)


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


def graph_of(tensors: list[Tensor]) -> list[tuple[str, list[tuple[int, int]]]]:
    """Each node's name and edges, with the nodes numbered as they are met."""
    nodes = list(dict.fromkeys(tensor.grad_fn for tensor in tensors if tensor.grad_fn))
    for node in nodes:
        nodes.extend(dict.fromkeys(after for after, _ in node.next_functions if after and after not in nodes))
    return [
        (node.name(), [(nodes.index(after) if after else -1, output) for after, output in node.next_functions])
        for node in nodes
    ]


def observe(fn: Function, make_args: MakeArgs, call: int, order: int) -> dict[str, Any]:
    """All that a caller can see of one call, with its derivatives up to `order`."""
    torch.manual_seed(call)
    args = make_args(call)
    result = fn(*args)
    tensors = tensors_in((args, result))
    seen = {
        "result": result,
        "args": tensors_in(args),
        "graph": graph_of(tensors),
        "versions": [tensor._version for tensor in tensors],
        "identities": [[(a is b, a._base is b) for b in tensors] for a in tensors],
        "random state": torch.get_rng_state(),
    }
    inputs = [tensor for tensor in tensors_in(args) if tensor.requires_grad]
    outputs = tensors_in(result)
    for n in range(order):
        loss = sum(tensor.sin().sum() for tensor in outputs if tensor.requires_grad)
        assert isinstance(loss, Tensor)
        gradients = torch.autograd.grad(loss, inputs, create_graph=n + 1 < order, allow_unused=True)
        outputs = seen[f"derivative {n + 1}"] = tensors_in(gradients)
    return seen


def assert_agrees(fn: Function, make_args: MakeArgs, calls: int, order: int) -> tuple[Counted, list[str]]:
    """Gives the compiled function and its warnings."""
    counted = Counted(fn)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for call in range(calls):
            got, want = (observe(f, make_args, call, order) for f in (counted, fn))
            assert_same(got, want, f"call {call}", rtol=0, atol=0)
    return counted, [str(warning.message) for warning in caught if warning.category is fusee.EagerWarning]


def assert_replayed(
    fn: Function, make_args: MakeArgs = leaves, calls: int = 3, traces: int = 1, order: int = 2
) -> None:
    counted, messages = assert_agrees(fn, make_args, calls, order)
    assert [message.endswith("without its Python.") for message in messages] == [True], messages
    stats = counted.compiled.stats
    assert (counted.runs, stats.traces, stats.compiled_calls, stats.eager_calls) == (traces, traces, 0, calls - traces)


def assert_not_replayed(fn: Function, reason: str, make_args: MakeArgs = leaves) -> None:
    counted, messages = assert_agrees(fn, make_args, calls=4, order=1)
    assert counted.runs == 4
    assert [reason in message for message in messages] == [True], messages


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
        with_modes,
        in_place,
        through_views,
        fills_a_literal,
        attends,
    ],
)
def test_a_replay_builds_eagers_graph(fn: Function) -> None:
    assert_replayed(fn)


def test_inputs_need_not_be_leaves() -> None:
    def args(call: int) -> tuple[Tensor, Tensor]:
        x, w = leaves()
        return (x.exp() if call % 2 else x), w.t()

    assert_replayed(lambda x, w: x * w * (2 if x.is_leaf else 3), args, calls=6, traces=2)


def test_one_tensor_may_be_given_twice() -> None:
    assert_replayed(lambda x, w: x * w.exp(), lambda call: leaves()[:1] * 2 if call % 2 else leaves(), 4, traces=2)


def test_an_input_may_be_written_without_gaining_a_history() -> None:
    def fn(x: Tensor, total: Tensor) -> Tensor:
        total[1:].add_(x.detach()[1:])
        return x * total

    assert_replayed(fn, lambda _: (leaves()[0], randn(4, 4)))


def test_a_model_trains_as_in_eager() -> None:
    model = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(inplace=True), nn.Dropout(), nn.Flatten())
    twin, counted = copy.deepcopy(model), Counted(model)
    for call in range(9):
        for f, module in ((counted, model), (twin, twin)):
            torch.manual_seed(call)
            f(randn(4, 2, 5, 5)).square().mean().backward()
            if call % 3 == 2:
                torch.optim.SGD(module.parameters(), lr=0.1).step()
                module.zero_grad()
        assert_same(model.state_dict(), twin.state_dict(), rtol=0, atol=0)
    assert counted.runs == 2, "one trace with .grad set, and one without"


def test_a_history_is_carried_in_the_state() -> None:
    class Cell(nn.Linear):
        hidden = torch.zeros(4)

        def forward(self, x: Tensor) -> Tensor:
            self.hidden = (super().forward(self.hidden) + x).tanh()
            return self.hidden.sum()

    cell, xs = Cell(4, 4), randn(6, 4)
    twin, counted = copy.deepcopy(cell), Counted(cell)
    for f in (counted, twin):
        torch.stack([f(x) for x in xs]).sum().backward()
    assert_same(cell.weight.grad, twin.weight.grad, rtol=0, atol=0)
    assert counted.runs == 2


def test_the_callers_hooks_and_autograds_errors_are_eagers() -> None:
    counted = Counted(lambda x, w: x * w)
    counted(*leaves())
    x, w = leaves()
    x.register_hook(lambda gradient: gradient * 2)
    loss = counted(x, w).sum()
    loss.backward(retain_graph=True)
    assert_same(x.grad, 2 * w.detach())
    w.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    assert counted.runs == 1


@pytest.mark.parametrize("is_inside", [False, True])
def test_autocast_casts_each_calls_weights(is_inside: bool) -> None:
    def autocast(enabled: bool) -> contextlib.AbstractContextManager[Any]:
        return torch.autocast("cpu", dtype=torch.bfloat16) if enabled else contextlib.nullcontext()

    def fn(x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
        with autocast(is_inside):
            low = F.linear(x, w).relu()
            with torch.autocast("cpu", enabled=False):
                return low, low.float() @ w

    counted, args = Counted(fn), leaves()
    for call in range(3):
        args[1].detach().normal_()
        with autocast(not is_inside):
            assert_same(*(observe(f, lambda _: args, call, order=1) for f in (counted, fn)), rtol=0, atol=0)
            assert torch.is_autocast_enabled("cpu") != is_inside
            assert torch.is_autocast_cache_enabled()
    assert counted.runs == 1


def test_a_grad_mode_that_outlives_the_function_is_set_again() -> None:
    counted = Counted(lambda x, w: (x * w, torch.set_grad_enabled(False))[0])
    for _ in range(3):
        with torch.enable_grad():
            assert counted(*leaves()).requires_grad
            assert not torch.is_grad_enabled()
    assert counted.runs == 1


def test_another_path_through_the_data_repeats_no_write_and_no_draw() -> None:
    def fn(x: Tensor, mask: Tensor, count: Tensor) -> Tensor:
        y = F.dropout(x) + count.add_(1)
        return y if mask.all() else y * mask

    def args(call: int) -> tuple[Tensor, ...]:
        return leaves()[0], torch.tensor([True, True, True, call % 2 == 0]), torch.zeros(4)

    assert_replayed(fn, args, calls=6, traces=2)


def test_a_generator_is_put_back_when_the_data_takes_another_path() -> None:
    def fn(x: Tensor, flag: Tensor, generator: torch.Generator) -> Tensor:
        y = x * torch.rand(4, generator=generator)
        return y if flag else -y

    counted, x = Counted(fn), leaves()[0]
    generator, twin = torch.Generator().manual_seed(1), torch.Generator().manual_seed(1)
    for flag in torch.tensor([True, True, False, True, False]):
        assert_same(counted(x, flag, generator), fn(x, flag, twin))
    assert counted.runs == 3, "the first trace only finds the generator"


def test_a_size_that_depends_on_the_data_is_checked() -> None:
    def fn(x: Tensor, mask: Tensor) -> Tensor:
        return (chosen := x[mask]) / len(chosen)

    assert_replayed(fn, lambda call: (leaves()[0], (torch.arange(4) <= call % 2).roll(call)), calls=6, traces=2)


def test_a_value_that_keeps_changing_ends_the_tracing() -> None:
    counted, messages = assert_agrees(lambda x, w: x * w.sum().item(), leaves, calls=12, order=1)
    assert counted.compiled.stats.traces == 8
    assert "keeps changing" in messages[-1]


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
    raising, catching = Counted(fn), Counted(forgiving)
    for f in (raising, catching):
        f(x, torch.tensor([0]), count)
    with pytest.raises(IndexError, match="index 9 is out of bounds"):
        raising(x, torch.tensor([9]), count)
    assert_same(catching(x, torch.tensor([9]), count), -x)
    assert (count.item(), count._version) == (4, 4)


def test_an_intermediate_is_freed_after_its_last_use() -> None:
    storages: list[weakref.ref[Any]] = []
    alive = []

    @torch.library.custom_op("fusee_tests::count_alive", mutates_args=())
    def count_alive(x: Tensor) -> Tensor:
        alive.append(sum(storage() is not None for storage in storages))
        storages.append(weakref.ref(x.untyped_storage()))
        return x + 1

    counted = Counted(lambda x, w: x * count_alive(count_alive(count_alive(w.detach() + 1))))
    counted(*leaves())
    alive.clear()
    counted(*leaves())
    assert (counted.runs, alive) == (1, [0, 0, 0])


def test_threads_replay_at_once() -> None:
    counted, (x, w) = Counted(in_place), leaves()
    counted(x, w)
    with ThreadPoolExecutor(4) as pool:
        gradients = list(pool.map(lambda _: torch.autograd.grad(counted(x, w).sum(), w), range(40)))
    assert_same(gradients, [torch.autograd.grad(in_place(x, w).sum(), w)] * 40)
    assert counted.runs == 1


def test_the_warning_says_what_happens_and_strict_raises() -> None:
    with pytest.warns(fusee.EagerWarning) as caught:
        fusee.compile(torch.mul)(*leaves())
    reason = (
        "it computes a tensor that needs a gradient, and fusee cannot compile those yet. If no gradient is wanted, "
        "call it under torch.no_grad() or torch.inference_mode()."
    )
    assert [str(warning.message) for warning in caught] == [
        f"fusee: mul() runs eagerly: {reason} Calls like this one repeat its operators under autograd, unfused and "
        "without its Python."
    ]
    strict = fusee.compile(torch.mul, strict=True)
    for _ in range(2):
        with pytest.raises(fusee.Error) as error:
            strict(*leaves())
        assert str(error.value) == f"fusee: mul() cannot be compiled: {reason}"


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return -gradients[0]


def reverses_a_view(x: Tensor, w: Tensor) -> Tensor:
    y = x * w
    Reverse.apply(y[0])
    return y


def then(deed: Function) -> Function:
    """A function that does `deed` to an intermediate."""

    def fn(x: Tensor, w: Tensor) -> Tensor:
        y = x * w
        deed(y)
        return y + x

    return fn


def freezes_for_a_while(x: Tensor, w: Tensor) -> Tensor:
    y = x * w
    y = y * w.requires_grad_(False)
    w.requires_grad_(True)
    return y


def under(mode: Callable[[], Any]) -> Function:
    def fn(x: Tensor, w: Tensor) -> Tensor:
        with mode():
            y = x * w
        return y.clone() + x

    return fn


def hook_saved_tensor(y: Any) -> None:
    y.grad_fn._raw_saved_self.register_hooks(lambda tensor: tensor, lambda tensor: tensor * 2)


@pytest.mark.filterwarnings("ignore:Anomaly Detection has been enabled")
@pytest.mark.parametrize(
    ("fn", "reason"),
    [
        (then(Reverse.apply), "custom autograd Function"),
        (reverses_a_view, "custom autograd Function"),
        (then(lambda y: y.register_hook(torch.neg)), "a hook or retain_grad()"),
        (then(lambda y: y.grad_fn.register_prehook(lambda gradients: (-gradients[0],))), "a hook or retain_grad()"),
        (then(Tensor.retain_grad), "a hook or retain_grad()"),
        (then(hook_saved_tensor), "looks at a tensor's grad_fn"),
        (then(Tensor.detach_), "detach_()"),
        (under(torch._C._AutoDispatchBelowAutograd), "from below autograd"),
        (lambda x, w: x * (x * w).data, ".data"),
        (lambda x, w: x * w.data, ".data"),
        (lambda x, w: (x * w, torch.ones(3, requires_grad=True)), "requires_grad"),
        (lambda x, w: x * (x * w).detach().requires_grad_(), "requires_grad"),
        (freezes_for_a_while, "requires_grad"),
        (lambda x, w: checkpoint(torch.mul, x, w, use_reentrant=False), "checkpointing"),
        (under(lambda: torch.autograd.graph.saved_tensors_hooks(torch.neg, torch.exp)), "hooks on saved tensors"),
        (under(torch.autograd.detect_anomaly), "anomaly detection"),
        (under(torch.inference_mode), "inference mode"),
    ],
)
def test_what_the_operators_do_not_explain_is_not_replayed(fn: Function, reason: str) -> None:
    assert_not_replayed(fn, reason)


@pytest.mark.parametrize(
    ("fn", "reason"),
    [
        (lambda x, y, _: y.mul_(x), "needs a gradient"),
        (lambda x, y, _: Reverse.apply(y), "needs a gradient"),
        (lambda x, _, z: x * z.t_(), "sizes or strides of an input"),
        (lambda x, y, _: (y.retain_grad(), x * y), "retain_grad()"),
    ],
)
def test_a_change_to_an_input_that_is_more_than_a_write_is_not_replayed(fn: Function, reason: str) -> None:
    assert_not_replayed(fn, reason, lambda _: (leaves()[0], leaves()[0] + 1, randn(4, 4)))


def test_a_modules_backward_hook_is_not_replayed() -> None:
    layer = nn.Tanh()
    layer.register_full_backward_hook(lambda module, inputs, outputs: (inputs[0] * 3,))
    assert_not_replayed(lambda x, w: layer(x * w), "backward hook")


def test_a_hook_that_the_function_puts_on_a_leaf_is_put_there_on_each_call() -> None:
    assert_agrees(lambda x, w: (x.register_hook(torch.neg), x * w)[1], leaves, calls=4, order=1)


def test_a_tensor_that_goes_into_a_hidden_cache_is_not_computed_again() -> None:
    x, w = leaves()
    first_exp = functools.cache(lambda: w.detach().exp())
    counted, want = Counted(lambda x: x * first_exp()), x * w.detach().exp()
    for _ in range(4):
        assert_same(counted(x), want)
        w.detach().add_(1)
    assert counted.runs == 2


def test_a_checkpoint_around_the_call_sees_the_function_itself() -> None:
    counted, (x, w) = Counted(in_place), leaves()
    counted(x, w)
    got, want = (torch.autograd.grad(checkpoint(f, x, w, use_reentrant=False).sum(), w) for f in (counted, in_place))
    assert_same(got, want)
    assert counted.runs == 3
