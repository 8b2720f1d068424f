"""A tracing JIT that compiles PyTorch programs to fused machine code."""

from pathlib import Path

from fusee import _torch_check  # noqa: F401  (must come before the extension)

# isort: split
from fusee import _core, _higher_order, _jagged  # noqa: F401  (its hooks must be in place before any trace)
from fusee._compile import CompiledFunction, CompiledModule, compile
from fusee._core import EagerWarning, Error, Loaded, Stats
from fusee._explain import Explanation, explain
from fusee._records import Record
from fusee._saved import load, save
from fusee._trace import Graph, trace

_higher_order.let_fall_through()

#: Add this to CMAKE_PREFIX_PATH, and `find_package(fusee)` finds the C++ library.
cmake_prefix_path = str(Path(_core.__file__).parent / "share/cmake")

__all__ = [
    "CompiledFunction",
    "CompiledModule",
    "EagerWarning",
    "Error",
    "Explanation",
    "Graph",
    "Loaded",
    "Record",
    "Stats",
    "cmake_prefix_path",
    "compile",
    "explain",
    "load",
    "save",
    "trace",
]
