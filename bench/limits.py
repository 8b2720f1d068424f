"""The machine's FMA peak and bandwidth, and the least time in which they let a program run."""

import ctypes
import math
import os
import shlex
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from bench.onnx_export import tensors_in
from bench.program import Function
from bench.timing import wait_for_other_threads

TRIES = 4
FMA_STEPS = 5_000_000
WORKING_SETS = [1 << power for power in range(19, 30)]
"""In bytes. Many programs fit in a cache, so one figure for main memory would be no limit to them."""


@dataclass(frozen=True)
class Machine:
    flops: float
    """Of float32, per second, on all of PyTorch's threads."""
    bandwidths: dict[int, float]
    """Bytes read per second, by the size of the data that is read over and over."""

    def limits(self, function: Function, inputs: tuple[Any, ...]) -> dict[str, float]:
        """The seconds that the matmuls and convolutions need at the peak, and that touching the data once needs."""
        attention = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _attention_flops}
        with FlopCounterMode(display=False, custom_mapping=attention) as counter:
            results = function(*inputs)
        size = sum(tensor.nbytes for tensor in tensors_in((inputs, results, _weights_read(function))))
        working_set = max((known for known in self.bandwidths if known <= size), default=min(self.bandwidths))
        return {"FMA": counter.get_total_flops() / self.flops, "memory": size / self.bandwidths[working_set]}

    def __str__(self) -> str:
        largest = max(self.bandwidths)
        return (
            f"FMA peak {self.flops / 1e9:.0f} GFLOP/s, bandwidth {self.bandwidths[largest] / 1e9:.0f} GB/s "
            f"(in cache up to {max(self.bandwidths.values()) / 1e9:.0f} GB/s)"
        )


def measure_machine(scratch: Path) -> Machine:
    loops = _compile_loops(scratch)
    threads = torch.get_num_threads()
    parts = torch.ones(threads, max(WORKING_SETS) // threads // 64 * 64, dtype=torch.uint8)
    wait_for_other_threads()

    def bandwidth(size: int) -> float:
        passes, share = max(WORKING_SETS) // size, min(size // threads, parts.shape[1])
        return _best_rate(loops.read_memory, [(part.data_ptr(), share, passes) for part in parts])

    flops = _best_rate(loops.multiply_add, [(FMA_STEPS,)] * threads)
    return Machine(flops, {size: bandwidth(size) for size in WORKING_SETS})


def _compile_loops(scratch: Path) -> ctypes.CDLL:
    source, library = Path(__file__).with_suffix(".c"), scratch / "limits.so"
    flags = ["-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
    subprocess.run([*shlex.split(os.environ.get("CC", "cc")), *flags, str(source), "-o", str(library)], check=True)
    loops = ctypes.CDLL(str(library))
    loops.multiply_add.argtypes = [ctypes.c_size_t]
    loops.read_memory.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t]
    loops.multiply_add.restype = loops.read_memory.restype = ctypes.c_size_t
    return loops


def _best_rate(loop: Callable[..., int], arguments: Sequence[tuple[int, ...]]) -> float:
    """Runs the loop on a thread for each tuple of arguments. It returns its work, and the rate is that per second."""
    rates = []
    with ThreadPoolExecutor(len(arguments)) as pool:
        for _ in range(TRIES):
            start = time.perf_counter()
            work = sum(pool.map(lambda own: loop(*own), arguments))
            rates.append(work / (time.perf_counter() - start))
    return max(rates)


def _attention_flops(
    query: torch.Size, key: torch.Size, value: torch.Size, dropout: float = 0, is_causal: bool = False, **_: Any
) -> int:
    return math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1]) * (1 if is_causal else 2)


def _weights_read(function: Function) -> list[Tensor]:
    """Leaves out the tables of embeddings, of which a call reads a few rows, unless another layer shares them."""
    modules = function.modules() if isinstance(function, nn.Module) else ()
    layers = [layer for layer in modules if not isinstance(layer, nn.Embedding)]
    return list({weight for layer in layers for weight in layer.parameters(recurse=False)})
