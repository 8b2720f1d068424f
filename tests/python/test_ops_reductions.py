"""Reductions, softmax, norms and losses."""

import math
from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F

from helpers import assert_compiles
from op_rows import EVERY, FLOAT32, FLOATS, Index, Layout, Row, assert_raises_as_eager, each_resizable_row, each_row

BLOCK = (3, 5, 19)
REALS = (*FLOATS, torch.bfloat16)
ORDERS = (0, 1, 2, 3, -1.5, math.inf, -math.inf)


def over_dims(reduce: Callable[..., Any], dtypes: tuple[torch.dtype, ...] = EVERY, special: bool = True) -> Row:
    return Row(lambda x: (reduce(x, dim=-1), reduce(x, dim=1, keepdim=True)), BLOCK, dtypes=dtypes, special=special)


def in_each_reduction(loss: Callable[..., Any], *operands: Any, **options: Any) -> Row:
    return Row(lambda *args: [loss(*args, reduction=how) for how in ("none", "mean", "sum")], *operands, **options)


ROWS = {
    "sum": over_dims(torch.sum, (*EVERY, torch.bfloat16)),
    "nansum": over_dims(torch.nansum),
    "prod": over_dims(torch.prod),
    "mean": over_dims(torch.mean, REALS),
    **{name: over_dims(getattr(torch, name)) for name in ("amax", "amin", "aminmax", "max", "min", "all", "any")},
    **{name: over_dims(getattr(torch, name), (torch.float32, torch.int8)) for name in ("argmax", "argmin")},
    **{name: over_dims(getattr(torch, name), REALS) for name in ("var", "std", "logsumexp")},
    **{name: over_dims(getattr(torch, name), FLOATS, special=False) for name in ("var_mean", "std_mean")},
    "whole": Row(lambda x: (x.sum(), x.mean(), x.max(), x.min(), x.argmax(), x.std(), x.any(), x[0, 0].prod()), BLOCK),
    "several_dims": Row(lambda x: (x.sum((2, 0)), x.amax((0, 1)), x.var((0, -1), correction=0), x.all(())), BLOCK),
    "sum_dtype": Row(lambda x: (x.sum(1, dtype=torch.int8), x.mean(0, dtype=torch.float64)), BLOCK, dtypes=FLOAT32),
    "count_nonzero": Row(lambda x: (x.count_nonzero(), x.count_nonzero(1)), BLOCK, dtypes=EVERY, special=True),
    "zero_dim": Row(lambda x: (x.sum(0), x.max(0), x.argmin(), x.softmax(0), x.norm(), x.logsumexp(0)), ()),
    "no_elements": Row(lambda x: (x.sum(1), x.prod(), x.mean(1), x.all(1), x.amax(0), x.logsumexp(1)), (3, 0)),
    "trace": Row(torch.trace, (5, 7), dtypes=(torch.float32, torch.int32)),
    "vector_norm": Row(lambda x: [torch.linalg.vector_norm(x, p, -1) for p in ORDERS], BLOCK, special=True),
    "dist": Row(lambda a, b: (a.dist(b), a.dist(b, 1)), BLOCK, (19,)),
    "softmax": Row(lambda x: (x.softmax(-1), x.softmax(0)), BLOCK, dtypes=REALS, special=True),
    "log_softmax": Row(lambda x: (x.log_softmax(-1), x.log_softmax(0)), BLOCK, special=True),
    "safe_softmax": Row(lambda x: torch._safe_softmax(x.masked_fill(x < 0.5, -math.inf), 0), BLOCK),
    "layer_norm": Row(lambda x, w, b: torch.native_layer_norm(x, w.shape, w, b, 1e-5), BLOCK, (19,), (19,)),
    "layer_norm_parts": Row(
        lambda x, w: (F.layer_norm(x, x.shape[1:]), F.layer_norm(x, w.shape, w), F.layer_norm(x, w.shape, None, w)),
        BLOCK,
        (19,),
    ),
    "rms_norm": Row(lambda x, w: F.rms_norm(x, w.shape, w), BLOCK, (19,), dtypes=REALS),
    "group_norm": Row(
        lambda x, w, b: (F.group_norm(x, 2, w, b), F.group_norm(x, 6)),
        (2, 6, 3, 7),
        (6,),
        (6,),
        keep=(6,),
        not_one=(7,),
    ),
    "batch_norm": Row(lambda x, m, v: F.batch_norm(x, m, v.exp(), v, m), BLOCK, (5,), (5,), dtypes=REALS),
    "batch_norm_of_batch": Row(lambda x, w: F.batch_norm(x, None, None, w, training=True), BLOCK, (5,), not_one=(19,)),
    "batch_norm_training": Row(
        lambda x, m, v: F.batch_norm(x, m, v, training=True, momentum=0.3), BLOCK, (5,), (5,), not_one=(19,)
    ),
    "instance_norm": Row(F.instance_norm, BLOCK, not_one=(19,)),
    "renorm": Row(lambda x: x.renorm(2, 1, 7.5), BLOCK),
    "weight_norm": Row(lambda v, g: torch._weight_norm(v.contiguous(), g.contiguous()), (5, 19), (5, 1)),
    "cross_entropy": in_each_reduction(F.cross_entropy, (7, 19), Index((7,), 19)),
    "nll_loss_weighted": in_each_reduction(
        lambda x, t, w, **how: F.nll_loss(x, t, w.abs(), ignore_index=-1, **how), (9, 4), Index((9,), 4, -1), (4,)
    ),
    "nll_loss_image": in_each_reduction(F.nll_loss, (2, 4, 3, 5), Index((2, 3, 5), 4)),
    "nll_loss_one_sample": in_each_reduction(F.nll_loss, (4,), Index((), 4)),
    "multi_margin_loss": in_each_reduction(
        lambda x, t, w, **how: F.multi_margin_loss(x, t, 2, 0.7, w, **how), (9, 4), Index((9,), 4), (4,)
    ),
    **{
        name: in_each_reduction(getattr(F, name), (3, 19), (3, 19), not_one=(3, 19))
        for name in ("mse_loss", "smooth_l1_loss", "huber_loss", "soft_margin_loss")
    },
    "binary_cross_entropy": in_each_reduction(
        lambda x, t, **how: F.binary_cross_entropy(x.clamp(0, 1), t.sigmoid(), t.abs(), **how),
        (3, 19),
        (3, 19),
        not_one=(3, 19),
    ),
    "binary_cross_entropy_with_logits": in_each_reduction(
        lambda x, t, **how: F.binary_cross_entropy_with_logits(x, t, t[0], pos_weight=t[-1], **how), (3, 19), (3, 19)
    ),
}


@each_row(ROWS)
def test_reductions(row: Row, dtype: torch.dtype, layout: Layout) -> None:
    row.check(dtype, layout)


@each_resizable_row(ROWS)
@pytest.mark.filterwarnings("ignore:.*degrees of freedom is <= 0")
def test_reductions_at_changing_sizes(row: Row) -> None:
    row.check_changing_sizes()


def test_a_deviation_keeps_its_accuracy_at_any_scale_and_offset() -> None:
    def rows() -> tuple[torch.Tensor]:
        return (torch.randn(3, 257) * torch.tensor([[1e-26], [1e25], [1]]) + torch.tensor([[0], [0], [3e5]]),)

    assert_compiles(lambda x: x.std(1), *rows(), remake=rows, rtol=1e-6, atol=0)


def test_a_probability_out_of_range_raises() -> None:
    target = torch.rand(5)
    assert_raises_as_eager(F.binary_cross_entropy, (torch.rand(5), target), (torch.rand(5) + 1, target))
