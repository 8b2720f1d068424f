"""Convolutions, and the layout that they hand on to their readers."""

from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import fusee
from helpers import assert_compiles, assert_same

FORMATS = {3: torch.contiguous_format, 4: torch.channels_last, 5: torch.channels_last_3d}

# The sizes of the image and of the weight, and the options.
Case = tuple[tuple[int, ...], tuple[int, ...], dict[str, Any]]
CASES: dict[str, Case] = {
    "pointwise": ((2, 20, 5, 7), (24, 20, 1, 1), {}),
    "pointwise_strided": ((2, 20, 6, 7), (70, 20, 1, 1), {"stride": 2}),
    "pointwise_padded": ((1, 20, 3, 4), (16, 20, 1, 1), {"padding": 1}),
    "square": ((2, 19, 6, 7), (33, 19, 3, 3), {"padding": 1}),
    "stem": ((1, 3, 20, 21), (16, 3, 7, 7), {"stride": 2, "padding": 3}),
    "uneven": ((3, 5, 9, 12), (18, 5, 2, 3), {"stride": (3, 1), "padding": (0, 2), "dilation": (1, 2)}),
    "one_pixel": ((1, 18, 3, 3), (20, 18, 3, 3), {}),
    "patches": ((2, 3, 16, 24), (32, 3, 8, 8), {"stride": 8}),
    "grouped": ((2, 12, 6, 7), (48, 4, 3, 3), {"padding": 1, "groups": 3}),
    "line": ((2, 6, 37), (20, 6, 5), {"stride": 2, "padding": 2}),
    "signal": ((2, 1, 90), (20, 1, 10), {"stride": 5}),
    "volume": ((2, 4, 4, 5, 6), (17, 4, 3, 2, 3), {"padding": 1}),
    "narrow": ((2, 6, 9, 37), (3, 6, 3, 3), {"padding": 1}),
    "narrow_pointwise": ((2, 6, 9, 19), (5, 6, 1, 1), {}),
    "narrow_strided": ((1, 6, 9, 41), (7, 6, 3, 2), {"stride": 2, "padding": 1}),
    "narrow_grouped": ((2, 4, 9, 19), (4, 2, 3, 3), {"groups": 2}),
    "narrow_volume": ((1, 2, 4, 5, 18), (2, 2, 2, 3, 3), {"padding": 1}),
    "depthwise": ((2, 20, 7, 9), (20, 1, 3, 3), {"padding": 1, "groups": 20}),
    "depthwise_strided": ((1, 16, 9, 9), (16, 1, 5, 5), {"stride": 2, "padding": 2, "groups": 16}),
    "depthwise_multiplied": ((1, 9, 6, 7), (18, 1, 3, 3), {"groups": 9}),
    "blur": ((2, 1, 9, 19), (1, 1, 8, 8), {}),
}
TRANSPOSED: dict[str, Case] = {
    "doubling": ((2, 18, 4, 5), (18, 16, 2, 2), {"stride": 2}),
    "overlapping": ((1, 6, 5, 7), (6, 5, 4, 4), {"stride": 2, "padding": 1, "output_padding": 1}),
    "unstrided": ((2, 5, 4, 19), (5, 3, 2, 1), {"padding": (1, 0)}),
    "line": ((2, 7, 11), (7, 6, 6), {"stride": 3, "padding": 4}),
    "uneven": ((2, 6, 5, 4), (6, 9, 3, 3), {"stride": 2, "output_padding": 1}),
    "grouped_dilated": ((1, 6, 4, 5), (6, 4, 3, 2), {"stride": (2, 3), "dilation": 2, "groups": 2}),
    "dilated_unstrided": ((2, 5, 9, 6), (5, 13, 3, 3), {"dilation": 2, "padding": (5, 1), "output_padding": 1}),
}


