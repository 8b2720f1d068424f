"""`freeze=True` folds and packs closed-over tensors, and never answers for one tensor with the values of another."""

import copy
from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn

import fusee
from helpers import assert_same
from memory import bytes_kept_by

pytestmark = pytest.mark.usefixtures("no_grad")


def assert_freezes(fn: Callable[..., Any], *args: Tensor, kernels: int | None = None, **tolerance: float) -> Any:
    frozen = fusee.compile(fn, freeze=True, strict=True)
    for _ in range(3):
        others = [arg.flatten()[torch.randperm(arg.numel())].view(arg.shape) for arg in args]
        assert_same(frozen(*others), fn(*others), **tolerance)
    stats = frozen.stats
    assert (stats.traces, stats.compiled_calls, stats.programs, stats.aten_ops) == (1, 2, 1, []), stats
    assert kernels is None or stats.kernels == kernels, stats
    return frozen


def is_folded(frozen: Callable[[Tensor], Tensor], x: Tensor, weight: Tensor) -> bool:
    """Breaks the promise in the way that nothing can notice."""
    before, kept = frozen(x), weight.clone()
    weight.data.view(-1)[2:].add_(1)
    after = frozen(x)
    weight.data.copy_(kept)
    return torch.equal(before, after)


def trained_norm(channels: int) -> nn.Module:
    norm = nn.BatchNorm2d(channels).eval()
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        tensor.uniform_(0.5, 1.5)
    return norm


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(5, 300, 200), (7, 40, 17), (50, 130, 96), (19, 24, 65)])
def test_linear_is_packed(rows: int, depth: int, columns: int, dtype: torch.dtype) -> None:
    layer, x = nn.Linear(depth, columns, dtype=dtype), randn(rows, depth, dtype=dtype)
    assert is_folded(assert_freezes(lambda x: layer(x).relu(), x, kernels=1), x, layer.weight)


def test_few_rows_read_the_weight_where_it_is() -> None:
    layer, x = nn.Linear(300, 200), randn(1, 300)
    assert not is_folded(assert_freezes(layer, x), x, layer.weight)


def test_products_of_every_form() -> None:
    stack, matrix = randn(3, 20, 70) / 4, randn(20, 70) / 4
    assert_freezes(lambda x: x @ stack, randn(3, 5, 20))
    assert_freezes(lambda x: torch.bmm(x, matrix.expand(3, -1, -1)), randn(3, 5, 20))
    assert_freezes(lambda x: matrix @ x, randn(70, 33))
    assert_freezes(lambda x: x @ matrix[:, 3:5], randn(9, 20))


@pytest.mark.parametrize(
    "convolution",
    [
        {"out_channels": 80, "kernel_size": 3, "padding": 1},
        {"out_channels": 32, "kernel_size": 1, "stride": 2, "groups": 2},
        {"out_channels": 16, "kernel_size": 3, "padding": 1, "groups": 16},
        {"out_channels": 3, "kernel_size": 3},
    ],
)
def test_convolution_and_batch_norm(convolution: dict[str, Any]) -> None:
    norm = trained_norm(convolution["out_channels"])
    network, x = nn.Sequential(nn.Conv2d(16, **convolution), norm, nn.ReLU()), randn(2, 16, 9, 9)
    assert is_folded(assert_freezes(network, x), x, norm.running_var)


def test_batch_norm_keeps_infinities_and_nans() -> None:
    norm = trained_norm(16)
    norm.weight[:3] = torch.tensor([0, torch.inf, torch.nan])
    x = randn(1, 8, 5, 5)
    x[0, 0, 0, 0] = torch.inf
    assert_freezes(nn.Sequential(nn.Conv2d(8, 16, 1), norm), x)


def test_what_depends_only_on_constants_takes_no_kernel() -> None:
    weight, down, up, square = randn(24, 32) / 4, randn(24, 16) / 4, randn(16, 32) / 4, randn(32, 32) / 4
    assert_freezes(lambda x: x @ F.normalize(weight + down @ up) @ square.sort().values, randn(5, 24), kernels=2)


def test_constant_checks_are_made_once() -> None:
    table, positions = randn(9, 8), torch.arange(5)
    assert_freezes(lambda x: x + table[positions] if (positions >= 0).all() else x, randn(5, 8), kernels=1)


def test_a_constant_result_is_fresh_on_each_call() -> None:
    weight = randn(40)
    frozen = assert_freezes(lambda x: weight.exp().index_add_(0, torch.arange(40), x), randn(40))
    assert_same(frozen(torch.zeros(40)), weight.exp())
    frozen = assert_freezes(lambda x: weight.exp(), randn(1))
    frozen(randn(1)).zero_()
    assert_same(frozen(randn(1)), weight.exp())


def test_random_numbers_are_not_folded() -> None:
    weight = torch.ones(99)
    frozen = fusee.compile(lambda: F.dropout(weight) + torch.rand_like(weight), freeze=True, strict=True)
    assert len({frozen().sum().item() for _ in range(4)}) == 4


def test_masks_broadcasts_and_plain_weights_are_not_stored() -> None:
    table, scale, x, rows = randn(1000, 256), randn(256), randn(256, 256), torch.arange(256)

    def fn(x: Tensor, rows: Tensor) -> Tensor:
        return x + table[rows] + torch.full((256, 256), 2.0).tril() * scale.exp().expand(256, 256)

    frozen = fusee.compile(fn, freeze=True, strict=True)
    frozen(x, rows)
    assert bytes_kept_by(lambda: frozen(x, rows)) <= scale.nbytes
    assert_same(frozen(x, rows), fn(x, rows))


