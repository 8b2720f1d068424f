"""Every kind of thing that a function or an operator can be given."""

from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, randn
from torch.utils import _pytree as pytree

import fusee
from helpers import assert_same
from replays import assert_refused, assert_replays


class Interval:
    def __init__(self, low: Tensor, high: Tensor, unit: str) -> None:
        self.low, self.high, self.unit = low, high, unit


class SlottedInterval:
    __slots__ = ("high", "low", "unit")
    __init__ = Interval.__init__


for _class in (Interval, SlottedInterval):
    pytree.register_pytree_node(
        _class, lambda x: ([x.low, x.high], x.unit), lambda bounds, unit, cls=_class: cls(*bounds, unit)
    )


@pytest.mark.parametrize("cls", [Interval, SlottedInterval])
def test_registered_pytrees_go_in_and_come_out(cls: type) -> None:
    def fn(tree: Any) -> Any:
        return pytree.tree_map(torch.exp, tree), cls(-tree[0].high, -tree[0].low, tree[0].unit)

    compiled = fusee.compile(fn, strict=True)
    for unit in ("m", "s") * 2:
        tree = [cls(randn(3), randn(3), unit)]
        (got, got_spec), (want, want_spec) = pytree.tree_flatten(compiled(tree)), pytree.tree_flatten(fn(tree))
        assert got_spec == want_spec
        assert_same(got, want)
    assert compiled.stats.compiled_calls == 2


library = torch.library.Library("fusee_test_operands", "DEF")
library.define(
    "everything(Tensor x, Tensor? maybe, Tensor[] some, Tensor?[] gaps, SymInt n, SymInt[] ns, float f, float[] fs, "
    "bool b, bool[] bs, Scalar s, Scalar[] ss, str text, ScalarType dtype, Device device, Generator? generator) "
    "-> (Tensor, Tensor[], int)"
)


@torch.library.impl(library, "everything", "CPU")
def _everything(x, maybe, some, gaps, n, ns, f, fs, b, bs, s, ss, text, dtype, device, generator):
    tensors = [tensor for tensor in (x, maybe, *some, *gaps) if tensor is not None]
    numbers = torch.tensor([n, *ns, f, *fs, b, *bs, s, *ss, len(text)], dtype=dtype, device=device)
    return torch.cat(tensors), [numbers, torch.rand(2, generator=generator)], gaps.index(None)


@pytest.mark.parametrize("maybe", [None, randn(1)])
def test_an_operator_with_every_kind_of_argument_and_no_fake_kernel(maybe: Tensor | None) -> None:
    def fn(x: Tensor, generator: torch.Generator) -> Any:
        tensors = x.sin(), maybe, [x, x + 1], [x[1:], None, -x]
        numbers = len(x), [1, 2], 0.5, [1.5], True, [False, True], 7, [1, 2.5]
        return torch.ops.fusee_test_operands.everything(*tensors, *numbers, "ab", torch.float64, x.device, generator)

    generator, compiled = torch.Generator(), fusee.compile(fn, strict=True)
    for seed in range(4):
        x = randn(3)
        assert_same(compiled(x, generator.manual_seed(seed)), fn(x, generator.manual_seed(seed)))
    assert compiled.stats.compiled_calls >= 2
    assert compiled.stats.aten_ops == ["fusee_test_operands::everything"]


@torch.library.custom_op("fusee_test_operands::spread_", mutates_args=("first", "rest", "maybe"))
def spread_(x: Tensor, first: Tensor, rest: list[Tensor], maybe: Tensor | None) -> Tensor:
    for i, target in enumerate([first, *rest] if maybe is None else [first, *rest, maybe]):
        target.numpy()[...] += x.numpy() * i + 1
    return x + first


@pytest.mark.parametrize("optional", [False, True])
def test_a_custom_operator_that_writes(optional: bool) -> None:
    def fn(x: Tensor, table: Tensor) -> Any:
        before, local = table.sum(0), x * 2
        return (
            before,
            spread_(x, table[:, 0], [table[:, 1], local], table[:, 2] if optional else None),
            local + table[0],
        )

    assert_replays(fn, lambda _: (randn(4), randn(4, 4)))
    assert "fusee_test_operands::spread_functional" in fusee.trace(fn, randn(4), randn(4, 4)).ops