def operands(case: Case, transposed: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    image, weight, options = case
    outputs = weight[1] * options.get("groups", 1) if transposed else weight[0]
    return torch.randn(image), torch.randn(weight) / 8, torch.randn(outputs)


def convolver(case: Case, transposed: bool = False) -> Callable[..., Tensor]:
    function = getattr(F, f"conv{'_transpose' if transposed else ''}{len(case[0]) - 2}d")
    return lambda x, w, b: function(x, w, b, **case[2])


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("channels_last", [False, True])
def test_convolutions(name: str, channels_last: bool) -> None:
    x, w, b = operands(CASES[name])
    if channels_last:
        x, w = (tensor.contiguous(memory_format=FORMATS[x.dim()]) for tensor in (x, w))
    assert_compiles(convolver(CASES[name]), x, w, b)


@pytest.mark.parametrize("name", TRANSPOSED)
def test_transposed_convolutions(name: str) -> None:
    assert_compiles(convolver(TRANSPOSED[name], True), *operands(TRANSPOSED[name], True))


@pytest.mark.parametrize("name", ["square", "narrow", "depthwise"])
def test_convolutions_in_float64(name: str) -> None:
    assert_compiles(convolver(CASES[name]), *(tensor.double() for tensor in operands(CASES[name])))


@pytest.mark.parametrize(("layout", "aten_ops"), [(torch.contiguous_format, []), (FORMATS[4], ["aten::convolution"])])
def test_large_depthwise_kernels_need_whole_rows(layout: torch.memory_format, aten_ops: list[str]) -> None:
    args = torch.randn(2, 4, 9, 19).to(memory_format=layout), torch.randn(4, 1, 8, 8) / 8
    assert_compiles(lambda x, w: F.conv2d(x, w, groups=4), *args, aten_ops=aten_ops)


@pytest.mark.parametrize("convolve", [F.conv2d, lambda x, w: F.conv_transpose2d(x, w, stride=2)])
def test_convolutions_in_half_types_are_left_to_aten(convolve: Callable[..., Tensor]) -> None:
    args = torch.randn(2, 4, 9, 19).bfloat16(), torch.randn(4, 4, 3, 3).bfloat16()
    assert_compiles(convolve, *args, aten_ops=["aten::convolution"])


def test_a_strided_kernel_of_symbolic_size() -> None:
    compiled = fusee.compile(lambda x, w: F.conv2d(x, w, stride=2, padding=2), dynamic=True, strict=True)
    for size in (4, 9):
        x, w = torch.randn(2, 3, size, size + 1), torch.randn(5, 3, 3, 3) / 8
        assert_same(compiled(x, w), F.conv2d(x, w, stride=2, padding=2))
    assert (compiled.stats.traces, compiled.stats.compiled_calls, list(compiled.stats.aten_ops)) == (1, 1, [])


def layer(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Module:
    norm = nn.BatchNorm2d(outputs)
    for statistic in (norm.running_mean, norm.running_var, norm.weight.data, norm.bias.data):
        statistic.uniform_(0.5, 1.5)
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, norm, nn.ReLU(inplace=True))


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        y = super().forward(x)
        y += x
        return y


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.top = layer(3, 16, 3)
        self.down = nn.Sequential(nn.MaxPool2d(2), layer(16, 32, 3), nn.GroupNorm(4, 32))
        self.up = nn.ConvTranspose2d(32, 16, 2, 2)
        self.head = nn.Sequential(layer(64, 16, 3), nn.Conv2d(16, 2, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        top = self.top(x)
        low = self.down(top)
        return self.head(torch.cat([top, self.up(low), F.interpolate(low, scale_factor=2.0)], 1))


def classifier() -> nn.Module:
    return nn.Sequential(
        layer(3, 16, 7, 2),
        nn.MaxPool2d(3, 2, 1),
        Residual(layer(16, 48, 1), layer(48, 48, 3, groups=48), layer(48, 16, 1)),
        Residual(layer(16, 32, 1), layer(32, 32, 3), layer(32, 16, 1)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(16, 5),
    )


@pytest.mark.parametrize("make", [classifier, UNet])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_networks(make: Callable[[], nn.Module], layout: torch.memory_format) -> None:
    model = make().eval().requires_grad_(False).to(memory_format=layout)
    assert_compiles(model, torch.randn(2, 3, 24, 20).to(memory_format=layout))


@pytest.mark.parametrize("make", [classifier, UNet])
def test_networks_at_changing_sizes(make: Callable[[], nn.Module]) -> None:
    model = make().eval().requires_grad_(False)
    compiled = fusee.compile(model, dynamic=True, strict=True)
    for batch, height, width in [(2, 24, 20), (5, 18, 34), (4, 40, 14)]:
        x = torch.randn(batch, 3, height, width)
        assert_same(compiled(x), model(x))
    assert (compiled.stats.traces, compiled.stats.compiled_calls, list(compiled.stats.aten_ops)) == (1, 2, [])


@pytest.mark.parametrize("dynamic", [False, True])
def test_norms_activations_padding_and_residuals_are_epilogues(dynamic: bool) -> None:
    first, second, scale = torch.randn(32, 32, 1, 1) / 6, torch.randn(32, 32, 3, 3) / 17, torch.rand(32, 1, 1)

    def block(x: Tensor) -> Tensor:
        y = F.conv2d(x, first).relu()
        z = (F.conv2d(y, first) * scale).relu()
        return F.conv2d((F.conv2d(z, second, padding=1) * scale + y).relu(), first)

    compiled = fusee.compile(block, dynamic=dynamic, strict=True)
    for _ in range(2):
        x = torch.randn(2, 32, 9, 9)
        assert_same(compiled(x), block(x))
    # Four products and the transpose of the result. A border of constant size is launched with the first.
    assert (compiled.stats.compiled_calls, compiled.stats.kernels) == (1, 6 if dynamic else 5)


def write_a_slice(y: Tensor) -> Tensor:
    y[:, 3:7] += 1
    return y * 2


READERS: dict[str, Callable[[Tensor], Any]] = {
    "result_and_reader": lambda y: (y, y.sum(1)),
    "view": lambda y: y[:, 2:9, 1:],
    "permuted_norm": lambda y: F.layer_norm(y.permute(0, 2, 3, 1), (24,)),
    "tokens": lambda y: y.flatten(2).transpose(1, 2) @ y[0, :, 0],
    "flattened": lambda y: y.flatten(1).softmax(1),
    "halves": lambda y: y[:, :12] * y[:, 12:].sigmoid(),
    "shuffled_channels": lambda y: y.view(2, 4, 6, 5, 7).transpose(1, 2).reshape(y.shape) + y,
    "shuffled_pixels": lambda y: F.pixel_shuffle(y, 2),
    "written": write_a_slice,
    "bits": lambda y: (y.abs() + 1).view(torch.int32) >> 30,
    "gate": lambda y: y * y.mean((2, 3), keepdim=True).sigmoid(),
    "bilinear": lambda y: F.interpolate(y, scale_factor=2.0, mode="bilinear"),
    "large_pool": lambda y: F.avg_pool2d(y, 5, 1, 2),
    "uneven_border": lambda y: F.pad(y, (0, 2, 1, 0, 0, 0, 1, 1), value=3),
}


@pytest.mark.parametrize("name", READERS)
def test_readers_see_eager_s_layout(name: str) -> None:
    args = torch.randn(2, 6, 5, 7), torch.randn(24, 6, 3, 3) / 8
    assert_compiles(lambda x, w: READERS[name](F.conv2d(x, w, padding=1).tanh()), *args)


def test_aten_sees_eager_s_layout() -> None:
    args = torch.randn(2, 6, 5, 7), torch.randn(24, 6, 1, 1)
    assert_compiles(lambda x, w: F.conv2d(x, w).relu()[:, 1:].sort(1).values, *args, aten_ops=["aten::sort"])
