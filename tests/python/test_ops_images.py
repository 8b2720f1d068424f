"""Pools, stencils and resampling."""

from typing import Any

import torch
import torch.nn.functional as F

from op_rows import FLOAT32, FLOATS, Layout, Row, each_resizable_row, each_row

aten = torch.ops.aten

LINE = (2, 3, 37)
IMAGE = (2, 3, 9, 19)
VOLUME = (1, 2, 5, 6, 7)


def resized(shape: tuple[int, ...], mode: str, *sizes: Any, **options: Any) -> Row:
    """Integers are sizes and floats are scale factors. `F.interpolate` makes the sizes constant."""
    targets = [{"scale_factor" if isinstance(size, float) else "size": size} for size in sizes]
    return Row(
        lambda x: [F.interpolate(x, mode=mode, **target, **options) for target in targets],
        shape,
        dtypes=FLOAT32,
        keep=shape,
    )


def doubled(x: torch.Tensor) -> list[int]:
    return [2 * size for size in x.shape[2:]]


ROWS = {
    "max_pool": Row(
        lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True), IMAGE, dtypes=(*FLOATS, torch.int64), special=True
    ),
    "max_pool_large": Row(
        lambda x: F.max_pool2d(x, (3, 4), 2, 1, 2, ceil_mode=True, return_indices=True),
        IMAGE,
        special=True,
        not_one=IMAGE[2:],
    ),
    "max_pool_unbatched": Row(lambda x: F.max_pool2d(x, 2), LINE, dtypes=(torch.bfloat16,), not_one=LINE[1:]),
    "max_pool3d": Row(lambda x: F.max_pool3d(x, 2, return_indices=True), VOLUME, dtypes=FLOAT32, not_one=VOLUME[2:]),
    "avg_pool": Row(
        lambda x: (F.avg_pool2d(x, 2), F.avg_pool2d(x, 5, 1, 2)),
        IMAGE,
        dtypes=(*FLOATS, torch.bfloat16),
        not_one=IMAGE[2:],
    ),
    "avg_pool_edges": Row(
        lambda x: [F.avg_pool2d(x, (4, 3), 3, 1, True, padded) for padded in (True, False)], IMAGE, dtypes=FLOAT32
    ),
    "avg_pool_divisor": Row(lambda x: F.avg_pool2d(x, 2, divisor_override=3), IMAGE, dtypes=FLOAT32, not_one=IMAGE[2:]),
    "avg_pool1d": Row(lambda x: F.avg_pool1d(x, 3, 2), LINE, dtypes=FLOAT32, not_one=(37,)),
    "avg_pool3d": Row(lambda x: F.avg_pool3d(x, 3, 2, 1), VOLUME, dtypes=FLOAT32, not_one=VOLUME[2:]),
    "adaptive_avg_pool": Row(lambda x: [F.adaptive_avg_pool2d(x, n) for n in (1, (3, 4), (12, 7))], IMAGE),
    "adaptive_avg_pool3d": Row(lambda x: F.adaptive_avg_pool3d(x, 3), VOLUME, dtypes=FLOAT32),
    "adaptive_max_pool": Row(lambda x: F.adaptive_max_pool2d(x, (4, 7), True), IMAGE, special=True),
    "adaptive_max_pool3d": Row(lambda x: F.adaptive_max_pool3d(x, 3, True), VOLUME, dtypes=FLOAT32),
    "single_channel": Row(lambda x, w: F.conv2d(x, w, padding=1), (2, 1, 9, 19), (2, 1, 3, 3), keep=(3,)),
    "depthwise": Row(lambda x, w, b: F.conv2d(x, w, b, 2, 2, groups=3), IMAGE, (3, 1, 5, 5), (3,), keep=(3, 5)),
    "depthwise_multiplied": Row(
        lambda x, w: F.conv1d(x, w, dilation=2, groups=3), LINE, (6, 1, 4), keep=(3, 4, 6), not_one=(37,)
    ),
    "depthwise3d": Row(
        lambda x, w: F.conv3d(x, w, padding=1, groups=2), VOLUME, (2, 1, 3, 3, 3), dtypes=FLOAT32, keep=(2, 3)
    ),
    "unfold": Row(
        lambda x: (F.unfold(x, (2, 3), 2, 1, (1, 2)), F.unfold(x[0], 3)), IMAGE, dtypes=FLOAT32, not_one=IMAGE[2:]
    ),
    "nearest": resized(IMAGE, "nearest", 2.0, 3.0, 1.7, (5, 11)),
    "nearest1d": resized(LINE, "nearest", 0.6, 80),
    "nearest3d": resized(VOLUME, "nearest", 2.0),
    "nearest_exact": resized(IMAGE, "nearest-exact", 2.0, (4, 10)),
    "linear": resized((1, 2, 700), "linear", 1999, 0.6),
    "bilinear": resized(IMAGE, "bilinear", 2.0, 1.7, (9, 5)),
    "bilinear_corners": resized(IMAGE, "bilinear", (20, 1), align_corners=True),
    "trilinear": resized(VOLUME, "trilinear", 1.5),
    "bicubic": resized(IMAGE, "bicubic", 1.7),
    "nearest_operator": Row(
        lambda x: [aten.upsample_nearest2d(x, s) for s in (doubled(x), (5, 11))], IMAGE, dtypes=FLOAT32
    ),
    "nearest_exact_operator": Row(lambda x: aten._upsample_nearest_exact2d(x, doubled(x), 2.0, 2.0), IMAGE),
    "bilinear_operator": Row(lambda x: [aten.upsample_bilinear2d(x, doubled(x), c) for c in (False, True)], IMAGE),
    "bicubic_operator": Row(lambda x: aten.upsample_bicubic2d(x, (5, 11), False), IMAGE, dtypes=FLOAT32),
}


@each_row(ROWS)
def test_images(row: Row, dtype: torch.dtype, layout: Layout) -> None:
    row.check(dtype, layout)


@each_resizable_row(ROWS)
def test_images_at_changing_sizes(row: Row) -> None:
    row.check_changing_sizes()
