"""The operators of backward passes. Each row takes its function's gradients inside the compiled function."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from op_rows import FLOAT32, Index, Layout, Operand, Row, assert_raises_as_eager, each_resizable_row, each_row

aten = torch.ops.aten

REALS = (torch.float32, torch.bfloat16)
BLOCK = (3, 5, 19)
IMAGE = (2, 3, 9, 19)
VOLUME = (1, 2, 5, 6, 7)
REDUCTIONS = ("none", "mean", "sum")


def gradients(result: Tensor, inputs: Sequence[Tensor], create_graph: bool = False) -> list[Tensor]:
    """For a weighted sum of the result's elements. The weights are exact in every dtype, and of both signs."""
    weights = (torch.arange(result.numel()) * 7 % 11 - 5).view(result.shape).to(result.dtype) / 4
    found = torch.autograd.grad(
        result, inputs, weights, retain_graph=True, create_graph=create_graph, allow_unused=True
    )
    return [gradient for gradient in found if gradient is not None]


def backward(fn: Callable[..., Any], *operands: Operand, twice: bool = False, **options: Any) -> Row:
    """`fn` gives a tensor, or a list of them that are differentiated one by one."""

    @torch.enable_grad()
    def differentiate(*tensors: Tensor) -> list[list[Tensor]]:
        leaves = [tensor.detach().requires_grad_(tensor.is_floating_point()) for tensor in tensors]
        inputs = [leaf for leaf in leaves if leaf.requires_grad]
        given = fn(*leaves)
        results = given if isinstance(given, list) else [given]
        if twice:
            results = [gradients(result, inputs, create_graph=True)[0] for result in results]
        return [gradients(result, inputs) for result in results]

    row = Row(differentiate, *operands, **{"dtypes": FLOAT32, **options})
    # Autograd asks whether each size is one, when it checks a gradient's shape.
    row.not_one = tuple(row.free_sizes())
    return row


def activation(name: str, *arguments: Any, **options: Any) -> Row:
    """Eager's scalar code makes something else of a NaN than its vector code, so it is given whole vectors."""

    def fn(grad: Tensor, x: Tensor) -> Tensor:
        return getattr(aten, name)(grad.contiguous(), x.contiguous(), *arguments, **options)

    return Row(fn, (3, 64), (3, 64), dtypes=REALS, special=True, keep=(64,))


def loss(fn: Callable[..., Tensor], *operands: Operand, **options: Any) -> Row:
    return backward(lambda *tensors: [fn(*tensors, reduction=how) for how in REDUCTIONS], *operands, **options)


def resize(shape: tuple[int, ...], mode: str, *sizes: Any, **options: Any) -> Row:
    targets = [{"scale_factor" if isinstance(size, float) else "size": size} for size in sizes]
    return backward(lambda x: [F.interpolate(x, mode=mode, **target, **options) for target in targets], shape)


def padding(mode: str) -> Row:
    return backward(lambda x: [F.pad(x, (2, 3, 1, 0), mode), F.pad(x[0], (1, 1), mode)], IMAGE)


