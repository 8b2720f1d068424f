"""Imports the named libraries in that order, and has each one's own LLVM compile, twice and in turns.

python neighbours.py triton fusee numba
"""

import importlib
import os
import sys
import tempfile


def use_fusee(fusee, factor):
    import torch

    compiled = fusee.compile(lambda x: x * factor + 1, strict=True)
    x = torch.arange(100.0)
    compiled(x)
    assert compiled(x).tolist() == [i * factor + 1 for i in range(100)]
    assert (compiled.stats.compiled_calls, compiled.stats.kernels) == (1, 1), compiled.stats


def use_numba(numba, factor):
    compiled = numba.njit(lambda x: x * factor + 1)
    assert compiled(2.0) == 2 * factor + 1
    assert "mul" in compiled.inspect_asm(compiled.signatures[0])


def scale(pointer, factor):
    language.store(pointer, language.load(pointer) * factor)  # noqa: F821  (use_triton defines it)


def use_triton(triton, factor):
    """Compiling for a GPU that is named needs no device."""
    globals()["language"] = triton.language
    source = triton.compiler.ASTSource(
        triton.jit(scale), {"pointer": "*i32", "factor": "constexpr"}, {"factor": factor}
    )
    kernel = triton.compile(source, target=triton.backends.compiler.GPUTarget("cuda", 80, 32))
    assert f", {factor};" in kernel.asm["ptx"]


USES = {"fusee": use_fusee, "numba": use_numba, "triton": use_triton}

with tempfile.TemporaryDirectory() as cache:
    os.environ.update(TRITON_CACHE_DIR=cache, FUSEE_CACHE_MB="0")  # A cached kernel would leave LLVM idle.
    for factor in (37, 43):
        for name in sys.argv[1:]:
            USES[name](importlib.import_module(name), factor)
