"""Results that share memory with arguments or each other, and arguments that share it among themselves."""

from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor, nn, randn

import fusee
from helpers import assert_same
from replays import assert_refused, assert_replays

RESULTS: dict[str, Callable[[Tensor], Any]] = {
    "the argument": lambda x: x,
    "the argument twice": lambda x: (x, x.contiguous()),
    "views of the argument": lambda x: (x.t(), x[1:, ::2], x[0].expand(3, 6)),
    "a view twice": lambda x: (x[1],) * 2,
    "an empty view": lambda x: x[4:],
    "detached": lambda x: (x.detach(), x.data),
    "another dtype": lambda x: (x.view(torch.int16), (x + 1).view(torch.int32)),
    "a result twice": lambda x: (x + 1,) * 2,
    "equal results": lambda x: (x + 1, x + 1, x.clone(), x * 1),
    "a result and its views": lambda x: (lambda y: (y[1], y, y.t()))(x + 1),
    "views of a hidden result": lambda x: (x + 1).unbind(),
    "a slice of a hidden result": lambda x: (x + 1)[1:, 2],
    "a written view and its base": lambda x: (lambda y: (y, y.view(-1).mul_(2)))(x + 1),
    "literals": lambda x: (torch.tensor([1, 2]), torch.tensor([1.0, 2.0, 3.0])[1:].add_(x[0, 0])),
    "windows": lambda x: (x.unfold(1, 3, 1), (x + 1).as_strided((3, 3), (1, 2), 4) * 2),
}


@pytest.mark.parametrize("result", RESULTS)
def test_results_alias_as_in_eager(result: str) -> None:
    assert_replays(RESULTS[result], lambda i: (randn(8, 6)[i : i + 4],))


@pytest.mark.parametrize("result", RESULTS)
def test_results_alias_as_in_eager_in_inference_mode(result: str) -> None:
    with torch.inference_mode():
        assert_replays(RESULTS[result], lambda _: (randn(4, 6),))


def test_a_function_may_enter_inference_mode_itself() -> None:
    assert_replays(torch.inference_mode()(lambda x: (x + 1, x[0], (x * 2).t())), lambda _: (randn(4, 6),))


def test_a_detached_result_shares_the_version_counter_and_data_does_not() -> None:
    compiled = assert_replays(lambda x: (x.detach(), x.data), lambda _: (randn(3),))
    x = randn(3)
    detached, data = compiled(x)
    x.add_(1)
    assert (detached._version, data._version) == (1, 0)


def test_a_parameter_and_its_views_keep_their_flags() -> None:
    weight = nn.Parameter(randn(3, 4))

    def expose(x: Tensor) -> tuple[Tensor, ...]:
        with torch.no_grad():
            return weight, weight.t(), weight.detach()[0], weight.data, x * weight

    assert assert_replays(expose, lambda _: (randn(4),))(randn(4))[0] is weight


def bump_then_read(written: Tensor, read: Tensor) -> Tensor:
    written.add_(10)
    return written - read


def test_each_way_of_overlapping_has_its_own_trace() -> None:
    def args(call: int) -> tuple[Tensor, Tensor]:
        line = randn(40)[call:]
        first = line[4:12]
        return first, (randn(8), first, line[4:12], line[7:15], line[1:9])[call % 5]

    assert_replays(bump_then_read, args, calls=10, traces=5)


def test_neighbours_that_do_not_overlap_need_no_new_trace() -> None:
    assert_replays(bump_then_read, lambda i: randn(2, 8).unbind() if i else (randn(8), randn(8)))


def test_interleaved_arguments_are_both_written() -> None:
    assert_replays(lambda a, b: (a.add_(b), b.mul_(a)), lambda _: randn(8, 2).unbind(1))


def test_arguments_that_are_only_read_may_start_to_overlap() -> None:
    assert_replays(
        torch.add, lambda i: (lambda line: (line[:8], line[i : i + 8]))(randn(12)) if i else (randn(8), randn(8))
    )


def test_an_argument_may_overlap_a_closed_over_tensor() -> None:
    table = torch.zeros(3, 4)

    def args(call: int) -> tuple[Tensor]:
        table.copy_(randn(3, 4))
        return ((randn(4), table[1], table[2])[call % 3],)

    compiled = fusee.compile(lambda row: row.add_(1) + table.sum(0), strict=True)
    for call in range(6):
        torch.manual_seed(call)
        got = compiled(*args(call)), table.clone()
        torch.manual_seed(call)
        assert_same(got, (args(call)[0].add_(1) + table.sum(0), table))
    assert compiled.stats.traces == 3


def test_an_argument_that_requires_a_gradient_may_also_be_closed_over() -> None:
    weight, other = randn(3, requires_grad=True), randn(3, requires_grad=True)
    compiled = fusee.compile(lambda x: x - 2 * weight, strict=True)
    with torch.no_grad():
        for x in (weight, other, weight, other):
            assert_same(compiled(x), x - 2 * weight)


def test_an_absolute_offset_is_guarded() -> None:
    assert_replays(lambda x: x.as_strided((3,), (2,), 1) + x[:3], lambda i: (randn(12)[i % 2 * 3 :][:4],), 4, traces=2)


def test_a_view_may_reach_the_gaps_of_an_argument() -> None:
    assert_replays(lambda x: x.as_strided((7,), (1,)).mul_(2).sum() + x, lambda i: (randn(12)[i::2][:4],))


def test_a_storage_that_is_too_small_gives_eagers_error() -> None:
    compiled = assert_replays(lambda x: x.as_strided((8,), (1,)) + 1, lambda _: (randn(8)[:4],))
    with pytest.raises(RuntimeError, match="out of bounds for storage"):
        compiled(randn(4))


def test_overlapping_arguments_of_two_dtypes_run_eagerly() -> None:
    def args(_: int) -> tuple[Tensor, Tensor]:
        x = randn(4)
        return x, x.view(torch.int32)

    assert_refused(lambda x, bits: (x.neg_(), bits < 0), args, "overlaps another of a different dtype")
