"""Random programs on tensors so large that the scheduler shares their memory, recomputes them and reorders kernels."""

import random
from collections.abc import Callable
from typing import Any

import pytest
import torch

from helpers import assert_traces

VALUES = (
    "{a} @ {b} / 16",
    "{a}.t() @ {b} / 16",
    "({a} @ {b} / 16).relu() * {c}",
    "{a} @ {b} / 16 + {c}",
    "{a} * 0.5 + {b}",
    "{a}.t() - {b}",
    "{a}.tanh()",
    "torch.nn.functional.pad({a}, (1, 1, 1, 1))[2:, :-2] + {b}",
    "torch.cat(({a}[3:], {b}[:3] * 2))",
    "{a} + torch.zeros_like(x).index_add(0, torch.tensor([1, 7, 1]), {b}[:3])",
    "({a} @ {b}.t() / 16).softmax(1) @ {c} + {b}",
    "{a}.flip(0) * 0.5",
    "{a}.roll(1, 1) + {a}",
    "{a} - {b}.mean(0)",
    "{a} - {a}.mean(1, keepdim=True)",
    "{a} / (1 + {b}.abs().max())",
    "({a} + {b}).softmax(1)",
    "{a} + {b}[0].cumsum(0) / 16",
    "{a} * torch.rand(1, dtype=torch.float64)",
    "{a} / count.add_(1).item()",
)
WRITES = ("{x}.mul_(0.5).add_({a}.clone())", "{x}.copy_({a} @ {b} / 16)", "{x}[1:9].copy_({a}[2:10] * 2)")


def generate(seed: int) -> Callable[..., Any]:
    choose = random.Random(seed).choice
    names, lines = ["x", "y", "z"], []
    for index in range(24):
        operands = {"a": choose(names[-2:]), "b": choose(names), "c": choose(names), "x": choose("xyz")}
        if choose(range(6)) == 0:
            lines.append(choose(WRITES).format(**operands))
        else:
            lines.append(f"v{index} = {choose(VALUES).format(**operands)}")
            names.append(f"v{index}")
    lines.append(f"return {names[-1]}, {choose(names[3:])}, {choose(names[3:])}.sum(0)")
    scope: dict[str, Any] = {"torch": torch}
    exec("\n    ".join(["def program(x, y, z, count):", *lines]), scope)
    return scope["program"]


@pytest.mark.parametrize("seed", range(12))
def test_large_programs_agree_with_eager(seed: int) -> None:
    torch.manual_seed(seed)
    dynamic = seed % 3 == 0
    sizes = (67, 70, 93) if dynamic else (64 + seed % 7,) * 2
    calls = [(*(torch.randn(size, size, dtype=torch.float64) for _ in "xyz"), torch.ones(())) for size in sizes]
    assert_traces(generate(seed), calls, dynamic=dynamic)
