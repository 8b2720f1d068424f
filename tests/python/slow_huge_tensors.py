"""Loops of more than 2^31 iterations. They need 5 GB, so only `make scaling` runs them.

Eager would take minutes and far more memory, so most are traced at a small size, and their answers are known.
"""

from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor

import fusee
from test_huge_tensors import untouched_zeros

HUGE = (1 << 31) + 1024
MARK = HUGE - 3


def marked(count: int) -> Tensor:
    x = untouched_zeros(count)
    x[-3] = 7
    return x


def marks_in(x: Tensor) -> dict[int, int]:
    """The elements that are not zero, found without a temporary of the same size."""
    words = x.view(-1).view(torch.int64).nonzero().flatten().tolist()
    return {at: mark for word in words for at in range(8 * word, 8 * word + 8) if (mark := int(x.view(-1)[at]))}


def kept_between_kernels(x: Tensor) -> Tensor:
    both = torch.cat(x.view(8, -1).unbind())
    return both.flip(0).max() + both.max()


CASES: dict[str, tuple[Callable[[Tensor], Tensor], Any]] = {
    "pointwise": (lambda x: x * 2, {MARK: 14}),
    "in_place": (lambda x: x.mul_(3), {MARK: 21}),
    "flip": (lambda x: x.flip(0), {2: 7}),
    "roll": (lambda x: x.roll(1), {MARK + 1: 7}),
    "pad": (lambda x: F.pad(x, (8, 0)), {MARK + 8: 7}),
    "cat": (lambda x: torch.cat((x, x[-8:])), {MARK: 7, MARK + 8: 7}),
    "transpose": (lambda x: x.view(-1, 64).t().contiguous(), {62 * (HUGE // 64) - 1: 7}),
    "count": (lambda x: (x == 0).sum(), HUGE - 1),
    "columns": (lambda x: (x.view(-1, 64) == 0).sum(0)[-3], HUGE // 64 - 1),
    "mean": (lambda x: (x + 1).bfloat16().mean(), 1),
    "argmax": (lambda x: x.argmax(), MARK),
    "arange": (lambda x: (torch.arange(x.size(0)) * x).sum(), 7 * MARK),
    "histogram": (lambda x: x.new_zeros(8, dtype=torch.int64).index_add(0, x.long(), (x == 0).long())[0], HUGE - 1),
    "arena": (kept_between_kernels, 14),
}


@pytest.mark.parametrize(("function", "want"), CASES.values(), ids=CASES)
def test_traced_small_and_called_huge(function: Callable[[Tensor], Tensor], want: Any) -> None:
    compiled = fusee.compile(function, dynamic=True, strict=True)
    compiled(marked(1024))
    result = compiled(marked(HUGE))

    assert (marks_in(result) if result.dim() else result.item()) == want
    assert (compiled.stats.traces, compiled.stats.compiled_calls, compiled.stats.aten_ops) == (1, 1, [])


@pytest.mark.parametrize("name", ["cat", "argmax"])
def test_constant_size(name: str) -> None:
    function, want = CASES[name]
    compiled = fusee.compile(function, strict=True)
    compiled(marked(HUGE))
    result = compiled(marked(HUGE))

    assert (marks_in(result) if result.dim() else result.item()) == want
    assert (compiled.stats.compiled_calls, compiled.stats.aten_ops) == (1, [])
