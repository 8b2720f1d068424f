"""Factories, copies and rearrangements."""

import math

import torch
import torch.nn.functional as F

from op_rows import EVERY, HALVES, NUMBERS, Layout, Row, each_resizable_row, each_row

MOVED = (torch.float32, torch.uint8)

ROWS = {
    "constants": Row(lambda: (torch.zeros(2, 3), torch.ones(0), torch.full((), 7), torch.scalar_tensor(-math.inf))),
    "like": Row(lambda x: (torch.zeros_like(x), torch.ones_like(x), torch.full_like(x, 2.7)), (3, 5), dtypes=EVERY),
    "new": Row(lambda x: (x.new_zeros(3), x.new_ones(2, 2), x.new_full((4,), 3)), (2,), dtypes=MOVED),
    "empty": Row(
        lambda x: (torch.empty(3, 5).copy_(x), torch.empty_like(x).fill_(2), x.new_empty(4).zero_()),
        (3, 5),
        keep=(3, 5),
    ),
    "fill_tensor": Row(lambda x, value: x.fill_(value), (3, 5), (), dtypes=MOVED),
    "arange": Row(lambda: (torch.arange(19), torch.arange(2, 9.5), torch.arange(7, -7, -3), torch.arange(0))),
    "arange_floats": Row(lambda: (torch.arange(0.1, 9, 0.37), torch.arange(0, 5, 0.5, dtype=torch.bfloat16))),
    "linspace": Row(lambda: [torch.linspace(-3.1, 7.3, steps) for steps in (0, 1, 2, 37)]),
    "linspace_tensors": Row(lambda a, b: torch.linspace(a, b, 9, dtype=a.dtype), (), ()),
    "logspace": Row(lambda: torch.logspace(-2, 3, 11, base=2.5)),
    "eye": Row(lambda: (torch.eye(5), torch.eye(1, 3, dtype=torch.bool), torch.eye(0, 2))),
    "to": Row(lambda x: [x.abs().to(dtype) for dtype in EVERY + HALVES], (3, 7), dtypes=NUMBERS + HALVES),
    "clone": Row(
        lambda x: (x.clone(), x.contiguous(memory_format=torch.channels_last)),
        (2, 3, 4, 5),
        dtypes=MOVED,
        not_one=(3, 4, 5),
    ),
    "copy": Row(lambda x, y: x.copy_(y.long()), (3, 5), (5,), dtypes=MOVED),
    "cat": Row(lambda a, b: (torch.cat([a, b, a], -1), torch.cat([b, b])), (3, 5), (3, 17), dtypes=EVERY + HALVES),
    "cat_promotes": Row(lambda a: torch.cat([a.int(), a, a > 0]), (7,)),
    "cat_empty": Row(lambda a, b, c: (torch.cat([a, b, c], 1), torch.cat([b, b])), (2, 3), (0,), (2, 0)),
    "stack": Row(lambda a, b: [torch.stack([a, b], dim) for dim in (0, 1, -1)], (3, 5), (3, 5), dtypes=MOVED),
    "stack_zero_dim": Row(lambda a, b: torch.stack([a, b]), (), ()),
    "block_diag": Row(torch.block_diag, (2, 3), (), (4,), (0, 2), (3, 1), dtypes=MOVED),
    "constant_pad": Row(
        lambda x: (F.pad(x, (1, 2, 0, 3), value=4), F.pad(x, (-1, 2, -2, 0))), (2, 4, 5), dtypes=EVERY, not_one=(4,)
    ),
    "constant_pad_empty": Row(lambda x: F.pad(x, (1, 2), value=4), (2, 0)),
    "reflection_pad": Row(
        lambda x: [F.pad(x, (2, 1) * n, "reflect") for n in (2, 3)], (2, 3, 4, 19), not_one=(3, 4, 19)
    ),
    "replication_pad": Row(lambda x: [F.pad(x, (3, -1) * n, "replicate") for n in (1, 2)], (2, 4, 19)),
    "flip": Row(lambda x: (x.flip(0), x.flip(-1, 1)), (2, 3, 19), dtypes=MOVED),
    "rot90": Row(lambda x: [x.rot90(k, (2, 0)) for k in (-1, 0, 1, 2)], (2, 3, 5), dtypes=MOVED),
    "roll": Row(lambda x: (x.roll(4), x.roll((1, -21), (0, 1)), x.roll(3, 0)), (3, 19), dtypes=MOVED),
    "repeat": Row(lambda x: (x.repeat(2, 3), x.repeat(2, 1, 4), x.repeat(0, 1)), (3, 1), dtypes=MOVED),
    "triangles": Row(lambda x: (x.tril(), x.triu(2), x.tril(-9)), (2, 5, 19), dtypes=EVERY, special=True),
    "diag_embed": Row(lambda x: (x.diag_embed(), x.diag_embed(2, 0, 2), x.diag_embed(-1, 2, 1)), (2, 3), dtypes=MOVED),
    "pixel_shuffle": Row(
        lambda x: (F.pixel_shuffle(x, 2), F.pixel_unshuffle(x, 3)),
        (2, 8, 3, 6),
        dtypes=MOVED,
        keep=(3, 6),
        not_one=(8,),
    ),
    "channel_shuffle": Row(lambda x: F.channel_shuffle(x, 2), (2, 6, 3, 5), dtypes=MOVED, not_one=(6,)),
    "reshaped_copies": Row(
        lambda x: (torch.view_copy(x, (5, 3)), torch.squeeze_copy(x), torch.expand_copy(x, (2, 3, 4, 5))),
        (3, 1, 5),
        keep=(3, 5),
    ),
    "permuted_copies": Row(
        lambda x: (torch.t_copy(x[0]), torch.transpose_copy(x, 0, -1), torch.permute_copy(x, (1, -1, 0))), (2, 3, 5)
    ),
    "partial_copies": Row(
        lambda x: (x.narrow_copy(1, -3, 2), torch.diagonal_copy(x, -1, 2, 1), torch.unfold_copy(x, 2, 3, 2)),
        (2, 4, 7),
        not_one=(4, 7),
    ),
    "split_copies": Row(
        lambda x: (torch.split_with_sizes_copy(x, (1, 0, 4), 1), torch.unbind_copy(x)), (2, 5), keep=(2, 5)
    ),
    "part_scatters": Row(
        lambda x, v: (x.slice_scatter(x[:, :2], 1, -4, None, 2), x.select_scatter(v, 1, -2), x.diagonal_scatter(v, 1)),
        (3, 5),
        (3,),
        not_one=(5,),
    ),
    "zero_dim": Row(lambda x: (x.flip(0), x.roll(1), x.repeat(3), x.clone()), (), dtypes=MOVED),
    "no_elements": Row(lambda x: (x.flip(0), x.roll(1, 1), x.repeat(2, 2), x.tril(), x.diag_embed(1)), (3, 0)),
}


@each_row(ROWS)
def test_movement(row: Row, dtype: torch.dtype, layout: Layout) -> None:
    row.check(dtype, layout)


@each_resizable_row(ROWS)
def test_movement_at_changing_sizes(row: Row) -> None:
    row.check_changing_sizes()
