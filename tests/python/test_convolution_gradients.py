"""The gradients of convolutions. Operands are small whole numbers, whose sums are exact in any order."""

from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor, nn

import fusee
from helpers import assert_compiles, assert_same, assert_traces, whole
from test_convolutions import CASES, FORMATS, TRANSPOSED, Case, Residual, convolver, layer

STRIDED: dict[str, Case] = {
    "halving": ((2, 16, 8, 9), (24, 16, 3, 3), {"stride": 2, "padding": 1}),
    "dilated": ((2, 5, 11, 12), (9, 5, 3, 2), {"stride": (2, 3), "dilation": 2, "padding": 1}),
    "grouped_strided": ((1, 12, 7, 7), (20, 6, 3, 3), {"stride": 2, "groups": 2}),
    "in_parts": ((4, 3, 32, 32), (16, 3, 3, 3), {"padding": 1}),
}


def operands(case: Case, transposed: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    x, w = whole(*case[0]), whole(*case[1])
    return whole(*convolver(case, transposed)(x, w, None).shape), x, w


def backward(case: Case, transposed: bool = False, mask: tuple[bool, ...] = (True,) * 3) -> Callable[..., Any]:
    def option(name: str, default: int) -> list[int]:
        value = case[2].get(name, default)
        return list(value) if isinstance(value, tuple) else [value] * (len(case[0]) - 2)

    def gradients(gradient: Tensor, x: Tensor, w: Tensor) -> Any:
        slide = option("stride", 1), option("padding", 0), option("dilation", 1)
        rest = transposed, option("output_padding", 0), case[2].get("groups", 1), mask
        results = torch.ops.aten.convolution_backward(gradient, x, w, [gradient.shape[1]], *slide, *rest)
        return [result for result, is_wanted in zip(results, mask, strict=True) if is_wanted]

    return gradients


@pytest.mark.parametrize("name", CASES | STRIDED)
def test_gradients_of_convolutions(name: str) -> None:
    case = (CASES | STRIDED)[name]
    assert_compiles(backward(case), *operands(case))


@pytest.mark.parametrize("name", ["square", "halving", "depthwise", "depthwise_strided"])
def test_gradients_with_the_channels_last(name: str) -> None:
    case = (CASES | STRIDED)[name]
    assert_compiles(backward(case), *(tensor.contiguous(memory_format=FORMATS[4]) for tensor in operands(case)))


@pytest.mark.parametrize("name", TRANSPOSED)
def test_gradients_of_transposed_convolutions(name: str) -> None:
    assert_compiles(backward(TRANSPOSED[name], True), *operands(TRANSPOSED[name], True))


@pytest.mark.parametrize("mask", [(True, False, False), (False, True, False), (False, False, True)])
def test_only_some_gradients(mask: tuple[bool, ...]) -> None:
    assert_compiles(backward(CASES["square"], mask=mask), *operands(CASES["square"]))


@pytest.mark.parametrize("name", ["square", "halving", "depthwise"])
def test_gradients_at_changing_sizes(name: str) -> None:
    image, weight, options = case = (CASES | STRIDED)[name]
    sizes = [(2, image[1], 9, 11), (5, image[1], 14, 6), (4, image[1], 7, 7)]
    assert_traces(backward(case), [operands((size, weight, options)) for size in sizes], dynamic=True)


def strided_block() -> nn.Module:
    block = Residual(layer(16, 16, 3), layer(16, 16, 3, groups=16)[:2])
    return nn.Sequential(layer(1, 16, 3), nn.MaxPool2d(2), block, layer(16, 24, 3, 2), nn.ConvTranspose2d(24, 2, 4, 2))


@pytest.mark.parametrize("batches", [(4, 4), (4, 7, 3)])
def test_the_backward_pass_of_a_network(batches: tuple[int, ...]) -> None:
    model = strided_block().double()
    parameters = list(model.parameters())

    def gradients(x: Tensor) -> tuple[Tensor, ...]:
        return torch.autograd.grad(model(x).square().mean(), parameters)

    calls = [(torch.randn(batch, 1, 12, 10, dtype=torch.float64),) for batch in batches]
    stats = assert_traces(gradients, calls, dynamic=len(set(batches)) > 1).stats
    assert (stats.compiled_calls, list(stats.aten_ops)) == (len(batches) - 1, [])


def test_a_network_whose_saved_images_have_the_channels_last() -> None:
    model = strided_block().double()
    compiled = fusee.compile(model, strict=True)
    for batch in (4, 4, 7, 3):
        x = torch.randn(batch, 1, 12, 10, dtype=torch.float64, requires_grad=True)
        leaves = [x, *model.parameters()]
        got, want = (torch.autograd.grad(run(x).square().mean(), leaves) for run in (compiled, model))
        assert_same(got, want)
    assert (compiled.stats.traces, compiled.stats.compiled_calls, list(compiled.stats.aten_ops)) == (2, 2, [])
