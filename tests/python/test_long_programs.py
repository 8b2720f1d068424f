"""Chains on which a step that is exponential would never end. `make scaling` measures the growth itself."""

import pytest
import torch

import fusee
from helpers import assert_same
from scripts.long_programs import PROGRAMS
from scripts.scaling import call, on_small_stack

LENGTHS = {
    "twice": 3000,
    "views": 3000,
    "twice_reshaped": 400,
    "twice_joined": 400,
    "twice_reduced": 300,
    "rearranged_factors": 400,
    "growing_cat": 300,
    "shrinking_slices": 150,
    "int_arithmetic": 100,
    "tree_of_sums": 600,
    "all_alive": 1000,
}


@pytest.mark.parametrize(("name", "count"), LENGTHS.items())
def test_long_program_agrees_with_eager(name: str, count: int) -> None:
    torch.manual_seed(0)
    program = PROGRAMS[name](count)
    compiled = fusee.compile(program.function, dynamic=program.dynamic, strict=True)
    on_small_stack(lambda: call(compiled, program))

    assert_same(call(compiled, program), call(program.function, program))
    assert (compiled.stats.compiled_calls, compiled.stats.aten_ops) == (1, [])


def test_chain_of_slices_stays_symbolic() -> None:
    slide = PROGRAMS["growing_cat"](300).function
    compiled = fusee.compile(slide, dynamic=True, strict=True)
    for size in (8, 11):
        x, y = torch.randn(size), torch.randn(size - 2)
        assert torch.equal(compiled(x, y), slide(x, y))
    assert (compiled.stats.traces, compiled.stats.compiled_calls) == (1, 1)
