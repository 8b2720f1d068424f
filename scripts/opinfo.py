"""Runs PyTorch's own operator samples (OpInfo) through fusee, and says how far each operator got.

Each sample is traced on one set of values and replayed on another, and the replay is compared with eager.
With --resize it is traced with dynamic=True and replayed at other sizes too, of which eager may refuse some.
With --gradients the answers include gradients, taken inside the compiled function or outside of it, once or more.
Run it as `python -m scripts.opinfo`; it fails if any answer is wrong.
"""

import argparse
import collections
import dataclasses
import enum
import functools
import math
import random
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
from scripts import resizing
from scripts.gradients import Function, Passes
from scripts.resizing import Arguments

# At other sizes eager's answer is arbitrary: it reads memory that nobody wrote, or takes apart a singular matrix.
ARBITRARY_WHEN_RESIZED = re.compile(
    "native_batch_norm|_batch_norm_with_update|_for_cpu|resize_|embedding_bag|grid_sampler|ctc_loss|_segment_reduce|"
    "multi.*margin_loss|circular|_lowrank"
)


class Verdict(enum.IntEnum):
    """From the best to the worst. An operator gets the worst of its samples."""

    UNTRIED = enum.auto()  # Eager runs none of its samples.
    GENERATED = enum.auto()  # With no call into ATen.
    COMPILED = enum.auto()
    RETRACED = enum.auto()  # With --resize: twice the sizes took another trace.
    EAGER = enum.auto()
    WRONG = enum.auto()


@dataclasses.dataclass(frozen=True, order=True)
class Outcome:
    verdict: Verdict
    detail: str = ""


class _Subject:
    """A sample as a function of its arguments of some kinds, differentiated as `passes` says."""

    def __init__(
        self, op: OpInfo, sample: SampleInput, passes: Passes, kinds: tuple[type, ...] = (torch.Tensor,)
    ) -> None:
        leaves, tree = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
        variables = [leaf for leaf in leaves if isinstance(leaf, kinds)]
        needs = [torch.is_tensor(value) and value.requires_grad for value in variables]

        def call(*arguments: Any) -> Any:
            given = list(arguments)
            first, args, kwargs = tree.unflatten([given.pop(0) if isinstance(leaf, kinds) else leaf for leaf in leaves])
            return op.op(first, *args, **kwargs)

        self._inner = passes.inner(call)
        self._outer = functools.partial(passes.outer, needs=needs)
        self.eager = self._outer(self._inner)
        self.arguments: Arguments = pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, variables)

    def compile(self, dynamic: bool | None = None) -> tuple[Function, Callable[[], fusee.Stats]]:
        """What stands for `eager`, and a way to its counts."""
        compiled = fusee.compile(self._inner, dynamic=dynamic, strict=True)
        return self._outer(compiled), lambda: compiled.stats


def _check(op: OpInfo, options: argparse.Namespace) -> Outcome:
    """Tries the operator's samples, or as many as are asked for, spread evenly over them."""
    pairs = list(zip(_samples(op, options, seed=0), _samples(op, options, seed=1), strict=False))
    chosen = pairs[:: max(1, math.ceil(len(pairs) / options.samples))]
    results = (
        _check_resized(op, first, options) if options.resize else _check_sample(op, first, second, options.gradients)
        for first, second in chosen
    )
    return max(results, default=Outcome(Verdict.UNTRIED))


def _samples(op: OpInfo, options: argparse.Namespace, seed: int) -> list[SampleInput]:
    torch.manual_seed(seed)
    make = op.reference_inputs if options.extreme else op.sample_inputs
    samples = list(make("cpu", options.dtype, requires_grad=bool(options.gradients), set_seed=False))
    tensors = (tensor for sample in samples for tensor in _Subject(op, sample, Passes()).arguments)
    is_dense = all(tensor.layout == torch.strided for tensor in tensors)
    return [sample.noncontiguous() for sample in samples] if options.noncontiguous and is_dense else samples


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.layout != torch.strided:
        return tensor.clone()
    storage = tensor.untyped_storage().clone()
    return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def _run(fn: Callable[..., Any], arguments: Arguments) -> list[Any]:
    """All that a call returns, and then its arguments, which it may have written."""
    copies = pytree.tree_map_only(torch.Tensor, _copy, arguments)
    torch.manual_seed(2)
    return [*pytree.tree_leaves(fn(*copies)), *copies]