def test_programs_and_variants_share_packed_weights() -> None:
    layer = nn.Linear(128, 256)
    frozen = fusee.compile(layer, freeze=True, strict=True)

    def run() -> None:
        for sizes in [(5,), (7,), (1,), (100,), (2, 3)]:
            for _ in range(2):
                x = randn(*sizes, 128)
                assert_same(frozen(x), layer(x))

    assert bytes_kept_by(run) == layer.weight.nbytes
    assert frozen.stats.programs >= 3


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: setattr(layer, "weight", nn.Parameter(randn(32, 16))),
        lambda layer: setattr(layer.weight, "data", randn(32, 16)),
        lambda layer: layer.load_state_dict(nn.Linear(16, 32).state_dict()),
    ],
    ids=["replaced", "moved", "written"],
)
def test_changes_are_noticed_and_stop_costing(change: Callable[[nn.Module], object]) -> None:
    layer, x = nn.Linear(16, 32), randn(6, 16)
    frozen = assert_freezes(layer, x)
    for _ in range(8):
        change(layer)
        assert_same(frozen(x), layer(x))
    assert (frozen.stats.traces, frozen.stats.programs, frozen.stats.eager_calls) == (1, 5, 0)


def test_each_instance_has_its_own_weights() -> None:
    class Layer(nn.Linear):
        @fusee.compile(freeze=True, strict=True)
        def forward(self, x: Tensor) -> Tensor:
            return F.linear(x, self.weight, self.bias)

    layers, x = [Layer(16, 32), Layer(16, 32)], randn(6, 16)
    for layer in layers * 3:
        assert_same(layer(x), F.linear(x, layer.weight, layer.bias))
    assert all(is_folded(layer, x, layer.weight) for layer in layers)


def test_arguments_are_not_frozen() -> None:
    weight, x = nn.Parameter(randn(32, 16)), randn(6, 16)
    frozen = assert_freezes(F.linear, x, weight)
    assert not is_folded(lambda x: frozen(x, weight), x, weight)


def test_what_the_function_writes_or_rebinds_is_not_frozen() -> None:
    class Cell(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.layer, self.hidden, self.count = nn.Linear(16, 16), randn(6, 16), torch.zeros(16)

        def forward(self, x: Tensor) -> Tensor:
            self.count.data.add_(1)
            self.hidden = (self.layer(self.hidden) + x).tanh()
            return self.hidden + self.count.sqrt()

    cell, x = Cell(), randn(6, 16)
    twin, frozen = copy.deepcopy(cell), fusee.compile(cell, freeze=True, strict=True)
    for _ in range(12):
        assert_same(frozen(x), twin(x))
    assert frozen.stats.programs <= 5
    cell.layer.weight.data[2:].zero_()  # The rest is still frozen.
    assert_same(frozen(x), twin(x))


@pytest.mark.parametrize("modes", ["eeteetee", "tteetee"])
def test_what_another_variant_writes_is_not_frozen(modes: str) -> None:
    norm = trained_norm(4)
    twin, frozen = copy.deepcopy(norm), fusee.compile(norm, freeze=True, strict=True)
    for mode in modes:
        norm.train(mode == "t")
        x = randn(2, 4, 3, 3)
        assert_same(frozen(x), twin.train(mode == "t")(x))


def test_a_write_through_an_argument_is_noticed() -> None:
    weight = torch.ones(8)
    bump = fusee.compile(lambda x: weight.exp() + x.add_(1), freeze=True, strict=True)
    for x in [torch.zeros(8), torch.zeros(8), weight.data, torch.zeros(8)]:
        want = weight.exp() + x + 1
        assert_same(bump(x), want)


def test_under_inference_mode_and_verify() -> None:
    with torch.inference_mode():
        layer, x = nn.Linear(16, 32), randn(6, 16)
        frozen = fusee.compile(layer, freeze=True, strict=True, verify=True)
        for _ in range(3):
            assert_same(frozen(x), layer(x))


def test_the_back_end_freezes_parameters_and_buffers() -> None:
    network, x = nn.Sequential(nn.Conv2d(8, 16, 1), trained_norm(16)), randn(1, 8, 4, 4)
    frozen = torch.compile(network, backend="fusee", options={"freeze": True, "strict": True})
    for _ in range(2):
        assert_same(frozen(x), network(x))
    assert is_folded(frozen, x, network[0].weight)
    assert is_folded(frozen, x, network[1].running_var)
    assert not is_folded(frozen, x, x)


def test_folded_tensors_do_not_share_a_storage():
    first, second = torch.randn(64), torch.randn(64)

    def patch(x):
        return [torch.as_strided_scatter(table.sin(), x, (2, 2), (1, 2), 1) for table in (first, second)]

    compiled = fusee.compile(patch, freeze=True, strict=True)
    for _ in range(3):
        x = torch.randn(2, 2)
        assert_same(compiled(x), patch(x))
    assert compiled.stats.compiled_calls == 2


@torch.no_grad()
def test_new_statistics_of_a_batch_norm_are_noticed():
    model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)).eval()
    compiled = fusee.compile(model, freeze=True, strict=True)
    for _ in range(3):
        x = torch.randn(6, 8)
        assert_same(compiled(x), model(x))
        model.train()(x + 1)
        model.eval()
    assert (compiled.stats.traces, compiled.stats.compiled_calls) == (1, 2)
