"""`out=`: the write happens as in eager, and the graph holds the operator that returns the same values."""

from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor, randn

import fusee
from replays import assert_replays


def stale(*sizes: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """A buffer whose old values show if they are read or left behind."""
    return torch.full(sizes, 77, dtype=dtype)


# What writes a float32[4, 6] to `out`, and the operator that must stand in the graph.
OUTS: dict[str, Callable[[Tensor, Tensor], Any]] = {
    "aten::add.Tensor": lambda x, out: torch.add(x, x[0], alpha=2, out=out),
    "aten::where.self": lambda x, out: torch.where(x > 0, x, -x, out=out),
    "aten::cumsum": lambda x, out: torch.cumsum(x, 1, out=out),
    "aten::sum.dim_IntList": lambda x, out: torch.sum(x.expand(3, 4, 6), 0, out=out),
    "aten::mm": lambda x, out: torch.mm(x[:, :4], x, out=out),
    "aten::cat": lambda x, out: torch.cat([x[1:], x[:1]], out=out),
    "aten::index_select": lambda x, out: torch.index_select(x, 0, torch.tensor([3, 3, 0, 1]), out=out),
    "aten::full": lambda x, out: torch.full((4, 6), 2, out=out),
    "aten::sort.stable": lambda x, out: torch.sort(x, stable=True, out=(out, torch.empty(0, dtype=torch.int64))),
}

BUFFERS: dict[str, Callable[[], Tensor]] = {
    "contiguous": lambda: stale(4, 6),
    "transposed": lambda: stale(6, 4).t(),
    "gapped": lambda: stale(5, 13)[1:, 1::2],
    "empty": lambda: torch.empty(0),
    "emptied": lambda: stale(40).resize_(0),
}


@pytest.mark.parametrize("buffer", BUFFERS)
@pytest.mark.parametrize("op", OUTS)
def test_out_is_written(op: str, buffer: str) -> None:
    assert_replays(OUTS[op], lambda _: (randn(4, 6), BUFFERS[buffer]()))


@pytest.mark.parametrize("op", OUTS)
def test_the_graph_holds_the_twin(op: str) -> None:
    assert fusee.trace(OUTS[op], randn(4, 6), stale(4, 6)).ops[-1] == op


@pytest.mark.parametrize(
    ("write", "op"),
    [
        (lambda x: x.t().uniform_(), "aten::uniform"),
        (lambda x: torch.cat([x, x], out=stale(8, 6, dtype=torch.float64)), "aten::cat"),
        (
            lambda x: torch.native_batch_norm(x[2:], None, None, *x[:2], True, 0.1, 1),
            "aten::native_batch_norm_functional",
        ),
    ],
)
def test_an_overload_that_runs_on_private_copies_is_named_as_functional(
    write: Callable[[Tensor], Any], op: str
) -> None:
    assert fusee.trace(write, randn(4, 6)).ops[-1] == op


@pytest.mark.parametrize("buffer", BUFFERS)
def test_out_fuses_with_its_producer(buffer: str) -> None:
    stats = assert_replays(
        lambda x, out: torch.tanh(x * 2 + 1, out=out), lambda _: (randn(4, 6), BUFFERS[buffer]())
    ).stats
    assert (stats.kernels, stats.aten_ops) == (1, [])


def test_a_local_out_is_resized_and_fuses_with_its_neighbours() -> None:
    def chain(x: Tensor) -> Tensor:
        local = torch.empty(0)
        torch.exp(x + 1, out=local)
        return local * 2

    stats = assert_replays(chain, lambda _: (randn(4, 6),)).stats
    assert (stats.kernels, stats.aten_ops) == (1, [])


@pytest.mark.parametrize(
    ("write", "dtype"),
    [
        (lambda x, out: torch.add(x.char(), 120, out=out), torch.float32),
        (lambda x, out: torch.gt(x, 50, out=out), torch.float32),
        (lambda x, out: torch.cumsum(x.char(), 0, out=out), torch.int8),
        (lambda x, out: torch.cumsum(x / 7, 0, out=out), torch.int64),
        (lambda x, out: torch.cat([x[:4] + 2**40, x[4:].float()], out=out), torch.float64),
        (lambda x, out: torch.arange(2**30, 2**30 + 8, out=out), torch.float64),
        (lambda x, out: torch.arange(8, out=out.view(2, 4)), torch.int32),
        (lambda x, out: torch.randint(9, (8,), out=out), torch.int16),
    ],
)
def test_the_dtype_of_out_has_eagers_effect(write: Callable[[Tensor, Tensor], Tensor], dtype: torch.dtype) -> None:
    def exactly(x: Tensor, out: Tensor) -> Tensor:
        return write(x, out).long()

    assert_replays(exactly, lambda _: (torch.randint(100, (8,)), stale(8, dtype=dtype)))


def test_out_may_be_an_operand() -> None:
    assert_replays(lambda x, y: (x * y, torch.sub(y, x, out=x)), lambda _: (randn(9), randn(9)))


def test_a_composite_operator_writes_through_a_reshaped_out() -> None:
    assert_replays(
        lambda a, b, out: torch.matmul(a, b, out=out), lambda _: (randn(2, 3, 4), randn(4, 5), stale(2, 3, 5))
    )


def test_a_composite_operator_resizes_out_itself() -> None:
    assert_replays(lambda a, out: torch.kron(a, a, out=out), lambda _: (randn(2, 3), torch.empty(0)))


def test_an_out_whose_size_depends_on_the_data() -> None:
    def args(call: int) -> tuple[Tensor, Tensor]:
        return torch.arange(6) > call % 2, torch.empty(0, dtype=torch.int64)

    assert_replays(lambda x, out: torch.nonzero(x, out=out), args, calls=4, traces=2)


def test_errors_are_eagers() -> None:
    compiled = assert_replays(lambda x, out: torch.add(x, 0.5, out=out), lambda _: (randn(8), stale(8)))
    with pytest.raises(RuntimeError, match="can't be cast"):
        compiled(randn(8), stale(8, dtype=torch.int64))
    with pytest.raises(RuntimeError, match="automatic differentiation"):
        compiled(randn(8, requires_grad=True), stale(8))
    line = randn(9)
    with pytest.raises(RuntimeError, match="single memory location"):
        compiled(line[:8], line[1:])
