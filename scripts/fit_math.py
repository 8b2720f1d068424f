"""Fits the polynomials of src/codegen/math, and prints src/codegen/math/coefficients.h.

    .venv/bin/python scripts/fit_math.py | clang-format-19 > src/codegen/math/coefficients.h

Each polynomial stands inside a formula. Its weight turns an error of the polynomial into the relative error of that
formula, and it gets the fewest terms that keep this below a tolerance, counted in units of 2^-24 or 2^-53.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from mpmath import mp  # type: ignore[import-untyped]
from numpy.typing import NDArray

mp.prec = 240
SINGLE, DOUBLE = 24, 53
POINTS = 300
MOST_TERMS = 30

Number = Any  # mpmath has no annotations.
Function = Callable[[Number], Number]
Array = NDArray[np.float64]


@dataclass(frozen=True)
class Fit:
    """A polynomial that comes close to `target`, and the formula in which it stands as P."""

    name: str
    formula: str
    interval: tuple[float, float]
    target: Function
    weight: Function
    tolerance: float = 0.5


def minimax(basis: Array, residual: Array) -> Array:
    """Lawson's iteration: least squares, in which the points of large error gain weight."""
    emphasis = np.ones(len(residual))
    for _ in range(40):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], residual * root, rcond=None)[0]
        emphasis *= np.abs(basis @ solution - residual) + 1e-300
        emphasis = np.maximum(emphasis / emphasis.max(), 1e-8)
    return np.asarray(solution, dtype=np.float64)


def orthonormal(points: Array, weights: Array, terms: int) -> tuple[Array, Array]:
    """Polynomials of rising degree, as columns: their weighted values, which are orthonormal, and their coefficients.

    Any fixed basis would be ill-conditioned under erf's weights, which span sixteen orders of magnitude.
    """
    values, monomials = np.zeros((len(points), terms)), np.zeros((terms, terms))
    value, monomial = weights, np.eye(terms)[0]
    for degree in range(terms):
        for _ in range(2):
            overlap = values.T @ value
            value, monomial = value - values @ overlap, monomial - monomials @ overlap
        norm = np.linalg.norm(value)
        values[:, degree], monomials[:, degree] = value / norm, monomial / norm
        value, monomial = points * values[:, degree], np.roll(monomials[:, degree], 1)
    return values, monomials


class Problem:
    """Residuals are exact and corrections are in float64, so that a few rounds reach any precision."""

    def __init__(self, interval: tuple[float, float], target: Function, weight: Function) -> None:
        low, high = interval
        self.points = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(POINTS) + 0.5) / POINTS)
        self.targets = [target(mp.mpf(x)) for x in self.points]
        self.weights = np.array([abs(float(weight(mp.mpf(x)))) for x in self.points])

    def residual(self, coefficients: list[Number]) -> Array:
        pairs = zip(self.points, self.targets, strict=True)
        errors = [float(y - mp.polyval(coefficients[::-1], mp.mpf(x))) for x, y in pairs]
        return np.asarray(self.weights * errors, dtype=np.float64)

    def error(self, coefficients: list[Number], bits: int) -> float:
        return float(np.abs(self.residual(coefficients)).max() * 2**bits)

    def improve(self, coefficients: list[Number], first: int) -> None:
        """Refits the coefficients from `first` on."""
        basis, monomials = orthonormal(self.points, self.weights * self.points**first, len(coefficients) - first)
        for power, change in enumerate(monomials @ minimax(basis, self.residual(coefficients)), first):
            coefficients[power] += mp.mpf(change)

    def solve(self, terms: int) -> list[Number]:
        coefficients = [mp.mpf(0)] * terms
        for _ in range(3):
            self.improve(coefficients, 0)
        return coefficients

    def shortest(self, tolerance: float, bits: int) -> list[Number]:
        return next(
            found for found in map(self.solve, range(1, MOST_TERMS + 1)) if self.error(found, bits) <= tolerance
        )

    def rounded(self, coefficients: list[Number], bits: int) -> list[Number]:
        """Rounds one coefficient at a time, and lets the later ones make up for it."""
        coefficients = list(coefficients)
        for power in range(len(coefficients)):
            self.improve(coefficients, power)
            coefficients[power] = mp.fadd(coefficients[power], 0, prec=bits)
        return coefficients


def even(name: str, limit: float, exact: Function, tolerance: float = 0.5, form: str = "1 + x^2 P(x^2)") -> Fit:
    def of_square(z: Number) -> Number:
        return exact(mp.sqrt(z))

    formula = f"{name.lower()}(x) = {form}"
    return Fit(name, formula, (0, limit**2), lambda z: (of_square(z) - 1) / z, lambda z: z / of_square(z), tolerance)


def odd(name: str, limit: float, exact: Function, tolerance: float = 0.5) -> Fit:
    return even(name, limit, lambda x: exact(x) / x, tolerance, "x + x^3 P(x^2)")


def exponentials() -> Iterator[Fit]:
    near = (-0.347, 0.347)
    yield Fit("Exp", "exp(x) = 1 + x P(x)", near, lambda x: mp.expm1(x) / x, lambda x: x / mp.exp(x), 1.8)
    yield Fit(
        "Expm1", "expm1(x) = x + x^2 P(x)", near, lambda x: (mp.expm1(x) - x) / x**2, lambda x: x**2 / mp.expm1(x), 0.3
    )
    yield Fit("Exp2", "2^x - 1 = x P(x)", (-0.5, 0.5), lambda x: (2**x - 1) / x, lambda x: x / (2**x - 1))
    yield odd("Sinh", near[1], mp.sinh)
    yield even("Cosh", near[1], mp.cosh)
    yield odd("Tanh", near[1] / 2, mp.tanh, 1.2)


