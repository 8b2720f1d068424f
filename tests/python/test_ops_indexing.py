"""Reads and writes at indices held in tensors, and questions about data."""

import math
from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F

from helpers import assert_compiles, assert_same
from op_rows import EVERY, NUMBERS, Index, Layout, Row, assert_raises_as_eager, each_resizable_row, each_row

MOVED = (torch.float32, torch.uint8)
SIGNED = (torch.float32, torch.int64)
REDUCTIONS = ("prod", "mean", "amax", "amin")


def masked_assignments(x: torch.Tensor, y: torch.Tensor) -> None:
    x[x > 0] = 3
    x[:, y > 0] = y[0]


ROWS = {
    "embedding": Row(lambda w, i: (F.embedding(i, w), F.embedding(i.int(), w)), (7, 19), Index((2, 3), 7)),
    "index": Row(lambda x, i: (x[i], x[:, i], x[..., i]), (4, 5, 6), Index((2, 9), 4, -4), dtypes=EVERY),
    "index_adjacent": Row(lambda x, i, j: x[:, i, j], (2, 4, 5, 3), Index((3, 1), 4), Index((6,), 5, -5)),
    "index_apart": Row(lambda x, i, j: x[:, i, :, j], (2, 4, 3, 5), Index((3, 1), 4), Index((6,), 5, -5)),
    "index_of_one": Row(lambda x, i: x[i], (1, 3), Index((5,), 1, -1)),
    "index_select": Row(lambda x, i: [x.index_select(d, i) for d in (0, -1)], (4, 5), Index((19,), 4), dtypes=MOVED),
    "gather": Row(lambda x, i: (x.gather(0, i), x.gather(-1, i)), (4, 21), Index((3, 19), 4), dtypes=MOVED),
    "take": Row(torch.take, (3, 4, 5), Index((2, 9), 60, -60), dtypes=MOVED, not_one=(3, 4, 5)),
    "zero_dim": Row(
        lambda x, i: (x.gather(0, i), x.index_select(0, i), x.take(i), x.index_add(0, i, x), x.scatter(0, i, 2)),
        (),
        Index((), 1),
    ),
    "no_indices": Row(
        lambda x, i: (x[i], x.index_select(1, i), x.gather(0, i), x.index_fill(0, i, 1), x.scatter(0, i, 1)),
        (3, 4),
        Index((0,), 1),
    ),
    "bucketize": Row(
        lambda x, edges: (torch.bucketize(x, edges), torch.bucketize(x, edges, right=True, out_int32=True)),
        (3, 19),
        (11,),
        dtypes=SIGNED,
        special=True,
    ),
    "searchsorted": Row(
        lambda rows, x, order: torch.searchsorted(rows, x, side="right", sorter=order),
        (3, 8),
        (3, 19),
        Index((3, 8), 8),
    ),
    "isin": Row(lambda x, y: [torch.isin(x, y, invert=how) for how in (False, True)], (3, 19), (6,), special=True),
    "index_put": Row(lambda x, i, v: x.index_put((i,), v), (5, 7), Index((3,), 5, -5), (7,), dtypes=EVERY),
    "index_put_accumulate": Row(
        lambda x, i, j, v: x.index_put_((i, j), v, True), (3, 4), Index((9,), 3), Index((9,), 4), (9,), dtypes=EVERY
    ),
    "index_put_mask": Row(masked_assignments, (3, 19), (19,), dtypes=MOVED),
    "index_add": Row(lambda x, i, v: x.index_add(1, i, v, alpha=2), (3, 4), Index((9,), 4), (3, 9), dtypes=NUMBERS),
    "index_copy": Row(lambda x, i, v: x.index_copy_(0, i, v), (5, 19), Index((1,), 5), (1, 19), dtypes=MOVED),
    "index_fill": Row(lambda x, i: x.index_fill(1, i, x[0, 0]).index_fill(0, i, 7), (5, 6), Index((2,), 5, -5)),
    "index_reduce": Row(
        lambda x, i, v: [x.index_reduce(0, i, v, how, include_self=own) for how in REDUCTIONS for own in (True, False)],
        (5, 3),
        Index((6,), 4),
        (6, 3),
        dtypes=SIGNED,
        not_one=(5,),
    ),
    "scatter": Row(lambda x, i, v: (x.scatter(1, i, v), x.scatter(0, i, 1)), (4, 5), Index((3, 4), 4), (4, 6)),
    "scatter_add": Row(lambda x, i, v: x.scatter_add(0, i, v), (4, 5), Index((9, 5), 4), (9, 5), dtypes=EVERY),
    "scatter_multiply": Row(lambda x, i: x.scatter(0, i, 3, reduce="multiply"), (4,), Index((9,), 4), dtypes=SIGNED),
    "scatter_reduce": Row(
        lambda x, i, v: [x.scatter_reduce(0, i, v, how, include_self=False) for how in ("sum", *REDUCTIONS)],
        (5, 3),
        Index((6, 3), 4),
        (6, 3),
        dtypes=SIGNED,
        special=True,
        not_one=(5,),
    ),
    "put": Row(
        lambda x, i, v: x.put(i, v, accumulate=True),
        (3, 4),
        Index((2, 3), 12, -12),
        (6,),
        dtypes=SIGNED,
        keep=(2, 3, 6),
        not_one=(4,),
    ),
}


