"""In-place operators: on arguments, on closed-over tensors, on views of them, and on a tensor's geometry."""

import resource
from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn

import fusee
from helpers import assert_same
from replays import assert_refused, assert_replays

WRITES: dict[str, Callable[[Tensor, Tensor], Any]] = {
    "whole": lambda x, y: x.add_(y).relu_(),
    "read before and after": lambda x, y: (x * 2, x.mul_(y) + 1),
    "row": lambda x, y: x[1].copy_(y[2]),
    "column": lambda x, y: x[:, 2].mul_(y[:, 0]),
    "stepped": lambda x, y: x[::2, 1::3].zero_(),
    "transposed": lambda x, y: x.t().sub_(y.t()),
    "flattened": lambda x, y: x.flatten().fill_(3),
    "diagonal": lambda x, y: x.diagonal().add_(y.diagonal(1)),
    "one element": lambda x, y: x.__setitem__((1, 2), 7.0),
    "nothing": lambda x, y: x[2:2].add_(1),
    "mask": lambda x, y: x.__setitem__(y > 0, 0.0),
    "indices": lambda x, y: x.index_add_(0, torch.tensor([3, 0, 3, 1]), y),
    "chunks": lambda x, y: [part.mul_(i) for i, part in enumerate(x.chunk(3, 1))],
    "a view sees a later write": lambda x, y: (lambda row: (x.add_(y), row * 2))(x[1]),
    "interleaved halves": lambda x, y: x[:, :3].add_(x[:, 3:]),
    "both arguments": lambda x, y: (x.add_(y), y.mul_(x)),
    "a local": lambda x, y: (x + y)[1:].neg_().sum(),
    "comparison": lambda x, y: x.gt_(y),
    "wider operand": lambda x, y: x.add_(y.double()),
    "other dtype": lambda x, y: x.view(torch.int32).bitwise_and_(0x7FFFFFFF),
    "data": lambda x, y: x.data.mul_(y) + 0,
    "detached": lambda x, y: x.detach().mul_(y) + 0,
    "foreach": lambda x, y: torch._foreach_mul_([x, y], 2.0),
    "random": lambda x, y: (x.uniform_(), y.t().normal_(), x[:, 1].bernoulli_(0.5)),
    "dropout": lambda x, y: F.dropout(x, 0.3, inplace=True),
}

LAYOUTS: dict[str, Callable[[], Tensor]] = {
    "contiguous": lambda: randn(4, 6),
    "transposed": lambda: randn(6, 4).t(),
    "gapped": lambda: randn(6, 9)[1:5, 2:8],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("write", WRITES)
def test_writes_to_an_argument(write: str, layout: str) -> None:
    assert_replays(WRITES[write], lambda _: (LAYOUTS[layout](), randn(4, 6)))


def test_the_graph_names_no_operator_that_writes() -> None:
    def step(x: Tensor, y: Tensor) -> None:
        x.add_(y)[0].zero_()
        y.copy_(x).t_()

    expected = ["aten::add.Tensor", "aten::select.int", "aten::zero", "aten::copy", "aten::t"]
    assert fusee.trace(step, randn(2, 3), randn(2, 3)).ops == expected


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.t_().mul_(2),
        lambda x: x.unsqueeze_(0) + 1,
        lambda x: x.resize_(2, 3).neg_(),
        lambda x: x.resize_(30)[24:].fill_(1),
        lambda x: x.as_strided_((3, 2), (2, 1), 5).exp(),
    ],
)
def test_a_change_of_geometry_reaches_the_argument(change: Callable[[Tensor], Tensor]) -> None:
    assert_replays(change, lambda _: (randn(4, 6),))


def test_a_change_of_geometry_reaches_the_argument_when_the_function_raises() -> None:
    def fail(x: Tensor) -> None:
        x.t_()
        raise ValueError

    x = randn(2, 3)
    with pytest.raises(ValueError):  # noqa: PT011
        fusee.compile(fail)(x)
    assert x.shape == (3, 2)


def test_a_local_that_grows_keeps_its_values() -> None:
    def grow(x: Tensor) -> Tensor:
        y = (x * 2).resize_(10)
        y[6:] = 1
        return y

    assert_replays(grow, lambda _: (randn(6),))


def test_a_row_of_an_expanded_argument_is_every_row() -> None:
    assert_replays(lambda x: (x[0].add_(1), x.sum(0)), lambda _: (randn(5).expand(3, 5),))


