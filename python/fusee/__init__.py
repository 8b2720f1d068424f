"""A tracing JIT that compiles PyTorch programs to fused machine code."""

from pathlib import Path

import torch  # noqa: F401  (loads the libraries that the extension links to)

from fusee import _core, _higher_order, _jagged  # noqa: F401  (its hooks must be in place before any trace)
from fusee._compile import CompiledFunction, CompiledModule, compile
from fusee._core import EagerWarning, Error, Stats
from fusee._trace import Graph, trace

_higher_order.let_fall_through()

#: Add this to CMAKE_PREFIX_PATH, and `find_package(fusee)` finds the C++ library.
cmake_prefix_path = str(Path(_core.__file__).parent / "share/cmake")

__all__ = [
    "CompiledFunction",
    "CompiledModule",
    "EagerWarning",
    "Error",
    "Graph",
    "Stats",
    "cmake_prefix_path",
    "compile",
    "trace",
]