def test_optional_tensors_may_come_and_go() -> None:
    def args(call: int) -> tuple[Tensor | None, ...]:
        return randn(2, 4), randn(4) if call % 2 else None, None if call % 2 else randn(4)

    assert_replays(lambda x, weight, bias: F.layer_norm(x, (4,), weight, bias), args, calls=4, traces=2)


FUSED = [
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
]
LEFT_TO_ATEN = [
    *(torch.uint16, torch.uint32, torch.uint64, torch.complex32, torch.complex64, torch.complex128),
    *(torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2, torch.float8_e5m2fnuz, torch.float8_e8m0fnu),
]


@pytest.mark.filterwarnings("ignore:ComplexHalf", "ignore:Casting complex")
@pytest.mark.parametrize("dtype", FUSED + LEFT_TO_ATEN, ids=str)
def test_every_dtype_is_moved_written_and_converted(dtype: torch.dtype) -> None:
    def fn(x: Tensor, y: Tensor) -> Tensor:
        x[1, ::2] = (y + 1).to(dtype)
        return torch.cat([x, x[:1]]).t().to(torch.float64) * 2

    compiled = fusee.compile(fn, strict=True, verify=True)
    for _ in range(3):
        x, y = torch.randint(1, 5, (3, 38)).float().to(dtype), torch.randint(4, (19,)).float()
        twin = x.clone()
        assert_same((compiled(x, y), x.view(torch.uint8)), (fn(twin, y), twin.view(torch.uint8)))
    assert compiled.stats.compiled_calls == 2
    assert (compiled.stats.aten_ops == []) == (dtype in FUSED)


def test_real_arithmetic_fuses_around_complex() -> None:
    def fn(x: Tensor, turn: Tensor) -> Tensor:
        pairs = torch.view_as_complex((x * 2).view(4, 3, 2)) * turn
        pairs.imag[0] += 1
        return torch.view_as_real(torch.fft.fft(pairs)).tanh() + 1

    assert assert_replays(fn, lambda _: (randn(4, 6), randn(3, dtype=torch.complex64))).stats.kernels > 0


@pytest.mark.filterwarnings("ignore:Sparse", "ignore:torch.quantize_per_tensor")
@pytest.mark.parametrize(
    ("convert", "use", "reason"),
    [
        (Tensor.to_sparse, lambda a, x: torch.sparse.mm(a, x) + 1, "sparse"),
        (Tensor.to_sparse_csr, lambda a, x: a @ x + 1, "sparse"),
        (lambda x: torch.quantize_per_tensor(x, 0.1, 3, torch.qint8), lambda a, x: a.relu().dequantize() + x, "quant"),
    ],
)
def test_sparse_and_quantised_tensors_are_left_to_eager(
    convert: Callable[[Tensor], Tensor], use: Callable[[Tensor, Tensor], Tensor], reason: str
) -> None:
    closed_over = convert(randn(3, 3))
    assert_refused(lambda x: use(closed_over, x), lambda _: (randn(3, 3),), reason)
    assert_refused(lambda x: use(convert(x), x), lambda _: (randn(3, 3),), reason)
    with pytest.warns(fusee.EagerWarning, match=reason):
        assert_same(fusee.compile(use)(closed_over, x := randn(3, 3)), use(closed_over, x))


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: (x @ x.t()).softmax(1).sum(0),
        lambda x: x[torch.tensor([0, 2])].add_(torch.tensor(2.0)),
        lambda x: torch.cat([x, x.new_zeros(1, 4)]).index_fill_(0, torch.arange(2, device="meta"), 1),
        lambda x: x[1].copy_(torch.tensor([1.0, 2.0, 3.0, 4.0])),
        lambda x: x.t().contiguous(),
    ],
)
def test_a_meta_tensor_reaches_no_kernel(fn: Callable[[Tensor], Tensor]) -> None:
    compiled = fusee.compile(fn, strict=True, verify=True)
    for _ in range(3):
        x = torch.empty(3, 4, device="meta")
        assert_same(compiled(x), fn(x))
    assert (compiled.stats.compiled_calls, compiled.stats.kernels) == (2, 0)
