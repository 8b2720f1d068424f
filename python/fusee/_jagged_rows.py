"""Reductions over the sequences of a jagged tensor, as scatters of its packed rows. They answer as padding would."""

import dataclasses
from typing import Any

import torch
from torch import Tensor


@dataclasses.dataclass(frozen=True)
class Rows:
    values: Tensor
    """With the packed dimension first."""
    offsets: Tensor
    lengths: Tensor
    width: int
    """The length that PyTorch would pad to."""
    sequences: Tensor
    """That of each row. A row that is in none has the number of sequences."""

    def combine(self, reduction: str, rows: Tensor, start: Tensor | float) -> Tensor:
        """One row for each sequence. `start` takes part in each, and broadcasts to the result."""
        result = rows.new_zeros((self.offsets.shape[0], *rows.shape[1:]))
        result[:-1] = start
        return result.scatter_reduce(0, _down(self.sequences, rows).expand_as(rows), rows, reduction)[:-1]

    def spread(self, per_sequence: Tensor) -> Tensor:
        """For each row, what its sequence has."""
        return per_sequence.index_select(0, self.sequences.clamp(max=per_sequence.shape[0] - 1))

    def accumulate(self, reduction: str, dtype: torch.dtype | None) -> Tensor:
        """A scatter adds one row after another, and needs float64 to be as exact as a sum is."""
        dtype = dtype or (self.values.dtype if self.values.is_floating_point() else torch.int64)
        wide = torch.promote_types(dtype, torch.float64 if dtype.is_floating_point else torch.int64)
        return self.combine(reduction, self.values.to(dtype).to(wide), int(reduction == "prod")).to(dtype)

    def truth(self, reduction: str) -> Tensor:
        found = self.combine(reduction, (self.values != 0).to(torch.uint8), int(reduction == "amin"))
        return found if self.values.dtype == torch.uint8 else found.bool()

    def extreme(self, reduction: str, padding: float) -> Tensor:
        """The padding of floats is finite, so it beats an infinity in each sequence that has any."""
        values, is_least = self.values, reduction == "amin"
        if values.dtype == torch.bool:
            return self.truth(reduction)
        if not values.is_floating_point():
            limits = torch.iinfo(values.dtype)
            return self.combine(reduction, values, limits.max if is_least else limits.min)
        is_padded = _down(self.lengths < self.width, values)
        start = torch.where(is_padded, values.new_full((), padding), torch.inf if is_least else -torch.inf)
        return self.combine(reduction, values, start)

    def extreme_and_position(self, reduction: str, padding: float) -> tuple[Tensor, Tensor]:
        """The first of equal extremes wins, and the padding comes last."""
        best = self.extreme(reduction, padding)
        values = self.values
        positions = torch.arange(values.shape[0], device=values.device) - self.spread(self.offsets[:-1])
        is_best = (values == self.spread(best)) | values.isnan()
        candidates = torch.where(is_best, _down(positions, values), torch.iinfo(torch.int64).max)
        return best, self.combine("amin", candidates, _down(self.lengths, values))


def _down(vector: Tensor, rows: Tensor) -> Tensor:
    return vector.view(-1, *[1] * (rows.dim() - 1))


def rows_of(x: Any, covers_all: bool = False) -> Rows | None:
    """None unless x has rows and no holes, and its sequences lie in order, fit their padding and maybe cover all rows.

    The offsets are checked by an assertion, so that PyTorch answers a later call that breaks it.
    """
    values, offsets = x._values.movedim(x._ragged_idx - 1, 0), x._offsets.long()
    total = values.shape[0]
    width = x._values.shape[0] if x._max_seqlen_tensor is None else x._max_seqlen
    if x._lengths is not None or values.is_complex() or total == 0 or width == 0 or offsets.shape[0] < 2:
        return None
    starts, ends = offsets[:-1], offsets[1:]
    lengths = ends - starts
    is_valid = (starts >= 0) & (lengths >= 0) & (lengths <= width) & (ends <= total)
    if covers_all:
        is_valid = is_valid & (lengths.sum() == total)
    try:
        torch._assert_async(is_valid.all())
    except RuntimeError:
        return None
    positions = torch.arange(total, device=values.device)
    sequences = torch.searchsorted(ends.contiguous(), positions, right=True)
    return Rows(values, offsets, lengths, width, sequences.masked_fill(positions < offsets[0], lengths.shape[0]))
