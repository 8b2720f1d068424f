"""Random programs that are also differentiated: inside the compiled function, outside of it, or twice.

Sums in a backward pass are not exact, so where a gradient differs from eager's, the run in float64 is the judge.

Run it for a range of seeds with `PYTHONPATH=. python tests/python/random_gradients.py FIRST COUNT`.
"""

import dataclasses
import random
import re
import sys

import torch

from random_programs import Program, aliasing, main, outcome
from scripts.gradients import Passes

PASSES = [Passes(1, 0)] * 3 + [Passes(0, 1)] * 5 + [Passes(2, 0), Passes(1, 1), Passes(0, 2)]
# What the caller does with a result decides whether its gradient is there, and how it is laid out.
USES = [lambda x: x] * 3 + [torch.Tensor.detach, torch.sum, lambda x: x.transpose(0, -1)]


class DifferentiatedProgram(Program):
    dtypes = (torch.float32,) * 6 + (torch.float64, torch.float64, torch.int64)
    max_elements = 10_000
    max_further_results = 4

    @property
    def passes(self):
        return PASSES[self.seed % len(PASSES)]

    def __str__(self):
        return f"# {self.passes}\n{super().__str__()}"

    def function(self):
        return self.passes.inner(super().function())

    def allows(self, line):
        """Half types would make much of a last bit. A write must leave alone what autograd keeps."""
        return "float16" not in line and (bool(defined([line])) or self._can_be_differentiated_with(line))

    def assert_agrees(self, call, function, compiled):
        want_error, want = outcome(self._as_called(function, call), self.inputs(call))
        got_error, got = outcome(self._as_called(compiled, call), self.inputs(call))
        assert got_error == want_error, f"it raises {got_error}, not {want_error}"
        for index, (ours, eager) in enumerate(zip(got, want, strict=True)):
            try:
                torch.testing.assert_close(ours, eager, equal_nan=True)
            except AssertionError as error:
                if not is_as_accurate(ours, eager, self._in_float64(function, call)[index]):
                    raise AssertionError(f"value {index}: {error}") from error
        forward = slice(len(self.results) + 1)
        assert aliasing(tensors(got[forward])) == aliasing(tensors(want[forward])), (
            "the results share memory differently"
        )
        return want_error is not None

    def _as_called(self, function, call, uses=USES):
        inputs = self.inputs(call).values()
        needs = [torch.is_tensor(x) and x.is_floating_point() for x in inputs]
        if sum(needs) > 1 and self.seed % 3 == 0:
            needs[needs.index(True)] = False

        def used(*arguments):
            rng = random.Random(call.seed)
            return [rng.choice(uses)(x) if torch.is_tensor(x) and x.requires_grad else x for x in function(*arguments)]

        return self.passes.outer(used, needs)

    def _in_float64(self, function, call):
        inputs = self.inputs(call)
        wide = {name: x.double() for name, x in inputs.items() if torch.is_tensor(x) and x.is_floating_point()}
        return outcome(self._as_called(function, call), inputs | wide)[1]

    def _can_be_differentiated_with(self, line):
        longer = dataclasses.replace(self, lines=[*self.lines, line], results=defined(self.lines))
        using_all = longer._as_called(longer.function(), self.calls[0], USES[:1])
        return outcome(using_all, self.inputs(self.calls[0]))[0] is None


def defined(lines):
    return [match[1] for line in lines if (match := re.match(r"(v\d+) = ", line))]


def tensors(values):
    return [value for value in values if torch.is_tensor(value)]


def is_as_accurate(ours, eager, exact):
    """Whether NaNs and infinities agree, and the worst error is like eager's, or a few roundings of the largest."""
    if not all(map(torch.is_tensor, (ours, eager, exact))) or not ours.shape == eager.shape == exact.shape:
        return False
    finite = eager.isfinite()
    if ours.dtype != eager.dtype or not torch.allclose(ours[~finite], eager[~finite], equal_nan=True):
        return False
    ours, eager, exact = (x[finite].double() for x in (ours, eager, exact))
    return (ours - exact).abs().max() <= 2 * (eager - exact).abs().max() + 1e-6 * exact.abs().max()


if __name__ == "__main__":
    sys.exit(main(DifferentiatedProgram))
