"""Seeded random programs of views, writes, broadcasts and reductions, and their comparison with eager.

A program is traced on one set of values and replayed on another. The values are small multiples of a quarter, with a
few NaNs and infinities, and a step is kept only if its result does not depend on the order of a sum. So results must
equal eager's exactly, and no step can blow a rounding error up into a false alarm.

Run it for a range of seeds with `python tests/python/random_programs.py FIRST COUNT`.
"""

import argparse
import dataclasses
import math
import random
import re
import sys
import warnings

import torch
import torch.nn.functional as F

import fusee
from random_steps import STEPS, Scope

SIZES = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 64, 65, 130)
DTYPES = (torch.float32,) * 5 + (torch.float64, torch.int64, torch.int32, torch.uint8, torch.bool, torch.bfloat16)
MAX_ELEMENTS = 300_000


@dataclasses.dataclass
class Argument:
    shape: tuple
    dtype: torch.dtype
    order: tuple
    step: int

    def make(self, generator):
        stored = [self.shape[dim] for dim in self.order] + [self.step]
        values = torch.randint(-12, 13, stored, generator=generator)
        if self.dtype.is_floating_point:
            special = torch.tensor([math.nan, math.inf, -math.inf])[values % 3]
            values = torch.where(
                torch.rand(stored, generator=generator) < 0.3 / max(values.numel(), 1), special, values / 4
            )
        values = values > 0 if self.dtype == torch.bool else values.to(self.dtype)
        return values[..., 0].permute([self.order.index(dim) for dim in range(len(self.shape))])


@dataclasses.dataclass
class Program:
    seed: int
    arguments: list
    lines: list
    results: list

    def source(self):
        header = f"def program({', '.join(f'v{i}' for i in range(len(self.arguments)))}):"
        return "\n    ".join([header, *self.lines, f"return [{', '.join(self.results)}]"])

    def inputs(self, call):
        generator = torch.Generator().manual_seed(2 * self.seed + call)
        return [argument.make(generator) for argument in self.arguments]

    def function(self):
        names = {"torch": torch, "F": F}
        exec(self.source(), names)
        return names["program"]

    def __str__(self):
        return "\n".join([f"# seed {self.seed}", *(f"# {argument}" for argument in self.arguments), self.source()])


def random_arguments(rng):
    shape = [rng.choice(SIZES) for _ in range(rng.choice((1, 2, 2, 2, 3, 3, 4)))]
    if rng.random() < 0.15:
        shape[rng.randrange(len(shape))] = rng.choice((257, 1000, 4096, 70_001))
    while math.prod(shape) > MAX_ELEMENTS // 2:
        shape[rng.randrange(len(shape))] = rng.choice(SIZES[:4])
    arguments = []
    for _ in range(rng.randint(1, 3)):
        own = (
            shape
            if not arguments or rng.random() < 0.6
            else [rng.choice((size, 1)) for size in shape[rng.randint(0, 1) :]]
        )
        order = rng.sample(range(len(own)), len(own)) if rng.random() < 0.25 else range(len(own))
        arguments.append(Argument(tuple(own), rng.choice(DTYPES), tuple(order), rng.choice((1,) * 8 + (2, 3))))
    return arguments


def generate(seed):
    """Tries steps on both sets of values, and keeps those that eager accepts."""
    rng = random.Random(seed)
    program = Program(seed, random_arguments(rng), [], [])
    scope = Scope(rng, [program.inputs(call) for call in range(2)], MAX_ELEMENTS)
    length = rng.randint(2, 12)
    for _ in range(4 * length):
        if len(program.lines) < length and (line := scope.attempt(rng.choice(STEPS))):
            program.lines.append(line)
    program.results = [scope.names[-1], *rng.sample(scope.names, min(rng.randint(0, 2), len(scope.names)))]
    return program


def difference(program, compile=fusee.compile):
    """What is wrong with the compiled program; None if it agrees with eager."""
    function = program.function()
    compiled = compile(function, strict=True)
    for call in range(2):
        want_inputs, got_inputs = program.inputs(call), program.inputs(call)
        want = function(*want_inputs) + want_inputs
        try:
            got = compiled(*got_inputs) + got_inputs
            torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True, check_stride=True)
            assert aliasing(got) == aliasing(want), "the results share memory differently"
            assert compiled.stats.compiled_calls == call, compiled.stats
        except (AssertionError, fusee.Error) as error:
            return str(error)
    return None


def aliasing(tensors):
    addresses = [tensor.untyped_storage().data_ptr() for tensor in tensors if tensor.numel()]
    return [addresses.index(address) for address in addresses]


def simplifications(program):
    """The program with one result, without a line, or with an operand in the place of a line's value."""
    for index, line in enumerate(program.lines):
        name, *operands = re.findall(r"\bv\d+\b", line)
        if line.startswith(f"{name} = ") and len(program.results) > 1:
            yield dataclasses.replace(program, results=[name])
        rest = program.lines[:index] + program.lines[index + 1 :]
        for stand_in in [name, *operands]:
            lines, results = (
                [re.sub(rf"\b{name}\b", stand_in, text) for text in texts] for texts in (rest, program.results)
            )
            yield dataclasses.replace(program, lines=lines, results=results)


def shrink(program, compile=fusee.compile):
    """Simplifies the program for as long as it still differs from eager."""

    def still_fails(candidate):
        try:
            return difference(candidate, compile) is not None
        except (NameError, RuntimeError, IndexError, TypeError, ValueError):
            return False

    while smaller := next(filter(still_fails, simplifications(program)), None):
        program = smaller
    return program


def report(seed, compile=fusee.compile):
    """The shrunk program and its fault; None if the seed's program is right."""
    program = generate(seed)
    if difference(program, compile) is None:
        return None
    program = shrink(program, compile)
    return f"{program}\n{difference(program, compile)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    failures = 0
    for seed in range(options.first, options.first + options.count):
        print(f"seed {seed}", end="\r", file=sys.stderr)
        if text := report(seed):
            failures += 1
            print(text, end="\n\n", flush=True)
    print(f"{options.count - failures} passed, {failures} failed")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
