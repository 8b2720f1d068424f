import types

import pytest
import torch

import fusee
from random_gradients import DifferentiatedProgram
from random_programs import generate, report

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("first", range(0, 500, 100))
def test_random_programs_agree_with_eager(first):
    failures = [text for seed in range(first, first + 100) if (text := report(seed))]
    assert not failures, "\n\n".join(failures)


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_random_gradients_agree_with_eager(first):
    failures = [text for seed in range(first, first + 50) if (text := report(seed, kind=DifferentiatedProgram))]
    assert not failures, "\n\n".join(failures)


def test_a_planted_bug_is_caught_and_shrunk():
    class WrongMaximum:
        def __getattr__(self, name):
            return getattr(torch, "minimum" if name == "maximum" else name)

    def compile_wrongly(function, **options):
        return fusee.compile(
            types.FunctionType(function.__code__, {**function.__globals__, "torch": WrongMaximum()}), **options
        )

    seeds = (seed for seed in range(600) if len(generate(seed).lines) > 8 and "maximum" in generate(seed).source())
    text = next(filter(None, (report(seed, compile_wrongly) for seed in seeds)))
    assert "torch.maximum" in text
    assert "Mismatched elements" in text
    assert text.count(" = ") <= 4
