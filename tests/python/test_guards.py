"""What a trace relies on besides the Python state, and what becomes of a function that cannot be trusted."""

import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pytest
import torch
import torch.autograd.forward_ad as forward_ad
import torch.nn.functional as F
from torch import Tensor, nn, randn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import fusee
from helpers import assert_same
from replays import assert_refused, assert_replays


def test_each_layout_has_its_own_trace() -> None:
    def args(call: int) -> tuple[Tensor]:
        x = randn(4, 4)
        return ((x, x.t(), x[:3], x.double(), x.to(torch.complex64), x[0].expand(4, 4))[call % 6],)

    assert_replays(lambda x: (x * 2).sum(0), args, calls=12, traces=6)


def test_a_tensor_on_another_device_reaches_no_kernel() -> None:
    compiled = fusee.compile(lambda x: x.t()[1:].mul_(2).exp(), strict=True)
    for device in ("cpu", "meta") * 2:
        result = compiled(torch.ones(3, 4, device=device))
        assert (result.device.type, result.shape) == (device, (3, 3))
    assert compiled.stats.compiled_calls == 2


@contextlib.contextmanager
def float64_by_default() -> Iterator[None]:
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def test_each_mode_has_its_own_trace() -> None:
    layer = nn.Linear(4, 4)
    compiled = fusee.compile(fn := lambda x: (layer(x), torch.ones(2)), strict=True)
    modes: list[Callable[[], Any]] = [
        contextlib.nullcontext,
        torch.inference_mode,
        float64_by_default,
        lambda: torch.autocast("cpu", torch.bfloat16),
        lambda: torch.autocast("cpu", torch.float16),
        lambda: sdpa_kernel(SDPBackend.MATH),
    ]
    for mode in modes * 2:
        x = randn(3, 4)
        with torch.no_grad(), mode():
            assert_same(compiled(x), fn(x))
    assert (compiled.stats.traces, compiled.stats.compiled_calls) == (len(modes), len(modes))


def test_autocasts_cache_hides_no_cast() -> None:
    layer, x = nn.Linear(4, 4), randn(3, 4)
    compiled = fusee.compile(layer, strict=True)
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        layer(x)
        compiled(x)
        layer.weight.mul_(2)
        assert_same(compiled(x), F.linear(x, layer.weight.clone(), layer.bias))
    assert compiled.stats.compiled_calls == 1


def test_a_grad_mode_that_outlives_the_function_is_replayed() -> None:
    def switch_off(x: Tensor) -> Tensor:
        torch.set_grad_enabled(False)
        return x + 1

    compiled = fusee.compile(switch_off, strict=True)
    for _ in range(2):
        with torch.enable_grad():
            compiled(randn(3))
            assert not torch.is_grad_enabled()


def test_a_value_that_keeps_changing_ends_in_eager() -> None:
    compiled = fusee.compile(lambda x: x * float(x.max()))
    with pytest.warns(fusee.EagerWarning, match="keeps changing"):
        results = [compiled(torch.tensor([float(i)])).item() for i in range(20)]
    assert results == [i * i for i in range(20)]
    assert (compiled.stats.traces, compiled.stats.eager_calls) == (8, 12)


def test_too_many_variants_end_in_eager_and_the_others_stay() -> None:
    compiled = fusee.compile(lambda x: x.t(), dynamic=False)
    with pytest.warns(fusee.EagerWarning, match="traced 32 times"):
        shapes = [compiled(torch.ones(size, 1)).shape for size in [*range(40), 5]]
    assert shapes == [(1, size) for size in [*range(40), 5]]
    assert (compiled.stats.traces, compiled.stats.compiled_calls, compiled.stats.eager_calls) == (32, 1, 8)


def test_refused_calls_leave_room_for_others() -> None:
    compiled = fusee.compile(lambda x: x + len(x.tolist()) if x.dtype == torch.float32 else -x, dynamic=False)
    with pytest.warns(fusee.EagerWarning, match="reads a traced tensor's memory"):
        assert [compiled(torch.zeros(size))[0] for size in range(1, 40)] == list(range(1, 40))
    compiled(torch.arange(3))
    compiled(torch.arange(3))
    # Two traces are refused, the second for all sizes, and the last is compiled.
    assert (compiled.stats.traces, compiled.stats.compiled_calls) == (3, 1)


def test_disabled(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("FUSEE_DISABLE", "1")
    compiled = fusee.compile(lambda x: x + 1, strict=True)
    assert compiled(torch.tensor(1)) == 2
    assert (compiled.stats.traces, compiled.stats.eager_calls) == (0, 1)


def test_debug_says_why_each_trace_happens() -> None:
    script = "import fusee, torch; f = fusee.compile(torch.neg); f(torch.ones(2)); f(torch.ones(3))"
    environment = {**os.environ, "FUSEE_DEBUG": "trace,graph,grpah"}
    log = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    ).stderr
    assert "tracing neg(): this is its first call" in log
    assert "tracing neg(): args[0].shape is [3], and was [2]" in log
    assert "call aten::neg(%0)" in log
    assert log.count("no topic 'grpah'") == 1


