"""A steady call allocates only its results, and needs no more memory than eager."""

from collections.abc import Callable

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn

import fusee
from helpers import assert_compiles, assert_same, assert_traces
from memory import allocations_of, bytes_kept_by, peak_bytes_of

pytestmark = pytest.mark.usefixtures("no_grad")


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.project = nn.LayerNorm(64), nn.Linear(64, 3 * 64)
        self.feed = nn.Sequential(nn.LayerNorm(64), nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 64))

    def forward(self, x: Tensor) -> Tensor:
        heads = self.project(self.norm(x)).unflatten(-1, (3, 4, 16)).permute(2, 0, 3, 1, 4)
        x = x + F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        return x + self.feed(x)


def encoder() -> tuple[nn.Module, Tensor]:
    return nn.Sequential(Block(), Block()), randn(4, 48, 64)


def stock_encoder() -> tuple[nn.Module, Tensor]:
    return nn.TransformerEncoderLayer(64, 4, 256, batch_first=True).eval(), randn(4, 48, 64)


def convolutions() -> tuple[nn.Module, Tensor]:
    layers: list[nn.Module] = []
    for inputs, outputs in [(3, 16), (16, 32), (32, 64)]:
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers).eval(), randn(2, 3, 32, 32)


Network = Callable[[], tuple[nn.Module, Tensor]]


@pytest.mark.parametrize("options", [{}, {"dynamic": True}, {"freeze": True}], ids=str)
@pytest.mark.parametrize("network", [encoder, convolutions])
def test_a_steady_call_allocates_only_its_result(network: Network, options: dict[str, bool]) -> None:
    model, x = network()
    compiled = fusee.compile(model, strict=True, **options)
    compiled(x)
    result = compiled(x)
    assert allocations_of(lambda: compiled(x)) == [result.nbytes, -result.nbytes]


def steady_peak(compiled: Callable[..., object], *args: Tensor) -> int:
    """With the arena, which the first compiled call makes."""
    compiled(*args)
    return peak_bytes_of(lambda: compiled(*args))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("network", [encoder, stock_encoder, convolutions])
def test_the_peak_is_no_higher_than_eagers(network: Network, dynamic: bool) -> None:
    model, x = network()
    assert steady_peak(fusee.compile(model, strict=True, dynamic=dynamic), x) <= peak_bytes_of(lambda: model(x))


def test_intermediates_use_every_result() -> None:
    def both(x: Tensor, w: Tensor) -> list[Tensor]:
        hidden = ((x @ w).tanh() @ w).sum(0) * (x @ w.t()).tanh().sum(0)
        return [x * hidden, x + hidden, x - hidden]

    x, w = randn(256, 64), randn(64, 64) / 8
    assert steady_peak(fusee.compile(both, strict=True), x, w) < 3.2 * x.nbytes


def test_intermediates_that_outgrow_a_result_move_to_the_arena() -> None:
    def mix(x: Tensor) -> Tensor:
        return (x @ x.t()) @ (x @ x.t()) @ x

    calls = [(torch.randint(-1, 2, (rows, 40)).float(),) for rows in (12, 13, 70, 9, 100)]
    assert_traces(mix, calls, dynamic=True)


@pytest.mark.parametrize("columns", [128, 131])
def test_a_result_overwrites_an_operand_that_dies(columns: int) -> None:
    def normalised(x: Tensor, w: Tensor) -> Tensor:
        product = x @ w
        return product / product.abs().max()

    x, w = randn(201, 8), randn(8, columns)
    assert_compiles(normalised, x, w)
    assert steady_peak(fusee.compile(normalised, strict=True), x, w) < 1.1 * 201 * columns * 4


def test_an_operand_that_is_read_out_of_order_is_not_overwritten() -> None:
    def mirrored(x: Tensor, w: Tensor) -> Tensor:
        product = x @ w
        return (product + product.t()) / product.abs().max()

    assert_compiles(mirrored, randn(130, 8), randn(8, 130))


def test_a_running_sum_does_not_keep_its_terms() -> None:
    def total(xs: Tensor, w: Tensor) -> Tensor:
        return sum(x @ w for x in xs)

    xs, w = randn(12, 128, 8), randn(8, 128)
    assert steady_peak(fusee.compile(total, strict=True), xs, w) <= 3 * 128 * 128 * 4


def test_what_is_computed_again_much_later_is_not_kept() -> None:
    def twice(x: Tensor, ws: Tensor) -> list[Tensor]:
        return [((x @ w).tanh() @ (w.t() * count)).mean() for count, w in enumerate([*ws, *ws])]

    x, ws = randn(128, 8), randn(8, 8, 256)
    assert steady_peak(fusee.compile(twice, strict=True), x, ws) <= 2 * 128 * 256 * 4


def test_intermediates_use_a_large_result_before_it_is_written() -> None:
    model = nn.Sequential(nn.Linear(32, 512), nn.GELU(), nn.Linear(512, 32), nn.LayerNorm(32), nn.Linear(32, 2000))
    x = randn(50, 32)
    compiled = fusee.compile(model, strict=True)
    compiled(x)
    assert peak_bytes_of(lambda: compiled(x)) < 50 * (2000 + 64) * 4
    assert_same(compiled(x), model(x))


@pytest.mark.parametrize("batch", [1, 8])
def test_a_first_call_to_aten_does_not_add_to_a_large_result(batch: int) -> None:
    table, mix, head = nn.Embedding(50, 128), nn.Linear(128, 128), nn.Linear(128, 1000)

    def logits(words: Tensor) -> Tensor:
        x = F.rms_norm(table(words), (128,))
        ranks = words.argsort(stable=True).float().unsqueeze(-1).softmax(1)
        return head(mix(mix(x) * ranks + x))

    words = torch.randint(50, (batch, 64))
    assert steady_peak(fusee.compile(logits, strict=True), words) <= batch * 64 * (1000 + 128) * 4


def test_the_programs_of_a_function_share_one_arena() -> None:
    model = nn.Sequential(nn.Linear(32, 512), nn.ReLU(), nn.Linear(512, 32))
    compiled = fusee.compile(model, strict=True, dynamic=False)
    largest = randn(100, 32)
    kept = bytes_kept_by(lambda: [compiled(largest[:rows]).shape for rows in (100, 100, 90, 90, 80, 80)])
    assert compiled.stats.programs == 3
    assert 100 * 512 * 4 <= kept < 2 * 80 * 512 * 4
