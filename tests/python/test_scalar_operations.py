"""Every scalar operation, three ways: in Python, as the tracing call computes it, and as compiled."""

import itertools
import math
import operator
import random
from collections.abc import Callable, Iterator
from typing import Any

import pytest
import torch

import fusee

Operation = Callable[..., Any]

# fmt: off
SPECIAL: dict[type, list[Any]] = {
    float: [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -3.0, 0.1, 2.675, 50.0, 250.0, 710.0, 2.0**53, -2.0**63, 1e22,
            5e-324, 1.7976931348623157e308, math.inf, -math.inf, math.nan],
    int: [0, 1, -1, 2, -2, 3, -7, 25, 63, 64, -308, 2**53 + 1, 2**63 - 1, -2**63],
}
# fmt: on

FLOATS = [(float,)]
INTS = [(int,)]
ONE = FLOATS + INTS
TWO = [(float, float), (float, int), (int, float), (int, int)]


def _in_math(name: str) -> Operation:
    """Looks the function up on each call, as a program does."""
    return lambda *operands: getattr(math, name)(*operands)


def _rows(find: Callable[[str], Operation], names: str, signatures: list[Any], prefix: str = "") -> list[Any]:
    return [
        pytest.param(find(name), kinds, id="-".join([prefix + name, *(kind.__name__ for kind in kinds)]))
        for name in names.split()
        for kinds in signatures
    ]


def _operator(name: str) -> Operation:
    return {"round": round, "min": min, "max": max, "divmod": divmod}.get(name) or getattr(operator, name)


ROWS = [
    *_rows(_operator, "neg pos abs round not_", ONE),
    *_rows(_operator, "add sub mul truediv floordiv mod divmod pow min max eq ne lt le gt ge", TWO),
    *_rows(_operator, "invert", INTS),
    *_rows(_operator, "and_ or_ xor lshift rshift", [(int, int)]),
    *_rows(_operator, "round", [(float, int), (int, int)]),
    *_rows(_in_math, "floor ceil trunc isnan isinf isfinite fabs sqrt log log2 log10", ONE, "math."),
    *_rows(_in_math, "cbrt exp exp2 expm1 log1p erf erfc degrees radians", FLOATS, "math."),
    *_rows(_in_math, "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", FLOATS, "math."),
    *_rows(_in_math, "copysign fmod remainder pow log nextafter atan2", [(float, float)], "math."),
    *_rows(_in_math, "ldexp", [(float, int)], "math."),
    *_rows(_in_math, "isqrt", INTS, "math."),
    *_rows(_in_math, "gcd", [(int, int)], "math."),
]


def _random(kind: type, rng: random.Random) -> Any:
    if kind is int:
        return rng.choice([rng.randint(-20, 20), rng.randint(-(2**63), 2**63 - 1) >> rng.randrange(64)])
    return rng.choice(
        [rng.uniform(-2, 2), rng.randint(-9999, 9999) / 8, rng.gauss(0, 1) * 10.0 ** rng.randint(-30, 30)]
    )


def _operands(operation: Operation, kinds: tuple[type, ...]) -> Iterator[tuple[Any, ...]]:
    rng = random.Random(0)
    drawn = [tuple(_random(kind, rng) for kind in kinds) for _ in range(100)]
    for operands in [*drawn, *itertools.product(*(SPECIAL[kind] for kind in kinds))]:
        # With a huge second operand, Python would try to build an int that no memory holds.
        explodes = operation in (operator.pow, operator.lshift, round) and kinds == (int, int)
        if not explodes or abs(operands[1]) < 1000:
            yield operands


def _outcome(function: Operation, *args: Any) -> Any:
    try:
        return function(*args)
    except (ArithmeticError, ValueError) as error:
        return error


def _fits(value: Any) -> bool:
    """Whether it is a result that a program can hold."""
    if isinstance(value, tuple):
        return all(map(_fits, value))
    return isinstance(value, float) or (isinstance(value, int) and -(2**63) <= value < 2**63)


def _ones() -> tuple[torch.Tensor, torch.Tensor]:
    return torch.ones(1, dtype=torch.float64), torch.ones(1, dtype=torch.int64)


def _with_tensors(operation: Operation) -> Operation:
    """Gives the result, and each of its numbers times a one that keeps all its digits."""

    def function(float_one: torch.Tensor, int_one: torch.Tensor, *operands: Any) -> Any:
        result = operation(*operands)
        numbers = result if isinstance(result, tuple) else (result,)
        return result, [(float_one if isinstance(number, float) else int_one) * number for number in numbers]

    return function


def _shown(result: Any, tensors: list[torch.Tensor]) -> str:
    """`repr` tells apart the types, the zeros and all digits, and takes any NaN for another."""
    return repr((result, [(tensor.dtype, tensor.item()) for tensor in tensors]))


@pytest.mark.parametrize(("operation", "kinds"), ROWS)
def test_a_compiled_operation_gives_pythons_result(operation: Operation, kinds: tuple[type, ...]) -> None:
    function = _with_tensors(operation)
    compiled = fusee.compile(function, dynamic=True, strict=True)
    ones = _ones()
    valid = [operands for operands in _operands(operation, kinds) if _fits(_outcome(operation, *operands))]
    for operands in valid:
        assert _shown(*compiled(*ones, *operands)) == _shown(*function(*ones, *operands)), operands

    # A second trace is for the other sign of a divisor or an exponent, or for the other way of a branch. Two ints may
    # need each once more, where their difference or a negation leaves 64 bits.
    stats = compiled.stats
    assert stats.traces <= (4 if kinds == (int, int) else 2), stats
    assert (stats.compiled_calls, stats.eager_calls) == (len(valid) - stats.traces, 0), stats


@pytest.mark.parametrize(("operation", "kinds"), ROWS)
def test_a_traced_operation_gives_pythons_result_or_error(operation: Operation, kinds: tuple[type, ...]) -> None:
    def function(*operands: Any) -> None:
        seen.append(repr(_outcome(operation, *operands)))
        raise InterruptedError("nothing need be compiled")

    compiled = fusee.compile(function, dynamic=True, strict=True)
    # A trace costs far more than a compiled call, so it takes a sample.
    for operands in random.Random(0).sample(list(_operands(operation, kinds)), 50):
        seen: list[str] = []
        with pytest.raises(InterruptedError):
            compiled(*operands)
        # After a trace has raised, the function may run again with plain numbers.
        assert seen[0] == repr(_outcome(operation, *operands)), operands


@pytest.mark.filterwarnings("ignore::fusee.EagerWarning")
@pytest.mark.parametrize(("operation", "kinds"), ROWS)
def test_a_program_does_not_answer_where_python_raises_or_outgrows_it(
    operation: Operation, kinds: tuple[type, ...]
) -> None:
    cases = [(operands, _outcome(operation, *operands)) for operands in _operands(operation, kinds)]
    compiled = fusee.compile(lambda *operands: operation(*operands), dynamic=True)
    for operands, want in sorted(cases, key=lambda case: not _fits(case[1])):
        assert repr(_outcome(compiled, *operands)) == repr(want), operands
