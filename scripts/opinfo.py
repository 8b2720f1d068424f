"""Runs PyTorch's own operator samples (OpInfo) through fusee, and says how far each operator got.

Each sample is traced on one set of values and replayed on another, and the replay is compared with eager.
Run it as `python -m scripts.opinfo`; it fails if any answer is wrong.
"""

import argparse
import collections
import dataclasses
import enum
import math
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.testing._internal import common_methods_invocations as suite
from torch.testing._internal.opinfo.core import OpInfo, SampleInput
from torch.utils import _pytree as pytree

import fusee

Tensors = list[torch.Tensor]


class Verdict(enum.IntEnum):
    """From the best to the worst. An operator gets the worst of its samples."""

    UNTRIED = enum.auto()  # Eager runs none of its samples.
    GENERATED = enum.auto()  # With no call into ATen.
    COMPILED = enum.auto()
    EAGER = enum.auto()
    WRONG = enum.auto()


@dataclasses.dataclass(frozen=True, order=True)
class Outcome:
    verdict: Verdict
    detail: str = ""


def _check(op: OpInfo, options: argparse.Namespace) -> Outcome:
    """Tries the operator's samples, or as many as are asked for, spread evenly over them."""
    pairs = list(zip(_samples(op, options, seed=0), _samples(op, options, seed=1), strict=False))
    chosen = pairs[:: max(1, math.ceil(len(pairs) / options.samples))]
    return max((_check_sample(op, *pair) for pair in chosen), default=Outcome(Verdict.UNTRIED))


def _samples(op: OpInfo, options: argparse.Namespace, seed: int) -> list[SampleInput]:
    torch.manual_seed(seed)
    make = op.reference_inputs if options.extreme else op.sample_inputs
    samples = list(make("cpu", options.dtype, set_seed=False))
    is_dense = all(tensor.layout == torch.strided for sample in samples for tensor in _split(op, sample)[1])
    return [sample.noncontiguous() for sample in samples] if options.noncontiguous and is_dense else samples


def _split(op: OpInfo, sample: SampleInput) -> tuple[Callable[..., Any], Tensors]:
    """The sample as a function of its tensors, and those tensors."""
    leaves, tree = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))

    def call(*tensors: torch.Tensor) -> Any:
        given = list(tensors)
        first, args, kwargs = tree.unflatten([given.pop(0) if torch.is_tensor(leaf) else leaf for leaf in leaves])
        return op.op(first, *args, **kwargs)

    return call, [leaf for leaf in leaves if torch.is_tensor(leaf)]


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.layout != torch.strided:
        return tensor.clone()
    storage = tensor.untyped_storage().clone()
    return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def _run(fn: Callable[..., Any], tensors: Tensors) -> list[Any]:
    """All that a call returns, and then its arguments, which it may have written."""
    copies = [_copy(tensor) for tensor in tensors]
    torch.manual_seed(2)
    return [*pytree.tree_leaves(fn(*copies)), *copies]


def _check_sample(op: OpInfo, sample: SampleInput, other_sample: SampleInput) -> Outcome:
    call, traced = _split(op, sample)
    replayed = _split(op, other_sample)[1]
    if [t.shape for t in traced] != [t.shape for t in replayed]:
        replayed = traced
    try:
        _run(call, traced)
        want = _run(call, replayed)
    except Exception:
        return Outcome(Verdict.UNTRIED)

    compiled = fusee.compile(call, strict=True)
    try:
        # A guard on data may make the second call a trace too; the third then runs its program.
        *_, got = (_run(compiled, tensors) for tensors in (traced, replayed, replayed))
        _compare(got, want, lambda: _run(call, [_widened(t) for t in replayed]), op.has_nondeterministic_output)
    except fusee.Error as error:
        return Outcome(Verdict.EAGER, str(error))
    except Exception as error:
        return Outcome(Verdict.WRONG, f"{sample.summary()}: {error!r}")
    stats = compiled.stats
    if stats.compiled_calls == 0:
        return Outcome(Verdict.EAGER, str(stats))
    return Outcome(Verdict.COMPILED, " ".join(stats.aten_ops)) if stats.aten_ops else Outcome(Verdict.GENERATED)


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.double() if tensor.is_floating_point() else tensor


def _compare(got: list[Any], want: list[Any], in_float64: Callable[[], list[Any]], is_arbitrary: bool) -> None:
    for index, (ours, eager) in enumerate(zip(got, want, strict=True)):
        if not torch.is_tensor(eager):
            assert repr(ours) == repr(eager), f"{ours!r} is not {eager!r}"
            continue
        assert _form(ours) == _form(eager), f"{_form(ours)} is not {_form(eager)}"
        try:
            if not is_arbitrary:
                torch.testing.assert_close(ours, eager, equal_nan=True)
        except AssertionError:
            if not eager.is_floating_point() or not _is_as_accurate(ours, eager, in_float64()[index]):
                raise


def _form(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.dtype, tensor.shape, tensor.stride() if tensor.layout == torch.strided else tensor.layout


def _is_as_accurate(ours: torch.Tensor, eager: torch.Tensor, exact: torch.Tensor) -> bool:
    """Whether no element that differs from eager's is further from the exact result than eager's worst."""
    differs = ~torch.isclose(ours, eager, rtol=0, atol=0, equal_nan=True)
    our_errors, eager_errors = ((result.double() - exact)[differs].abs() for result in (ours, eager))
    return bool(our_errors.max() <= eager_errors.max() < torch.inf)


def _selected(options: argparse.Namespace) -> list[OpInfo]:
    part, parts = map(int, options.part.split("/"))
    supported = [op for op in suite.op_db if options.dtype in op.supported_dtypes("cpu")]
    return [op for op in supported[part - 1 :: parts] if re.search(options.match, op.full_name)]


def parse_options(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", type=lambda name: getattr(torch, name), default="float32")
    parser.add_argument("--match", default="", help="only the operators whose name matches this pattern")
    parser.add_argument("--part", default="1/1", help="as 2/8: every eighth operator, from the second")
    parser.add_argument("--samples", type=int, default=1000, help="the most samples to try of each operator")
    parser.add_argument("--noncontiguous", action="store_true")
    parser.add_argument("--extreme", action="store_true", help="add special values, mixed dtypes and larger sizes")
    return parser.parse_args(argv)


def outcomes(options: argparse.Namespace) -> Iterator[tuple[str, Outcome]]:
    """The outcome of each selected operator, by name."""
    # The suite seeds inside its random operators, which would hide their stream. `_run` seeds outside them.
    vars(suite)["wrapper_set_seed"] = lambda op, *args, **kwargs: op(*args, **kwargs)
    warnings.simplefilter("ignore")
    for op in _selected(options):
        yield op.full_name, _check(op, options)


def main(argv: Sequence[str]) -> int:
    counts: collections.Counter[Verdict] = collections.Counter()
    for name, outcome in outcomes(parse_options(argv)):
        print(f"{name:48} {outcome.verdict.name.lower()} {outcome.detail}".rstrip(), flush=True)
        counts[outcome.verdict] += 1
    print(", ".join(f"{counts[verdict]} {verdict.name.lower()}" for verdict in Verdict))
    return 1 if counts[Verdict.WRONG] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