def _check_sample(op: OpInfo, sample: SampleInput, other_sample: SampleInput, passes: Passes) -> Outcome:
    subject = _Subject(op, sample, passes)
    call, traced, replayed = subject.eager, subject.arguments, _Subject(op, other_sample, passes).arguments
    if [t.shape for t in traced] != [t.shape for t in replayed]:
        replayed = traced
    try:
        _run(call, traced)
        want = _run(call, replayed)
    except Exception:
        return Outcome(Verdict.UNTRIED)

    compiled, stats = subject.compile()
    try:
        # A guard on data may make the second call a trace too; the third then runs its program.
        *_, got = (_run(compiled, tensors) for tensors in (traced, replayed, replayed))
        _compare(got, want, lambda: _run(call, _widened(replayed)), op.has_nondeterministic_output, _form)
    except fusee.Error as error:
        return Outcome(Verdict.EAGER, str(error))
    except Exception as error:
        return Outcome(Verdict.WRONG, f"{sample.summary()}: {error!r}")
    return _outcome_of(stats())


def _outcome_of(stats: fusee.Stats) -> Outcome:
    if stats.compiled_calls == 0:
        return Outcome(Verdict.EAGER, str(stats))
    return Outcome(Verdict.COMPILED, " ".join(stats.aten_ops)) if stats.aten_ops else Outcome(Verdict.GENERATED)


def _check_resized(op: OpInfo, sample: SampleInput, options: argparse.Namespace) -> Outcome:
    subject = _Subject(op, sample, options.gradients, (torch.Tensor, int, float))
    call, given = subject.eager, subject.arguments
    chance = random.Random(f"{options.seed} {op.full_name} {sample.summary()}")
    has_sizes = all(value.layout == torch.strided and value.numel() for value in given if torch.is_tensor(value))
    if not has_sizes or ARBITRARY_WHEN_RESIZED.search(op.full_name):
        return Outcome(Verdict.UNTRIED)
    given = resizing.permuted(given, chance) if options.permute else given
    if isinstance(_attempt(call, given), Exception):
        return Outcome(Verdict.UNTRIED)

    small = [resizing.shrunk(given, size, chance) for size in (1, 0)]
    (compiled, stats), (from_small, _) = (subject.compile(dynamic=True) for _ in range(2))
    try:
        _check_calls(op, compiled, call, [given, given])
        traces = stats().traces
        was_accepted = _check_calls(op, compiled, call, [resizing.grown(given)])
        is_retraced = was_accepted and stats().traces > traces
        outcome = Outcome(Verdict.RETRACED, sample.summary()) if is_retraced else _outcome_of(stats())
        _check_calls(op, compiled, call, [*small, *(resizing.spoilt(given, chance) for _ in range(3))])
        _check_calls(op, from_small, call, [chance.choice(small), given])
    except fusee.Error as error:
        return Outcome(Verdict.EAGER, str(error))
    except AssertionError as error:
        return Outcome(Verdict.WRONG, f"{sample.summary()}: {error!r}")
    return outcome


def _attempt(fn: Callable[..., Any], arguments: Arguments) -> list[Any] | Exception:
    try:
        return _run(fn, arguments)
    except fusee.Error:
        raise
    except Exception as error:
        return error