@each_row(ROWS)
@pytest.mark.filterwarnings("ignore:index_reduce.. is in beta", "ignore:.*is non-contiguous")
def test_indexing(row: Row, dtype: torch.dtype, layout: Layout) -> None:
    row.check(dtype, layout)


@each_resizable_row(ROWS)
@pytest.mark.filterwarnings("ignore:index_reduce.. is in beta")
def test_indexing_at_changing_sizes(row: Row) -> None:
    row.check_changing_sizes()


@pytest.mark.parametrize(
    ("fn", "bad"),
    [
        (lambda x, i: x[i], 5),
        (lambda x, i: x[i], -6),
        (lambda x, i: x.take(i), 5),
        (lambda x, i: x.index_select(0, i), -1),
        (lambda x, i: x.gather(0, i), -1),
        (lambda x, i: F.embedding(i, x[:, None]), -1),
        (lambda x, i: x.index_put((i,), x[0]), 1 << 40),
        (lambda x, i: x.index_add(0, i, x[:3]), -1),
        (lambda x, i: x.index_copy(0, i, x[:3]), -1),
        (lambda x, i: x.index_fill(0, i, 1), -6),
        (lambda x, i: x.scatter(0, i, x), -1),
        (lambda x, i: F.nll_loss(x.expand(3, 5), i), 5),
    ],
)
def test_a_bad_index_raises(fn: Callable[..., Any], bad: int) -> None:
    x = torch.randn(5)
    assert_raises_as_eager(fn, (x, torch.tensor([0, 4, 2])), (x, torch.tensor([0, bad, 2])))


def test_a_mask_that_decides_a_size_is_left_to_aten() -> None:
    assert_compiles(lambda x: x[x > 0] * 2, torch.randn(9), aten_ops=["aten::index.Tensor"])


@pytest.mark.parametrize(
    ("ask", "traced", "other"),
    [
        (lambda x: bool(x.all()), [True, True], [True, False]),
        (lambda x: x.sum().item(), [1, 2], [1, 3]),
        (lambda x: math.copysign(1, x[0].item()), [0.0], [-0.0]),
        (lambda x: math.isnan(x[0].item()), [math.nan], [1.0]),
        (lambda x: torch.equal(x, x.flip(0)), [1.0, 1.0], [math.nan, math.nan]),
        (lambda x: torch.equal(x, x.flip(0)), [1, 2], [2, 2]),
        (lambda x: torch.allclose(x, x.flip(0)), [1.0, 1.000001], [1.0, math.inf]),
    ],
)
def test_an_answer_holds_only_while_the_data_gives_it(ask: Callable[..., Any], traced: Any, other: Any) -> None:
    compiled = assert_compiles(ask, torch.tensor(traced))
    assert_same(compiled(torch.tensor(other)), ask(torch.tensor(other)))


def test_an_assertion_on_data_raises() -> None:
    assert_raises_as_eager(lambda x: torch._assert_async(x > 0), (torch.tensor(1),), (torch.tensor(-1),))