ROWS = {
    **{
        name: activation(f"{name}_backward") for name in ("sigmoid", "tanh", "silu", "mish", "hardsigmoid", "hardswish")
    },
    "threshold": activation("threshold_backward", 0.5),
    "leaky_relu": activation("leaky_relu_backward", 0.1, False),
    "gelu_tanh": activation("gelu_backward", approximate="tanh"),
    "softplus": activation("softplus_backward", 2, 20),
    "hardtanh": activation("hardtanh_backward", -1, 3),
    "shrink": activation("softshrink_backward", 0.5),
    "logit": activation("logit_backward", 0.125),
    "gelu": backward(F.gelu, BLOCK, dtypes=REALS),
    "elu": backward(lambda x: [F.selu(x), F.celu(x, 0.5), F.elu_(x * 1, 2)], BLOCK),
    "others": backward(lambda x: [F.logsigmoid(x), (x.sigmoid() / 2 + 0.25).logit(), F.hardshrink(x)], BLOCK),
    "prelu": backward(F.prelu, BLOCK, (5,)),
    "glu": backward(F.glu, (5, 38)),
    "dropout": Row(lambda grad, x: aten.native_dropout_backward(grad, x > 0, 1.25), BLOCK, BLOCK, dtypes=REALS),
    "softmax": backward(lambda x: [x.softmax(2), x.log_softmax(2), x.softmax(0), x.log_softmax(1)], BLOCK),
    "layer_norm": backward(
        lambda x, w, b: [F.layer_norm(x, w.shape, w, b), F.layer_norm(x, x.shape)], BLOCK, (19,), (19,)
    ),
    "rms_norm": backward(lambda x, w: F.rms_norm(x, w.shape, w), BLOCK, (19,)),
    "group_norm": backward(
        lambda x, w, b: [F.group_norm(x, 2, w, b), F.group_norm(x, 6)], (2, 6, 3, 7), (6,), (6,), keep=(6,)
    ),
    "batch_norm": backward(lambda x, w, b: F.batch_norm(x, None, None, w, b, True), BLOCK, (5,), (5,)),
    "batch_norm_eval": backward(lambda x, w: F.batch_norm(x, w.detach(), w.detach().exp(), w), BLOCK, (5,)),
    "weight_norm": backward(lambda v, g: torch._weight_norm(v.contiguous(), g.contiguous()), (5, 19), (5, 1)),
    "cross_entropy": loss(F.cross_entropy, (7, 19), Index((7,), 19)),
    "nll_loss_weighted": loss(
        lambda x, t, **how: F.nll_loss(x, t, x[0].detach().abs(), ignore_index=-1, **how), (9, 4), Index((9,), 4, -1)
    ),
    "nll_loss_image": loss(
        lambda x, t, **how: F.nll_loss(x.contiguous(), t, **how), (2, 4, 3, 5), Index((2, 3, 5), 4), dtypes=REALS
    ),
    "nll_loss_one_sample": loss(F.nll_loss, (4,), Index((), 4)),
    **{name: loss(getattr(F, name), (3, 19), (3, 19)) for name in ("mse_loss", "smooth_l1_loss", "huber_loss")},
    "soft_margin_loss": loss(lambda x, t, **how: F.soft_margin_loss(x, t.detach().sign(), **how), (3, 19), (3, 19)),
    "binary_cross_entropy": loss(
        lambda x, t, **how: F.binary_cross_entropy(x.clamp(0, 1), t.detach().sigmoid(), **how), (3, 19), (3, 19)
    ),
    "embedding": backward(
        lambda w, i: [F.embedding(i, w), F.embedding(i, w, 0, scale_grad_by_freq=True)], (5, 19), Index((3, 4), 5)
    ),
    "indexing": backward(lambda x, i: [x[:, i], x.index_select(1, i)], BLOCK, Index((7,), 5)),
    "parts": backward(lambda x: [x[-1], x[..., 0], x[:, 1:], x[..., -9:-1:3], x.diagonal(1, 2, 0)], BLOCK),
    "unfold": backward(lambda x: [x.unfold(2, 5, 2), x.unfold(1, 2, 3)], BLOCK),
    "image_to_columns": backward(lambda x: [F.unfold(x, (2, 3), 1, 1, (1, 2)), F.unfold(x[0], 3, stride=3)], IMAGE),
    "reflect": padding("reflect"),
    "replicate": padding("replicate"),
    "max_pool": backward(
        lambda x: [F.max_pool2d(x, 2), F.max_pool2d(x, 3, 2, 1, 2, True), F.max_pool2d(x, 5, 1, 2)], IMAGE
    ),
    "avg_pool": backward(lambda x: [F.avg_pool2d(x, 2), F.avg_pool2d(x, (4, 3), 3, 1, True, False)], IMAGE),
    "adaptive_pool": backward(lambda x: [F.adaptive_avg_pool2d(x, (12, 7)), F.adaptive_max_pool2d(x, (4, 7))], IMAGE),
    "pool3d": backward(lambda x: [F.max_pool3d(x, 2), F.avg_pool3d(x, 3, 2, 1), F.adaptive_avg_pool3d(x, 3)], VOLUME),
    "nearest": resize(IMAGE, "nearest", 2.0, (5, 11)),
    "nearest_exact": resize(IMAGE, "nearest-exact", 2.0),
    "bilinear": resize(IMAGE, "bilinear", 2.0, (9, 5)),
    "bicubic": resize(IMAGE, "bicubic", (5, 23), align_corners=True),
    "second_order": backward(
        lambda x: [f(x) for f in (F.tanh, F.silu, F.gelu, F.softplus, F.elu)], (3, 19), twice=True
    ),
    "second_order_rows": backward(
        lambda x, w: [x.softmax(1), F.layer_norm(x, w.shape, w)], (3, 19), (19,), twice=True, dtypes=(torch.float64,)
    ),
}


@each_row(ROWS)
def test_gradients(row: Row, dtype: torch.dtype, layout: Layout) -> None:
    row.check(dtype, layout)


@each_resizable_row(ROWS)
def test_gradients_at_changing_sizes(row: Row) -> None:
    row.check_changing_sizes()


def test_a_class_out_of_range_raises() -> None:
    def gradient(scores: Tensor, target: Tensor) -> Any:
        return aten.nll_loss_backward(scores[0, 0], scores, target, None, 2, -100, scores[0, 1])

    scores = torch.randn(3, 5)
    assert_raises_as_eager(gradient, (scores, torch.tensor([0, 4, -100])), (scores, torch.tensor([0, 5, -100])))
