"""Sizes that change from call to call: one trace serves them, whatever is viewed, written or returned."""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, randn

import fusee
from helpers import assert_same, assert_traces

WEIGHT, BIAS = torch.linspace(-1, 1, 24).view(6, 4), torch.linspace(0, 1, 6)


def scale_rows(x: Tensor) -> Tensor:
    x[1:].mul_(2)
    x[:, 1] = 5
    return x


def add_columns(x: Tensor) -> Tensor:
    y = x * 2
    y[:, :2] += y[:, 2:]
    return y


def transpose_in_place(x: Tensor) -> Tensor:
    return (x + 1).t_().unsqueeze_(0)


# Each takes n rows of four, for any n.
ROWS: dict[str, Callable[[Tensor], Any]] = {
    "pointwise": lambda x: (x.relu() + BIAS[:4]).to(torch.float64),
    "linear": lambda x: F.linear(x, WEIGHT, BIAS),
    "linear_of_a_batch": lambda x: F.linear(x.view(x.shape[0], 2, 2), WEIGHT[:, :2], BIAS),
    "batched_matmul": lambda x: x.view(x.shape[0], 2, 2) @ x.view(x.shape[0], 2, 2).transpose(1, 2),
    "reshape_that_copies": lambda x: x.t().reshape(x.numel()) * 2,
    "reshape_across_rows": lambda x: x.t().reshape(x.shape[0], 4) * 2,
    "contiguous_that_copies": lambda x: x.t().contiguous().view(x.numel()) * 2,
    "views_of_the_input": lambda x: (x[:, 1], x.flatten(), x[:, None, 1:3]),
    "views_of_a_result": lambda x: (y := x + 1, y[:, 2], y.view(x.shape[0] * 2, 2)),
    "einsum": lambda x: torch.einsum("nd,md->nm", x, x),
    "cat": lambda x: torch.cat([x, x * 2, WEIGHT]),
    "norms": lambda x: F.layer_norm(x, [4]).softmax(1),
    "factories": lambda x: torch.arange(x.shape[0])[:, None] + x.new_ones(x.shape[0], 4),
    "numbers": lambda x: (x.shape, x.numel() + 1, x.shape[0] / 2),
    "writes_to_the_input": scale_rows,
    "writes_between_columns": add_columns,
}


@pytest.mark.parametrize("name", ROWS)
def test_one_trace_serves_every_size(name: str) -> None:
    assert_traces(ROWS[name], [(randn(n, 4),) for n in (5, 3, 1, 0, 9)], dynamic=True)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("name", ["pointwise", "linear", "batched_matmul", "cat", "writes_to_the_input"])
def test_a_trace_at_size_zero_or_one_serves_the_others(name: str, first: int) -> None:
    assert_traces(ROWS[name], [(randn(n, 4),) for n in (first, 3, 7)], dynamic=True)


@pytest.mark.parametrize(("dynamic", "traces"), [(None, 2), (True, 1), (False, 3)])
def test_a_size_is_symbolic_once_it_has_changed(dynamic: bool | None, traces: int) -> None:
    assert_traces(lambda x: x.sum(0), [(randn(n, 4),) for n in (3, 3, 5, 8, 5)], traces, dynamic)


def test_geometry_changed_in_place_follows_the_sizes() -> None:
    assert_traces(transpose_in_place, [(randn(n, 4),) for n in (5, 3, 8)], dynamic=True)


def test_a_branch_guards_its_condition() -> None:
    assert_traces(lambda x: x + 1 if x.shape[0] > 4 else x - 1, [(randn(n),) for n in (5, 9, 2, 4, 6)], 2, dynamic=True)


def test_broadcasting_a_size_of_one_has_its_own_trace() -> None:
    calls = [(randn(n, 4), randn(m, 4)) for n, m in [(3, 3), (5, 5), (1, 1), (5, 1), (7, 1), (2, 2)]]
    assert_traces(lambda a, b: a + b, calls, 2, dynamic=True)


def test_a_stride_is_symbolic_once_it_has_changed() -> None:
    assert_traces(lambda x: x * 2, [(randn(3, width)[:, :4],) for width in (6, 7, 9, 12)], 2)


def test_another_order_of_strides_has_its_own_trace() -> None:
    calls = [(randn(3, 4),), (randn(5, 6).t(),), (randn(7, 2),), (randn(3, 8).t(),)]
    assert_traces(lambda x: x * 2, calls, 2, dynamic=True)


def test_a_cache_is_written_at_a_changing_position() -> None:
    def step(cache: Tensor, new: Tensor, position: int) -> Tensor:
        end = position + new.shape[1]
        cache[:, position:end] = new
        return cache[:, :end].sum(1)

    calls = [(randn(2, 16, 4), randn(2, n, 4), position) for position, n in [(2, 3), (5, 1), (0, 2), (9, 4)]]
    assert_traces(step, calls, dynamic=True)


def write_to_copy(x: Tensor) -> Tensor:
    return x.t().contiguous().add_(1) * 2


def write_to_source(x: Tensor) -> Tensor:
    flat = x.t().reshape(-1)
    x.add_(1)
    return flat * 2


def ask_then_copy(x: Tensor) -> Tensor:
    columns = x.t()
    return columns.sum(1) if columns.is_contiguous() else columns.contiguous().sum(1) + 1


