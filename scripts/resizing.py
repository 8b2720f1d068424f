"""The arguments of an operator's sample at other sizes: some that should suit it as well, and some that should not."""

import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

Arguments = list[Any]


def grown(arguments: Arguments) -> Arguments:
    """With every size above one doubled, so that sums, quotients and equalities among those sizes still hold."""
    return _mapped(arguments, {size: 2 * size for size in _distinct_sizes(arguments)})


def shrunk(arguments: Arguments, to: int, chance: random.Random) -> Arguments:
    """With one size replaced wherever it occurs."""
    return _mapped(arguments, {chance.choice(_distinct_sizes(arguments) or [to]): to})


def spoilt(arguments: Arguments, chance: random.Random) -> Arguments:
    """With one size of one tensor changed, or one int, and all else as it is."""
    places = [i for i, value in enumerate(arguments) if type(value) is int or (torch.is_tensor(value) and value.dim())]
    changed = list(arguments)
    for place in chance.sample(places, min(1, len(places))):
        value = arguments[place]
        if torch.is_tensor(value):
            sizes = list(value.shape)
            dim = chance.randrange(len(sizes))
            sizes[dim] = chance.choice([1, sizes[dim] + 1, max(sizes[dim] - 1, 0)])
            changed[place] = _resized(value, sizes)
        else:
            changed[place] = value + chance.choice([-2, -1, 1, 2])
    return changed


def permuted(arguments: Arguments, chance: random.Random) -> Arguments:
    """With each tensor laid out in another order: channels last, if it has channels, as often as any other."""

    def permute(tensor: torch.Tensor) -> torch.Tensor:
        order = chance.sample(range(tensor.dim()), tensor.dim())
        if tensor.dim() >= 4 and chance.random() < 0.5:
            order = [0, *range(2, tensor.dim()), 1]
        return torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype).copy_(tensor)

    return _with_tensors(arguments, permute)


def _distinct_sizes(arguments: Arguments) -> list[int]:
    return sorted({size for value in arguments if torch.is_tensor(value) for size in value.shape if size > 1})


def _with_tensors(arguments: Arguments, change: Callable[[torch.Tensor], torch.Tensor]) -> Arguments:
    return [change(value) if torch.is_tensor(value) else value for value in arguments]


def _mapped(arguments: Arguments, sizes: Mapping[int, int]) -> Arguments:
    """An int that equals a size changes with it, unless it is so small that it more likely names a dimension."""
    rank = max((value.dim() for value in arguments if torch.is_tensor(value)), default=0)
    numbers = [sizes.get(value, value) if type(value) is int and value >= rank else value for value in arguments]
    return _with_tensors(numbers, lambda tensor: _resized(tensor, [sizes.get(size, size) for size in tensor.shape]))


def _resized(tensor: torch.Tensor, sizes: Sequence[int]) -> torch.Tensor:
    """Its values repeat, so that they stay in the operator's domain. It keeps its order, and whether it has gaps."""
    values = tensor if tensor.numel() else tensor.new_ones([1] * tensor.dim())
    for dim, size in enumerate(sizes):
        values = values.index_select(dim, torch.arange(size) % max(values.shape[dim], 1))
    order = sorted(range(tensor.dim()), key=lambda dim: (tensor.stride(dim), tensor.shape[dim]), reverse=True)
    spacing = 2 if tensor.dim() and min(tensor.stride()) > 1 else 1
    memory = torch.empty_permuted([*sizes, spacing], [*order, len(order)], dtype=tensor.dtype)
    return memory[..., 0].copy_(values)