def test_a_generator_is_drawn_from_on_each_call() -> None:
    generator, twin = torch.Generator().manual_seed(1), torch.Generator().manual_seed(1)
    compiled = fusee.compile(lambda: torch.rand(3, generator=generator) * 2, strict=True)
    for _ in range(4):
        assert_same(compiled(), torch.rand(3, generator=twin) * 2)
    assert compiled.stats.compiled_calls == 2


def test_a_generator_that_the_function_seeds_is_never_stale() -> None:
    generator = torch.Generator().manual_seed(1)
    compiled = fusee.compile(fn := lambda: torch.rand(3, generator=generator.manual_seed(1)))
    with pytest.warns(fusee.EagerWarning, match="generator"):
        results = [compiled() for _ in range(4)]
    assert_same(results, [fn()] * 4)


def seeds(x: Tensor) -> Tensor:
    torch.default_generator.manual_seed(0)
    return x + torch.rand(3, 3)


def restores(x: Tensor) -> Tensor:
    with torch.random.fork_rng(devices=[]):
        return x + torch.rand(3, 3)


def catches(x: Tensor) -> Tensor:
    try:
        return torch.linalg.cholesky(x)
    except RuntimeError:
        return x


def uses_a_thread(x: Tensor) -> Tensor:
    y = x + 1
    thread = threading.Thread(target=y.mul_, args=(2,))
    thread.start()
    thread.join()
    return y


@torch.library.custom_op("fusee_tests::log", mutates_args=())
def log(x: Tensor) -> None:
    """Stands for an operator that writes to a file."""


@pytest.mark.parametrize(
    ("fn", "reason"),
    [
        (lambda x: x * x.tolist()[0][0], "test_guards.py:"),
        (lambda x: torch.tensor([x[0, 0], x[1, 1]]), "memory directly"),
        (lambda x: x + torch.from_numpy(np.ones(3, np.float32)), "past the dispatcher"),
        (lambda x: x.to_sparse().sum(), "sparse tensor"),
        (lambda x: x.cfloat().conj() * 2, "conjugated"),
        (lambda x: x + torch.rand(3, generator=torch.Generator()), "generator"),
        (lambda x: (log(x), x.sum().item()), "could not be undone"),
        (seeds, "generator"),
        (restores, "generator"),
        (catches, "catches an error"),
        (uses_a_thread, "thread"),
    ],
)
def test_functions_that_cannot_be_trusted(fn: Callable[[Tensor], Any], reason: str) -> None:
    assert_refused(fn, lambda _: (randn(3, 3),), reason)


def test_an_operator_that_reads_a_closed_over_tensor_itself_runs_eagerly() -> None:
    cuts = torch.tensor([1, 2])
    assert_refused(lambda x: x.tensor_split(cuts)[1] * 2, lambda _: (randn(4),), "tensor_split")


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_max_pool1d_is_recorded_though_it_reads_raw_memory(mode: Callable[[], Any]) -> None:
    compiled = fusee.compile(fn := lambda x: F.max_pool1d(x, 2), strict=True)
    with mode():
        for _ in range(3):
            x = randn(2, 3, 8, requires_grad=True)
            assert_same(compiled(x), fn(x))


@pytest.mark.filterwarnings("ignore::fusee.EagerWarning")
def test_gradients_of_a_refused_first_call_reach_the_arguments() -> None:
    weight, x, leaf = randn(3, requires_grad=True), torch.zeros(3), torch.ones(3)
    result = fusee.compile(lambda x, leaf: x.add_(weight).mul_(2) * leaf.requires_grad_())(x, leaf)
    (result + x).sum().backward()
    assert_same((weight.grad, leaf.grad), (torch.full((3,), 4.0), 2 * weight.detach()))


@pytest.mark.filterwarnings("ignore::fusee.EagerWarning", "ignore:`torch.jit.script`")
def test_transforms_and_modes_around_a_compiled_function_see_its_operators() -> None:
    compiled, x = fusee.compile(lambda x: x @ x), randn(3, 3)
    compiled(x)
    assert_same(torch.vmap(compiled)(x[None])[0], x @ x)
    with forward_ad.dual_level():
        assert_same(forward_ad.unpack_dual(compiled(forward_ad.make_dual(x, x))).tangent, 2 * x @ x)
    with FlopCounterMode(display=False) as counter:
        compiled(x)
    assert counter.get_total_flops() == 54


def test_strict_does_not_start_a_function_that_is_known_to_be_refused() -> None:
    x = torch.zeros(3)
    with pytest.raises(fusee.Error, match="sparse"):
        fusee.compile(lambda x, _: x.add_(1), strict=True)(x, x.to_sparse())
    assert not x.any()