@pytest.mark.parametrize(
    "fn",
    [write_to_copy, write_to_source, lambda x: x.t().reshape(-1), lambda x: x + x.t().is_contiguous(), ask_then_copy],
    ids=["write_to_copy", "write_to_source", "returned", "asked", "asked_then_copied"],
)
def test_a_copy_that_is_a_view_at_size_one_is_guarded_where_that_shows(fn: Callable[[Tensor], Tensor]) -> None:
    assert_traces(fn, [(randn(n, 4),) for n in (3, 1, 5, 1)], 2, dynamic=True)


def test_inputs_that_come_to_overlap_are_traced_again() -> None:
    def halves(n: int, shift: int) -> tuple[Tensor, Tensor]:
        memory = randn(20)
        return memory[:n], memory[shift : shift + n]

    calls = [halves(3, 5), halves(5, 5), halves(7, 5), halves(2, 9)]
    assert_traces(lambda a, b: a.add_(1) * b, calls, 2, dynamic=True)


def test_operands_that_come_to_overlap_raise_as_in_eager() -> None:
    compiled = fusee.compile(lambda x, n: x[4 : 4 + n].add_(x[:n]), dynamic=True)
    for n in (2, 4):
        assert_same(compiled(torch.arange(12.0), n), torch.arange(n) * 2.0 + 4)
    with pytest.raises(RuntimeError, match="refer to a single memory location"):
        compiled(torch.arange(12.0), 5)
    assert compiled.stats.compiled_calls == 1


def test_a_strided_view_within_its_tensor_stays_symbolic() -> None:
    assert_traces(
        lambda x: x.as_strided([x.shape[0] - 2, 3], [1, 1]).sum(1), [(randn(n),) for n in (6, 9, 4)], dynamic=True
    )


def test_an_out_argument_that_is_resized_pins_the_sizes() -> None:
    assert_traces(lambda x: torch.add(x, 1, out=torch.empty(0)), [(randn(n),) for n in (3, 5, 3)], 2, dynamic=True)


@pytest.mark.parametrize(
    ("fn", "bad"),
    [
        (lambda x: x.view(-1, 2) * 2, 5),
        (lambda x: x[3] * 2, 2),
        (lambda x: x.amax(0), 0),
        (lambda x: x[:4] + BIAS[:4], 3),
        (lambda x: x[None, :4] @ WEIGHT.t(), 2),
    ],
    ids=["view", "index", "amax", "broadcast", "matmul"],
)
def test_an_error_at_a_new_size_is_eagers(fn: Callable[[Tensor], Tensor], bad: int) -> None:
    compiled = assert_traces(fn, [(randn(n),) for n in (6, 8)], dynamic=True)
    with pytest.raises((RuntimeError, IndexError)) as eager:
        fn(randn(bad))
    with pytest.raises(eager.type, match=re.escape(str(eager.value))):
        compiled(randn(bad))


def test_a_shrunken_storage_is_not_read() -> None:
    compiled = assert_traces(lambda x: x[:1] + 1, [(randn(n),) for n in (6, 8)], dynamic=True)
    x = randn(8)
    x.untyped_storage().resize_(16)
    compiled(x)
    assert compiled.stats.compiled_calls == 1


@pytest.mark.parametrize("how", [{"scale_factor": 2.0}, {"scale_factor": 1.5, "mode": "bilinear"}, {"size": (4, 6)}])
def test_interpolation_keeps_the_sizes_symbolic(how: dict[str, Any]) -> None:
    assert_traces(lambda x: F.interpolate(x, **how), [(randn(2, 2, n, 4),) for n in (3, 3, 5, 8, 7)], 2)


def test_an_operator_that_throws_on_symbolic_sizes_gets_constants() -> None:
    def convolve(x: Tensor, padding: int) -> Any:
        return torch.ops.aten.thnn_conv2d(x, WEIGHT.view(6, 1, 2, 2), [2, 2], None, [1, 1], [padding, 0])

    assert_traces(convolve, [(randn(1, 1, 3, 4), padding) for padding in (1, 2, 1)], 2, dynamic=True)


def test_gradients_flow_through_a_trace_with_symbolic_sizes() -> None:
    weight = WEIGHT.clone().requires_grad_()

    def loss(x: Tensor, scale: float) -> Tensor:
        return (F.linear(x, weight).view(x.shape[0] * 2, 3) * scale).square().sum()

    compiled = fusee.compile(loss, dynamic=True)
    for n, scale in [(3, 0.5), (5, 0.5), (5, 2.0), (3, 0.5)]:
        x = randn(n, 4)
        assert_same(torch.autograd.grad(compiled(x, scale), weight), torch.autograd.grad(loss(x, scale), weight))
    assert (compiled.stats.traces, compiled.stats.compiled_calls) == (1, 3)


class Halves(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        return x + weight, x * 2

    @staticmethod
    def backward(ctx: Any, used: Tensor, unused: Tensor) -> tuple[Tensor, None]:
        return (used + unused).sum(0), None


@pytest.mark.filterwarnings("ignore::fusee.EagerWarning")
def test_a_custom_function_saves_no_symbolic_size() -> None:
    weight = torch.zeros(4, requires_grad=True)
    fusee.compile(lambda x: Halves.apply(weight, x)[0].sum(), dynamic=True)(randn(3, 4)).backward()
    assert_same(weight.grad, torch.full([4], 3.0))


def test_the_debug_switch_names_the_line_of_a_guard() -> None:
    program = "import torch, fusee\nfusee.compile(lambda x: x[2], dynamic=True)(torch.ones(5))"
    environment = {**os.environ, "FUSEE_DEBUG": "guards"}
    run = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True)
    assert re.search(r"guard p0 >= 3  \(<string>:2 \w+ aten::select.int\)", run.stderr), run.stderr