def logarithms(bits: int) -> Iterator[Fit]:
    if bits == SINGLE:
        yield Fit(
            "Log",
            "log1p(x) = x + x^2 P(x)",
            (-0.25, 0.5),
            lambda x: (mp.log1p(x) - x) / x**2,
            lambda x: x**2 / mp.log1p(x),
            0.7,
        )
    else:
        yield odd("Atanh", 0.2, mp.atanh)

    def ratio(z: Number) -> Number:
        return mp.atanh(mp.sqrt(z)) / mp.sqrt(z)

    # pow multiplies this error by the logarithm of its result.
    tolerance = 0.3 / (104 if bits == SINGLE else 745)
    formula = "atanh(x) = x + x^3 / 3 + x^5 P(x^2)"
    yield Fit("AtanhTail", formula, (0, 0.04), lambda z: (ratio(z) - 1 - z / 3) / z**2, lambda z: z**2, tolerance)


def trigonometric() -> Iterator[Fit]:
    eighth = 0.8  # A little over pi / 4: the quadrant of a large argument is found with an error.
    yield odd("Sin", eighth, mp.sin)
    yield even("Cos", eighth, mp.cos, 0.8)
    yield odd("Tan", eighth, mp.tan)
    yield odd("Asin", 0.5, mp.asin)
    yield odd("Atan", 1, mp.atan)


def error_functions(bits: int) -> Iterator[Fit]:
    def weight(x: Number) -> Number:
        # The floor keeps the tail small enough for erf to round to one at the end.
        return x * max(mp.ln2 * mp.erfc(x) / mp.erf(x), 2.0**-bits)

    end = 4 if bits == SINGLE else 6
    yield Fit("Erf", "erfc(x) = 2^(x P(x))", (0, end), lambda x: mp.log(mp.erfc(x), 2) / x, weight, 0.6)

    def scaled(t: Number) -> Number:
        x = 2 * (1 + t) / (1 - t)
        return (1 + 2 * x) * mp.exp(x**2) * mp.erfc(x)

    end = 11 if bits == SINGLE else 28
    formula = "(1 + 2x) exp(x^2) erfc(x) = 1 + P((x - 2) / (x + 2))"
    yield Fit("Erfc", formula, (-1, (end - 2) / (end + 2)), lambda t: scaled(t) - 1, lambda t: 1 / scaled(t), 0.3)


def erf_piece(centre: float, step: float, terms: int) -> list[Number]:
    """erf(centre + x) = P(x). The first piece has no constant term, so that it keeps its relative error near zero."""
    if centre == 0:
        problem = Problem((0, step / 2), lambda x: mp.erf(x) / x, lambda x: 1)
        return [0, *problem.rounded(problem.solve(terms - 1), SINGLE)]
    problem = Problem((-step / 2, step / 2), lambda x: mp.erf(centre + x), lambda x: 1 / mp.erf(centre + x))
    return problem.rounded(problem.solve(terms), SINGLE)


def literals(coefficients: list[Number], bits: int) -> str:
    # Nine digits tell a float from its neighbours even after a stop in a double.
    return "{" + ", ".join(f"{float(c):.9g}" if bits == SINGLE else repr(float(c)) for c in coefficients) + "}"


def print_polynomials() -> None:
    formulas: dict[str, str] = {}
    fields: dict[str, list[str]] = {}
    for bits, field in ((SINGLE, "for_float"), (DOUBLE, "for_double")):
        for fit in (*exponentials(), *logarithms(bits), *trigonometric(), *error_functions(bits)):
            problem = Problem(fit.interval, fit.target, fit.weight)
            coefficients = problem.rounded(problem.shortest(fit.tolerance, bits), bits)
            formulas[fit.name] = fit.formula
            fields.setdefault(fit.name, []).append(f".{field} = {literals(coefficients, bits)},")
    for name, formula in formulas.items():
        print(f"/// {formula}\ninline constexpr Coefficients k{name}{{{' '.join(fields[name])}}};\n")


def print_erf_table() -> None:
    step, pieces, terms = 17 / 64, 16, 6
    rows = zip(*(erf_piece(piece * step, step, terms) for piece in range(pieces)), strict=True)
    print("/// erf(i * kErfStep + x) is the sum of kErfPieces[k][i] x^k, in float.")
    print(f"inline constexpr double kErfStep = {step};")
    print(f"inline constexpr std::array<std::array<float, {pieces}>, {terms}> kErfPieces{{{{")
    print("".join(literals(list(row), SINGLE) + ",\n" for row in rows) + "}};\n")


def main() -> None:
    print("// Written by scripts/fit_math.py, which holds each polynomial's interval and tolerance. Do not edit.")
    print("#pragma once\n\n#include <array>\n#include <initializer_list>\n\nnamespace fusee::codegen::math {\n")
    print("/// Those of a polynomial P, from the constant term up.\nstruct Coefficients {")
    print("std::initializer_list<double> for_float = {};\nstd::initializer_list<double> for_double = {};\n};\n")
    print_polynomials()
    print_erf_table()
    print("}  // namespace fusee::codegen::math")


if __name__ == "__main__":
    main()
