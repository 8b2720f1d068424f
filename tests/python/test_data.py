"""Sizes, numbers and branches that depend on the values in tensors."""

from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor, randn, tensor

import fusee
from helpers import assert_traces


def masked(count: int) -> tuple[Tensor, Tensor]:
    return randn(8, 3), torch.randperm(8) < count


def double_picked(x: Tensor, mask: Tensor) -> Tensor:
    x[mask] = x[mask] * 2
    return x


PICKS: dict[str, Callable[[Tensor, Tensor], Any]] = {
    "nonzero": lambda x, mask: x[mask.nonzero()[:, 0]] + 1,
    "where": lambda x, mask: torch.where(mask)[0] * 2,
    "index": lambda x, mask: x[mask].exp().sum(0),
    "masked_select": lambda x, mask: x.masked_select(mask[:, None]) * 2,
    "unique": lambda x, mask: (mask.cumsum(0).unique() + 1).flip(0),
    "count": lambda x, mask: (x[mask].shape[0] + 1, torch.ones(x[mask].shape[0])),
    "written_back": double_picked,
}


def test_the_unique_slices_of_an_empty_dimension_have_eagers_strides() -> None:
    compiled, x = fusee.compile(fn := lambda x: x.unique(dim=1), strict=True), torch.empty(5, 0, 5)
    assert [compiled(x).stride() for _ in range(2)] == [fn(x).stride()] * 2
    assert compiled.stats.compiled_calls == 1


@pytest.mark.parametrize("name", PICKS)
def test_one_trace_serves_every_count(name: str) -> None:
    assert_traces(PICKS[name], [masked(count) for count in (5, 3, 0, 1, 8)])


def test_a_trace_that_picks_nothing_serves_the_others() -> None:
    assert_traces(PICKS["index"], [masked(count) for count in (0, 3, 1)])


def test_counts_are_constants_without_dynamic() -> None:
    assert_traces(PICKS["index"], [masked(count) for count in (5, 3, 5, 3)], 2, dynamic=False)


def test_a_branch_on_a_count_guards_its_condition() -> None:
    def peak(x: Tensor, mask: Tensor) -> Tensor:
        picked = x[mask]
        return picked.amax(0) if picked.shape[0] > 0 else x[0] * 0

    assert_traces(peak, [masked(count) for count in (5, 3, 0, 1, 0)], 2)


def test_a_float_from_item_is_read_on_every_call() -> None:
    def normalise(x: Tensor) -> tuple[Tensor, float]:
        peak = x.abs().max().item()
        return x / (peak + 1), peak * 2

    assert_traces(normalise, [(randn(5),) for _ in range(4)])


@pytest.mark.parametrize(("dynamic", "traces"), [(None, 1), (False, 3)])
def test_an_int_from_item_can_be_a_size(dynamic: bool | None, traces: int) -> None:
    calls = [(randn(8), tensor(n)) for n in (3, 5, 2, 5)]
    assert_traces(lambda x, n: x[: n.item()] + torch.arange(n.item()), calls, traces, dynamic)


@pytest.mark.parametrize("convert", [float, int])
def test_a_conversion_guards_the_value(convert: Callable[[Tensor], float]) -> None:
    assert_traces(lambda x, n: x * convert(n), [(randn(3), tensor(n)) for n in (2.0, 3.0, 2.0, 3.0)], 2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_the_truth_of_a_number_is_guarded_and_not_its_value(dtype: torch.dtype) -> None:
    calls = [(randn(3), tensor(n, dtype=dtype)) for n in (2, 3, 0, -7, 0)]
    assert_traces(lambda x, n: x + 1 if n else x - 1, calls, 2)


def test_a_miss_on_a_number_repeats_no_write_and_loses_none() -> None:
    def clip(x: Tensor, steps: Tensor) -> Tensor:
        steps += 1
        x[1:] *= 2
        norm = x.norm().item()
        if norm > 10:
            x /= norm
        return x + steps

    assert_traces(clip, [(torch.rand(4) * scale + scale, tensor(0)) for scale in (1, 20, 0.5, 30, 0.1)], 2)


def test_a_miss_draws_no_number_twice() -> None:
    def jitter(x: Tensor) -> Tensor:
        noise = torch.rand(3)
        return x + noise if x.sum().item() > 0 else x - noise * torch.rand(3)

    assert_traces(jitter, [(torch.rand(3) * sign,) for sign in (1, -1, 2, -2)], 2)


def test_an_operator_that_reads_a_value_itself_stays_right() -> None:
    calls = [(tensor(labels),) for labels in ([0, 2, 1], [4, 0, 0], [2, 2, 0])]
    assert_traces(lambda labels: torch.nn.functional.one_hot(labels) * 2, calls, 2)