def test_a_write_to_a_slice_touches_no_more_of_a_large_buffer() -> None:
    def store(cache: Tensor, row: Tensor, position: Tensor) -> Tensor:
        cache[3].add_(row.exp())
        cache[position] = row
        return cache[:4].sum(0)

    compiled = fusee.compile(store, strict=True)
    for _ in range(3):
        # A gigabyte that the system has yet to provide: even in huge pages, touching it all would take 512 faults.
        args = torch.empty(2**20, 256), randn(256), torch.tensor([9])
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        compiled(*args)
        faults = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before
    assert compiled.stats.compiled_calls == 2
    assert faults < 64
    assert_same(args[0][9], args[1])


@pytest.mark.parametrize("place", [0, 200_000, -1])
def test_a_zero_divisor_on_any_thread_is_eagers_error_after_eagers_writes(place: int) -> None:
    def args(_: int) -> tuple[Tensor, Tensor]:
        return torch.zeros(400_001, dtype=torch.int64), torch.full((400_001,), 2)

    compiled = assert_replays(lambda x, y: x.add_(7) // y, args)
    x, y = args(0)
    y[place] = 0
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        compiled(x, y)
    assert_same(x, torch.full_like(x, 7))


def test_closed_over_tensors_are_written() -> None:
    cache, steps, twin = torch.zeros(3, 4), torch.tensor(0), torch.zeros(3, 4)

    @fusee.compile(strict=True)
    def remember(x: Tensor) -> Tensor:
        cache[1] += x
        cache.data.mul_(0.5)
        steps.add_(1)
        return cache.sum(0)

    for _ in range(3):
        x = randn(4)
        twin[1] += x
        twin.data.mul_(0.5)
        assert_same((remember(x), cache, cache._version), (twin.sum(0), twin, twin._version))
    assert (steps.item(), remember.stats.compiled_calls) == (3, 2)


def test_batch_norm_updates_its_statistics() -> None:
    norm, twin = nn.BatchNorm1d(4), nn.BatchNorm1d(4)
    compiled = fusee.compile(norm, strict=True)
    with torch.no_grad():
        for _ in range(3):
            x = randn(8, 4)
            assert_same((compiled(x), list(norm.buffers())), (twin(x), list(twin.buffers())))
    assert compiled.stats.compiled_calls == 2


def test_a_step_of_descent_reads_each_calls_gradient() -> None:
    weight = nn.Parameter(torch.zeros(3))

    @fusee.compile(strict=True)
    @torch.no_grad()
    def descend() -> None:
        if weight.grad is not None:
            weight.sub_(weight.grad)

    gradients = [None, randn(3), randn(3), None, randn(3)]
    for gradient in gradients:
        weight.grad = gradient
        descend()
    assert_same(weight.detach(), -sum(gradient for gradient in gradients if gradient is not None))
    assert descend.stats.traces == 2


def test_a_write_before_a_missed_guard_happens_once() -> None:
    def step(x: Tensor, flag: Tensor) -> Tensor:
        x.add_(torch.rand(4))
        return x * 2 if flag else x - 1

    assert_replays(step, lambda i: (randn(4), torch.tensor(i % 2 == 0)), calls=5, traces=2)


def test_autograd_notices_a_compiled_write_to_a_tensor_that_it_saved() -> None:
    double = fusee.compile(lambda x: x.mul_(2), strict=True)
    double(randn(3))
    weight, x = randn(3, requires_grad=True), randn(3)
    loss = (weight * x).sum()
    double(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_writes_in_inference_mode() -> None:
    with torch.inference_mode():
        assert_replays(lambda x: F.relu(x[1:], inplace=True), lambda _: (randn(4, 3),))


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (lambda x: x[:, 1:].add_(x[:, :-1]), "depends on the order of the elements"),
        (lambda x: torch._foreach_add_([x, x], 1.0), "depends on the order of the elements"),
        (lambda x: x[0].expand(2, 6).fill_(1), "elements share memory"),
        (lambda x: x.set_(x * 2), "another storage"),
        (lambda x: setattr(x, "data", x * 2), "assigns the .data"),
    ],
)
def test_writes_that_cannot_be_replayed(write: Callable[[Tensor], Any], reason: str) -> None:
    assert_refused(write, lambda _: (randn(4, 6),), reason)
