"""Makes a function also give its gradients, so that whatever compares results compares those too."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch

Function = Callable[..., Any]

# Exact in every dtype, so that a run in float64 differentiates the same sum. A prime count lines up with no size.
_WEIGHTS = torch.randint(-16, 17, (101,), generator=torch.Generator().manual_seed(0)) / 16


def _is_dense(value: Any) -> bool:
    return torch.is_tensor(value) and value.layout == torch.strided


def _needs_gradient(value: Any) -> bool:
    return _is_dense(value) and value.requires_grad


def _leaves(value: Any) -> list[Any]:
    return [leaf for item in value for leaf in _leaves(item)] if isinstance(value, (list, tuple)) else [value]


def _weights_for(result: torch.Tensor, seed: int) -> torch.Tensor:
    """A random gradient for `result`. It leaves the generator alone, and is compiled with no call into ATen."""
    return _WEIGHTS[(torch.arange(result.numel()) + 17 * seed) % 101].to(result.dtype).view(result.shape)


def _differentiated(fn: Function, is_last: bool, hides_strides: bool) -> Function:
    """Gives the results of `fn`, and then the gradients of their weighted sum for the arguments that need one.

    Unless it `is_last`, all of that can be differentiated again.
    """

    def with_gradients(*arguments: Any) -> list[Any]:
        results = _leaves(fn(*arguments))
        outputs, inputs = list(filter(_needs_gradient, results)), list(filter(_needs_gradient, arguments))
        if not outputs:
            return results
        weights = [_weights_for(output, seed) for seed, output in enumerate(outputs)]
        found = torch.autograd.grad(outputs, inputs, weights, create_graph=not is_last, allow_unused=True)
        if hides_strides:
            found = tuple(
                each.clone(memory_format=torch.contiguous_format) if _is_dense(each) else each for each in found
            )
        if is_last:
            results = [len(outputs), *(result.detach() if torch.is_tensor(result) else result for result in results)]
        return [*results, *found]

    return with_gradients


@dataclasses.dataclass(frozen=True)
class Passes:
    """How many times a function is differentiated inside of what is compiled, and then outside of it."""

    inside: int = 0
    outside: int = 0

    @staticmethod
    def parse(text: str) -> "Passes":
        places = text.split(",")
        if places != sorted(places) or not set(places) <= {"inside", "outside"}:
            raise ValueError(text)
        return Passes(places.count("inside"), places.count("outside"))

    def __bool__(self) -> bool:
        return self.inside + self.outside > 0

    def inner(self, fn: Function) -> Function:
        for done in range(self.inside):
            fn = _differentiated(fn, is_last=done + 1 == self.inside + self.outside, hides_strides=False)
        return fn

    def outer(self, fn: Function, needs: Sequence[bool]) -> Function:
        """`needs` says which of the arguments are to require gradients."""
        for done in range(self.outside):
            # Eager's gradient may be a view of the one that came in. fusee's has memory of its own, with no gaps.
            fn = _differentiated(fn, is_last=done + 1 == self.outside, hides_strides=True)

        def on_leaves(*arguments: Any) -> Any:
            pairs = zip(arguments, needs, strict=True)
            return fn(
                *(value.detach().requires_grad_(need) if torch.is_tensor(value) else value for value, need in pairs)
            )

        return on_leaves
