"""Seeded random programs of views, writes, broadcasts and reductions, and their comparison with eager.

A program is traced on one set of values and replayed on another. Every fourth is symbolic: it also takes a float and
an int, and is called with several of them at several sizes.

The values are small multiples of a quarter, with a few NaNs and infinities, and a step is kept only if its result does
not depend on the order of a sum. So results must equal eager's exactly, and no step can blow a rounding error up into a
false alarm.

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
from random_steps import EAGER_ERRORS, STEPS, Scope
from random_symbols import SYMBOLIC_STEPS

SIZES = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 64, 65, 130)
FLOATS = (0.0, -0.0, 0.25, 0.5, 1.0, 2.0, -1.5, 3.75, -2.0, math.inf, math.nan)


@dataclasses.dataclass
class Argument:
    axes: tuple  # For each dimension, which size of the call it has; None for a size of one.
    dtype: torch.dtype
    order: tuple
    step: int

    def make(self, sizes, generator):
        shape = [1 if axis is None else sizes[axis] for axis in self.axes]
        stored = [shape[dim] for dim in self.order] + [self.step]
        values = torch.randint(-12, 13, stored, generator=generator)
        if self.dtype.is_floating_point:
            special = torch.tensor([math.nan, math.inf, -math.inf])[values % 3]
            values = torch.where(
                torch.rand(stored, generator=generator) < 0.3 / max(values.numel(), 1), special, values / 4
            )
        values = values > 0 if self.dtype == torch.bool else values.to(self.dtype)
        return values[..., 0].permute([self.order.index(dim) for dim in range(len(shape))])


@dataclasses.dataclass
class Call:
    seed: int
    sizes: tuple
    numbers: dict


@dataclasses.dataclass
class Program:
    dtypes = (torch.float32,) * 5 + (torch.float64, torch.int64, torch.int32, torch.uint8, torch.bool, torch.bfloat16)
    max_elements = 300_000
    max_further_results = 2

    seed: int
    arguments: list
    calls: list
    dynamic: bool | None
    lines: list
    results: list

    def source(self):
        header = f"def program({', '.join(self.inputs(self.calls[0]))}):"
        return "\n    ".join([header, *self.lines, f"return [{', '.join(self.results)}]"])

    def inputs(self, call):
        generator = torch.Generator().manual_seed(call.seed)
        tensors = {f"v{i}": argument.make(call.sizes, generator) for i, argument in enumerate(self.arguments)}
        return tensors | call.numbers

    def function(self):
        names = {"torch": torch, "F": F}
        exec(self.source(), names)
        return names["program"]

    def allows(self, line):
        """Whether a line that eager can run may follow those so far."""
        return True

    def assert_agrees(self, call, function, compiled):
        """Gives whether the call raised."""
        want_error, want = outcome(function, self.inputs(call))
        got_error, got = outcome(compiled, self.inputs(call))
        assert got_error == want_error, f"it raises {got_error}, not {want_error}"
        torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True, check_stride=not call.numbers)
        # At a size of one, eager may reshape an intermediate by a view where the trace copied it.
        if not (1 in call.sizes and re.search("reshape|flatten", self.source())):
            assert strides(got) == strides(want), f"the strides are {strides(got)}, not {strides(want)}"
        assert aliasing(got) == aliasing(want), "the results share memory differently"
        return want_error is not None

    def __str__(self):
        notes = [f"seed {self.seed}", f"dynamic={self.dynamic}", *self.arguments, *self.calls]
        return "\n".join([*(f"# {note}" for note in notes), self.source()])


def is_symbolic(seed):
    return seed % 4 == 3


def random_sizes(rng, rank, max_elements):
    sizes = [rng.choice(SIZES) for _ in range(rank)]
    if rng.random() < 0.15:
        sizes[rng.randrange(rank)] = rng.choice((257, 1000, 4096, 70_001))
    while math.prod(sizes) > max_elements // 2:
        sizes[rng.randrange(rank)] = rng.choice(SIZES[:4])
    return tuple(sizes)


def random_arguments(rng, rank, dtypes):
    arguments = []
    for _ in range(rng.randint(1, 3)):
        axes = range(rank)
        if arguments and rng.random() < 0.4:
            axes = [rng.choice((axis, None)) for axis in axes[rng.randint(0, 1) :]]
        order = rng.sample(range(len(axes)), len(axes)) if rng.random() < 0.25 else range(len(axes))
        arguments.append(Argument(tuple(axes), rng.choice(dtypes), tuple(order), rng.choice((1,) * 8 + (2, 3))))
    return arguments


def changing_calls(rng, first, max_elements):
    """Some of the sizes change from call to call. In the last two, they may be zero or one."""
    changing = rng.sample(range(len(first)), rng.randint(1, len(first)))
    for index in range(5):
        sizes = [max_elements]
        while math.prod(sizes) > max_elements // 2:
            drawn = [
                rng.choice((size, 1, 1, 0)) if index > 2 else size
                for size in random_sizes(rng, len(first), max_elements)
            ]
            sizes = [drawn[axis] if axis in changing else size for axis, size in enumerate(first)]
        yield Call(rng.getrandbits(32), tuple(sizes), {"a": rng.choice(FLOATS), "n": rng.randint(-3, 6)})


def generate(seed, kind=Program):
    """Tries steps in every call, and keeps those that eager accepts."""
    rng = random.Random(seed)
    sizes = random_sizes(rng, rng.choice((1, 2, 2, 2, 3, 3, 4)), kind.max_elements)
    if is_symbolic(seed):
        calls = list(changing_calls(rng, sizes, kind.max_elements))
        steps, dynamic = STEPS + SYMBOLIC_STEPS, rng.choice((True, True, None))
    else:
        calls, steps, dynamic = [Call(rng.getrandbits(32), sizes, {}) for _ in range(2)], STEPS, None
    program = kind(seed, random_arguments(rng, len(sizes), kind.dtypes), calls, dynamic, [], [])
    scope = Scope(rng, [program.inputs(call) for call in calls], kind.max_elements)
    length = rng.randint(2, 12)
    for _ in range(4 * length):
        if len(program.lines) < length and (line := scope.attempt(rng.choice(steps), program.allows)):
            program.lines.append(line)
    further = min(rng.randint(0, kind.max_further_results), len(scope.names))
    program.results = [scope.names[-1], *rng.sample(scope.names, further)]
    return program


def outcome(function, inputs):
    """The type of the error if there is one, and the results followed by the tensors that it was given."""
    tensors = [value for value in inputs.values() if isinstance(value, torch.Tensor)]
    try:
        return None, function(*inputs.values()) + tensors
    except fusee.Error:
        raise
    except EAGER_ERRORS as error:
        return type(error), tensors


def difference(program, compile=fusee.compile):
    """What is wrong with the compiled program; None if it agrees with eager."""
    function = program.function()
    compiled = compile(function, dynamic=program.dynamic, strict=True)
    for index, call in enumerate(program.calls):
        try:
            before = compiled.stats.compiled_calls
            has_raised = program.assert_agrees(call, function, compiled)
            if index == 0 or has_raised:
                continue
            # A guard on a symbol may have asked for a new trace, whose answer was eager's own.
            if call.numbers and compiled.stats.compiled_calls == before:
                program.assert_agrees(call, function, compiled)
            assert compiled.stats.compiled_calls == before + 1, compiled.stats
        except (AssertionError, fusee.Error) as error:
            return f"in call {index}: {error}"
    return None


def strides(tensors):
    """Those that tell elements apart."""
    return [[step for size, step in zip(x.shape, x.stride(), strict=True) if size > 1] for x in tensors if x.numel()]


def aliasing(tensors):
    addresses = [tensor.untyped_storage().data_ptr() for tensor in tensors if tensor.numel()]
    return [addresses.index(address) for address in addresses]


def simplifications(program):
    """The program without a call, with one result, without a line, or with an operand in the place of a value."""
    for index in range(len(program.calls) if len(program.calls) > 2 else 0):
        yield dataclasses.replace(program, calls=program.calls[:index] + program.calls[index + 1 :])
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
            Program.function(candidate)(*candidate.inputs(candidate.calls[0]).values())
        except (NameError, *EAGER_ERRORS):
            return False
        return difference(candidate, compile) is not None

    while smaller := next(filter(still_fails, simplifications(program)), None):
        program = smaller
    return program


def report(seed, compile=fusee.compile, kind=Program):
    """The shrunk program and its fault; None if the seed's program is right."""
    program = generate(seed, kind)
    if difference(program, compile) is None:
        return None
    program = shrink(program, compile)
    return f"{program}\n{difference(program, compile)}"


def main(kind=Program):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--symbolic", action="store_true", help="skip the seeds whose programs are constant")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    failures = 0
    seeds = [s for s in range(options.first, options.first + options.count) if is_symbolic(s) or not options.symbolic]
    for seed in seeds:
        print(f"seed {seed}", end="\r", file=sys.stderr)
        if text := report(seed, kind=kind):
            failures += 1
            print(text, end="\n\n", flush=True)
    print(f"{len(seeds) - failures} passed, {failures} failed")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
