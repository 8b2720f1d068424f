"""The products of a backward pass. Operands are small whole numbers, whose sums are exact in any order."""

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor

from helpers import assert_compiles, assert_traces, whole

# The batch, and a layer's inputs and outputs.
LAYERS = [(16, 70, 33), (130, 2, 40), (130, 3, 40), (65, 40, 1), (33, 40, 7), (200, 7, 5), (20, 300, 260)]


@pytest.mark.parametrize(("batch", "inputs", "outputs"), LAYERS)
def test_an_activation_s_gradient_is_an_epilogue(batch: int, inputs: int, outputs: int) -> None:
    args = whole(batch, outputs), whole(outputs, inputs), whole(batch, inputs)
    assert_compiles(lambda gradient, w, y: (gradient @ w) * (1 - y * y), *args, kernels=1)


@pytest.mark.parametrize(("batch", "inputs", "outputs"), LAYERS)
def test_a_weight_s_gradient_is_accumulated_once_by_its_product(batch: int, inputs: int, outputs: int) -> None:
    args = whole(outputs, inputs), whole(batch, outputs), whole(batch, inputs)
    assert_compiles(lambda total, gradient, x: total.add_(gradient.t() @ x), *args, kernels=1)


def test_an_update_with_momentum_is_an_epilogue() -> None:
    def descend(w: Tensor, velocity: Tensor, gradient: Tensor, x: Tensor) -> Tensor:
        step = gradient.t() @ x
        w.sub_(velocity.mul_(0.5).add_(step), alpha=0.25)
        return step

    assert_compiles(descend, whole(37, 70), whole(37, 70), whole(20, 37), whole(20, 70), kernels=1)


def test_a_product_s_own_factor_is_not_overwritten_early() -> None:
    assert_compiles(lambda x, w: x.add_(x @ w), whole(40, 150), whole(150, 150), kernels=2)
    assert_compiles(lambda x, w: w.add_(x @ w), whole(150, 150), whole(150, 150), kernels=2)


def test_an_update_that_reads_other_elements_is_no_epilogue() -> None:
    def update(total: Tensor, a: Tensor, b: Tensor) -> Tensor:
        product = a @ b
        shifted = product + total[:1]
        total.add_(product)
        return shifted

    assert_compiles(update, whole(40, 70), whole(40, 9), whole(9, 70))


def test_a_product_and_its_activation_are_both_kept_by_one_kernel() -> None:
    def layer(x: Tensor, w: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        product = F.linear(x, w, bias)
        return product, F.gelu(product)

    assert_compiles(layer, whole(50, 30), whole(70, 30), whole(70), kernels=1)


def test_a_small_gradient_of_a_long_batch_is_summed_in_parts() -> None:
    assert_compiles(lambda gradient, x: gradient.t() @ x, whole(2048, 24), whole(2048, 32), kernels=2)


def test_gradients_of_a_batch_of_products() -> None:
    args = whole(3, 20, 9), whole(3, 20, 33), whole(3, 33, 9)
    assert_compiles(lambda gradient, a, b: (gradient @ b.mT, a.mT @ gradient), *args)


@pytest.mark.parametrize(("inputs", "outputs"), [(70, 33), (2, 40), (40, 1)])
def test_one_trace_serves_all_batches(inputs: int, outputs: int) -> None:
    total, w = whole(outputs, inputs), whole(outputs, inputs)
    calls = [(total, w, whole(batch, outputs), whole(batch, inputs)) for batch in (50, 9, 129, 700)]
    assert_traces(lambda total, w, gradient, x: (gradient @ w, total.add_(gradient.t() @ x)), calls, dynamic=True)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_products_in_half_types_round_once(dtype: torch.dtype) -> None:
    def layer(gradient: Tensor, x: Tensor, w: Tensor, bias: Tensor) -> tuple[Tensor, ...]:
        return F.linear(x, w, bias), gradient @ w, gradient.t() @ x

    args = whole(60, 33) * 7, whole(60, 70) * 5, whole(33, 70), whole(33)
    assert_compiles(layer, *(tensor.to(dtype) for tensor in args), atol=0, rtol=0)


def test_a_weight_is_rounded_for_autocast_as_it_is_loaded() -> None:
    def layer(x: Tensor, w: Tensor) -> Tensor:
        with torch.autocast("cpu"):
            return F.linear(x, w)

    x, w = whole(50, 40), torch.randint(-999, 999, (70, 40)).float()
    # One kernel rounds x.
    assert_compiles(layer, x, w, kernels=2, atol=0, rtol=0)
