"""A user's first program, for an environment that holds only fusee and what it requires."""

import sys
from pathlib import Path

import torch


def softsign(x):
    return x / (1 + x.abs())


x = torch.randn(5, 70)
through_dynamo = torch.compile(softsign, backend="fusee", options={"strict": True})
for _ in range(2):
    torch.testing.assert_close(through_dynamo(x), softsign(x))

fusee = sys.modules["fusee"]  # The entry point has imported it.
compiled = fusee.compile(softsign, strict=True)
for _ in range(2):
    torch.testing.assert_close(compiled(x), softsign(x))
assert (compiled.stats.compiled_calls, compiled.stats.kernels) == (1, 1), compiled.stats
assert "libLLVM" not in Path("/proc/self/maps").read_text()
print(f"{Path(fusee.__file__).parent} works with torch {torch.__version__}")
