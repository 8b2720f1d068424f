"""What a user's type checker must make of the installed package. With --strict, a needless ignore is an error."""

from typing import assert_type

import torch

import fusee


@fusee.compile
def scale(x: torch.Tensor, factor: float) -> torch.Tensor:
    return x * factor


assert_type(scale(torch.ones(3), 2.0), torch.Tensor)
assert_type(scale.stats.traces, int)
assert_type(fusee.trace(torch.sin, torch.ones(3)).ops, list[str])
assert_type(fusee.cmake_prefix_path, str)
scale(torch.ones(3), "twice")  # type: ignore[arg-type]
fusee.compile(torch.sin, strict="yes")  # type: ignore[call-overload]
