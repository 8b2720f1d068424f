"""verify=True names the first operator that differs from ATen, and lets rounding pass."""

import contextlib
from collections.abc import Callable, Iterator

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn, randn

import fusee
from helpers import assert_same


@contextlib.contextmanager
def hardswish_that_is_off() -> Iterator[None]:
    """Changes ATen's kernel and not fusee's formula, so that the two really differ."""
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("hardswish", lambda x: x * (x + 3).clamp(0, 6) / 6.1, "CPU")
        yield


def returns(x: Tensor) -> Tensor:
    hidden = F.hardswish(x.softmax(1) + torch.rand(8))
    return (hidden @ hidden.t()).tanh().sum(0)


def writes(x: Tensor) -> None:
    hidden = F.hardswish(x.mul_(2)[1])
    x[0] += hidden.exp()


@pytest.mark.filterwarnings("ignore:(?s).*Overriding a previously registered kernel")
@pytest.mark.parametrize("fn", [returns, writes])
def test_the_first_operator_that_differs_is_named(fn: Callable[[Tensor], Tensor | None]) -> None:
    compiled = fusee.compile(fn, strict=True, verify=True)
    compiled(randn(4, 8))
    where = f"{fn.__name__}\\(\\) first differs from ATen in aten::hardswish at test_verify.py"
    with hardswish_that_is_off(), pytest.raises(fusee.Error, match=f"{where}:{fn.__code__.co_firstlineno + 1}\\. "):
        compiled(randn(4, 8))


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: (x - x.mean()).sum(),
        lambda x: x.sum(1) - x.flip(1).sum(1),
        lambda x: x.softmax(1).sum(1).argsort(),
        lambda x: x.softmax(1).sum(1) > 1,
        lambda x: (x.exp() * 1e7).sin(),
        lambda x: torch.empty_like(x),
    ],
)
def test_rounding_that_grows_is_no_fault(fn: Callable[[Tensor], Tensor]) -> None:
    compiled = fusee.compile(fn, strict=True, verify=True)
    for _ in range(2):
        compiled(randn(64, 1000))
    assert compiled.stats.compiled_calls == 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
@torch.no_grad()
def test_a_deep_network_passes(dtype: torch.dtype) -> None:
    blocks = [nn.Sequential(nn.Linear(32, 32), nn.LayerNorm(32), nn.GELU()) for _ in range(24)]
    model = nn.Sequential(*blocks, nn.Softmax(1)).to(dtype)
    compiled = fusee.compile(lambda x: model(x).topk(5), strict=True, verify=True)
    for _ in range(2):
        compiled(randn(16, 32, dtype=dtype))
    assert compiled.stats.compiled_calls == 1


def test_writes_and_random_numbers_happen_once() -> None:
    def step(x: Tensor) -> Tensor:
        return x.add_(torch.rand(1000)).softmax(0).sum() - 1

    compiled, x, twin = fusee.compile(step, strict=True, verify=True), torch.zeros(1000), torch.zeros(1000)
    for _ in range(3):
        with torch.random.fork_rng():
            step(twin)
            stream = torch.get_rng_state()
        compiled(x)
        assert_same((x, torch.get_rng_state()), (twin, stream))
