"""A seeded slice of PyTorch's OpInfo suite. `make operators` runs all of it."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "options",
    [
        "--dtype float32 --part 1/8",
        "--dtype float64 --part 2/16 --noncontiguous",
        "--dtype int64 --part 3/16",
        "--dtype bool --part 4/16 --noncontiguous",
        "--resize --permute --part 1/24",
        "--gradients outside --resize --part 1/64",
    ],
)
def test_no_operator_is_wrong(options: str) -> None:
    # In a process of its own, as importing the suite changes torch's global settings.
    command = [sys.executable, "-m", "scripts.opinfo", "--samples", "3", *options.split()]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert " generated\n" in run.stdout, run.stdout