def _check_calls(op: OpInfo, compiled: Callable[..., Any], call: Callable[..., Any], calls: list[Arguments]) -> bool:
    """Asserts that each call gives eager's answer or its kind of error. Returns whether eager accepts them all."""
    accepts = True
    for arguments in calls:
        want, got = _attempt(call, arguments), _attempt(compiled, arguments)
        try:
            if isinstance(want, Exception) or isinstance(got, Exception):
                accepts = False
                assert type(got) is type(want), f"{got!r:.200} is not {want!r:.200}"
            else:
                in_float64 = functools.partial(_run, call, _widened(arguments))
                _compare(got, want, in_float64, op.has_nondeterministic_output, _addressing_form)
        except AssertionError as error:
            shown = [_form(value)[1:] if torch.is_tensor(value) else value for value in arguments]
            raise AssertionError(f"at {shown}: {error}") from error
    return accepts


def _widened(arguments: Arguments) -> Arguments:
    return [value.double() if torch.is_tensor(value) and value.is_floating_point() else value for value in arguments]


def _compare(
    got: list[Any],
    want: list[Any],
    in_float64: Callable[[], list[Any]],
    is_arbitrary: bool,
    form: Callable[[torch.Tensor], tuple[Any, ...]],
) -> None:
    for index, (ours, eager) in enumerate(zip(got, want, strict=True)):
        if not torch.is_tensor(eager):
            assert repr(ours) == repr(eager), f"{ours!r} is not {eager!r}"
            continue
        assert form(ours) == form(eager), f"{form(ours)} is not {form(eager)}"
        try:
            if not is_arbitrary:
                torch.testing.assert_close(ours, eager, equal_nan=True)
        except AssertionError as error:
            if not eager.is_floating_point():
                raise
            our_error, eager_error = _worst_errors(ours, eager, in_float64()[index])
            if not our_error <= eager_error < math.inf:
                excess = f"value {index} is off by {our_error:.2g}, and eager's by {eager_error:.2g}"
                raise AssertionError(f"{excess}: {error}") from error


def _form(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.dtype, tensor.shape, tensor.stride() if tensor.layout == torch.strided else tensor.layout


def _addressing_form(tensor: torch.Tensor) -> tuple[Any, ...]:
    """Without the strides that address nothing, which need not be eager's under symbolic sizes."""
    return _form(tensor.squeeze()) + tuple(tensor.shape) if tensor.numel() else _form(tensor)[:2]


def _worst_errors(ours: torch.Tensor, eager: torch.Tensor, exact: torch.Tensor) -> list[float]:
    """How far each is from the exact result, among the elements in which they differ."""
    differs = ~torch.isclose(ours, eager, rtol=0, atol=0, equal_nan=True)
    return [(result.double() - exact)[differs].abs().max().item() for result in (ours, eager)]


def _selected(options: argparse.Namespace) -> list[OpInfo]:
    part, parts = map(int, options.part.split("/"))
    supported = [op for op in suite.op_db if options.dtype in op.supported_dtypes("cpu")]
    if options.gradients:
        supported = [op for op in supported if options.dtype in op.supported_backward_dtypes("cpu")]
    return [op for op in supported[part - 1 :: parts] if re.search(options.match, op.full_name)]


def parse_options(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", type=lambda name: getattr(torch, name), default="float32")
    parser.add_argument("--match", default="", help="only the operators whose name matches this pattern")
    parser.add_argument("--part", default="1/1", help="as 2/8: every eighth operator, from the second")
    parser.add_argument("--samples", type=int, default=1000, help="the most samples to try of each operator")
    parser.add_argument("--noncontiguous", action="store_true")
    parser.add_argument("--extreme", action="store_true", help="add special values, mixed dtypes and larger sizes")
    parser.add_argument("--resize", action="store_true", help="trace with dynamic=True, and replay at other sizes")
    parser.add_argument(
        "--gradients",
        type=Passes.parse,
        default=Passes(),
        help="where each backward pass runs: inside, outside, or for a second order as inside,outside",
    )
    parser.add_argument("--permute", action="store_true", help="with --resize: lay the tensors out in other orders")
    parser.add_argument("--seed", type=int, default=0, help="with --resize: picks the sizes and the orders")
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
