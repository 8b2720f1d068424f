"""Roundabout ways in which real programs read their state and choose their path."""

import dataclasses
import functools
import itertools
import operator
import random
import types
from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor, randn

import fusee
from helpers import assert_same
from replays import assert_refused


@dataclasses.dataclass
class Head:
    ceiling: int


def by_pattern(config: Any) -> int:
    match config.head:
        case Head(value):
            return value
    return 0


@pytest.mark.parametrize(
    "read",
    [
        by_pattern,
        lambda config: operator.attrgetter("head.ceiling")(config),
        lambda config: functools.reduce(getattr, config.path.split("."), config),
    ],
)
def test_an_attribute_that_no_code_spells_alone(read: Callable[[Any], int]) -> None:
    config, x = types.SimpleNamespace(head=Head(1), path="head.ceiling"), randn(3)
    compiled = fusee.compile(lambda x: x * read(config), strict=True)
    for config.head.ceiling in (1, 2, 1, 2):
        assert_same(compiled(x), x * config.head.ceiling)
    assert compiled.stats.traces == 2


def test_the_data_of_a_closed_over_tensor_is_not_kept() -> None:
    gains = torch.ones(2)
    assert_refused(lambda x: x * gains.data.tolist()[0], lambda call: (randn(3) + gains.fill_(call)[0],), ".tolist()")


def test_the_seed_is_not_kept() -> None:
    assert_refused(lambda x: x + torch.initial_seed(), lambda _: (randn(3),), "reads a generator's seed")


@pytest.mark.parametrize(
    ("draw", "reason"),
    [(itertools.count().__next__, "uses an iterator"), (functools.partial(random.random), "Python's random module")],
)
def test_numbers_from_a_bound_method_are_not_kept(draw: Callable[[], float], reason: str) -> None:
    compiled = fusee.compile(lambda x: x + draw())
    with pytest.warns(fusee.EagerWarning, match=reason):
        assert len({compiled(torch.zeros((), dtype=torch.float64)).item() for _ in range(4)}) == 4


def branches(x: Tensor) -> Tensor:
    return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))


def loops(x: Tensor) -> Tensor:
    return torch.while_loop(lambda x: x.sum() < 5, lambda x: (x + 1,), (x,))[0]


@pytest.mark.parametrize("fn", [branches, loops])
def test_higher_order_operators_run_eagerly(fn: Callable[[Tensor], Tensor]) -> None:
    assert_refused(fn, lambda _: (randn(3),), "higher-order operator")


@pytest.mark.parametrize("fn", [branches, loops])
def test_higher_order_operators_follow_the_data_in_the_back_end(fn: Callable[[Tensor], Tensor]) -> None:
    compiled = torch.compile(fn, backend="fusee", options={"strict": True})
    for value in (1.0, -1.0, 1.25, -1.25) * 2:
        x = torch.full((3,), value)
        assert_same(compiled(x), fn(x))
