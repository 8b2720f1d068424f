"""Addresses past 2^32, in memory that is mapped and hardly touched. See also slow_huge_tensors.py."""

import mmap
from collections.abc import Callable

import pytest
import torch
from torch import Tensor

import fusee

ROWS = 40
PITCH = (1 << 27) + 64


def untouched_zeros(count: int, dtype: torch.dtype = torch.uint8) -> Tensor:
    no_reserve = 0x4000  # Linux's MAP_NORESERVE, which Python 3.11 does not name.
    return torch.frombuffer(mmap.mmap(-1, count * dtype.itemsize, flags=mmap.MAP_PRIVATE | no_reserve), dtype=dtype)


def table_of(pitch: int, seed: int) -> Tensor:
    """Only the ends of its rows hold anything, and that adds up exactly."""
    torch.manual_seed(seed)
    table = untouched_zeros(ROWS * pitch, torch.float32).view(ROWS, pitch)
    table[:, -32:] = torch.randint(-4, 5, (ROWS, 32))
    return table


USES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "offset": lambda table, rows: table[-1, -32:] * 2,
    "stride": lambda table, rows: table[:, -1] + table[:, -2].flip(0),
    "transpose": lambda table, rows: table[:, -32:].t().contiguous(),
    "argmax": lambda table, rows: table[:, -32:].argmax(0),
    "gather": lambda table, rows: table[rows, -3] + table.view(-1)[(rows + 1) * table.size(1) - 1],
    "scatter": lambda table, rows: table.index_put_((rows, rows * 0 - 2), rows.float(), accumulate=True)[-1, -2] + 1,
    "write": lambda table, rows: table[:, -5].add_(1) * 2,
    "product": lambda table, rows: table[:, -32:] @ table[:, -32:].t() @ table[:, -32:],
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
@pytest.mark.parametrize("first_pitch", [PITCH, 50], ids=["constant", "traced_small"])
def test_distant_elements_are_found(use: Callable[[Tensor, Tensor], Tensor], first_pitch: int) -> None:
    rows = torch.arange(ROWS).flip(0)
    compiled = fusee.compile(use, dynamic=first_pitch != PITCH, strict=True)
    compiled(table_of(first_pitch, seed=0), rows)
    ours, eagers = table_of(PITCH, seed=1), table_of(PITCH, seed=1)

    assert torch.equal(compiled(ours, rows), use(eagers, rows))
    assert torch.equal(ours[:, -32:], eagers[:, -32:])
    assert (compiled.stats.traces, compiled.stats.compiled_calls, compiled.stats.aten_ops) == (1, 1, [])
