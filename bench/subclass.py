"""Programs on tensor subclasses. Each has a twin that does its job on plain tensors."""

from typing import Any, Self

import torch
import transformers
from torch import Tensor, nn, randint, randn
from torch.utils._pytree import tree_map_only

from bench.decoding import Step, token_and_past
from bench.program import Kind, Program
from bench.transformer import Block

SEQUENCES, LONGEST, WIDTH = 16, 128, 256


class Metres(Tensor):
    """By the `__torch_function__` that it inherits, results are of this class too."""


def midpoint(a: Tensor, b: Tensor) -> Tensor:
    return (a + b) / 2


class Int8Weight(Tensor):
    """A matrix that is kept as bytes, with a scale for each row. Operators that compute see it multiplied out."""

    levels: Tensor
    scales: Tensor

    def __new__(cls, levels: Tensor, scales: Tensor) -> Self:
        return cls._make_wrapper_subclass(cls, levels.shape, levels.stride(), dtype=scales.dtype)

    def __init__(self, levels: Tensor, scales: Tensor) -> None:
        self.levels, self.scales = levels, scales

    def __tensor_flatten__(self) -> tuple[list[str], None]:
        return ["levels", "scales"], None

    @classmethod
    def __tensor_unflatten__(cls, inner: dict[str, Tensor], *_: object) -> Self:
        return cls(**inner)

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if func in (torch.ops.aten.detach.default, torch.ops.aten.t.default):
            return cls(func(args[0].levels), func(args[0].scales))
        return func(*tree_map_only(cls, lambda weight: weight.levels * weight.scales, args), **(kwargs or {}))


def float_decoder() -> nn.Module:
    """Its matrices take 107 MB even as bytes, which is several times a core's last cache."""
    config = transformers.LlamaConfig(
        vocab_size=16000,
        hidden_size=1024,
        intermediate_size=2816,
        num_hidden_layers=8,
        num_attention_heads=16,
        num_key_value_heads=4,
    )
    return Step(transformers.LlamaForCausalLM(config)).eval()


def int8_decoder() -> nn.Module:
    model = float_decoder()
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            scales = layer.weight.detach().abs().amax(1, keepdim=True) / 127
            levels = (layer.weight.detach() / scales).round().to(torch.int8)
            layer.weight = nn.Parameter(Int8Weight(levels, scales), requires_grad=False)
    return model


def decoder_inputs() -> tuple[Any, ...]:
    return token_and_past(layers=8, heads=4)


def padded_batch() -> tuple[Tensor, Tensor]:
    """Sequences come in pairs that nearly fill one row, so half is padding but the total length still varies."""
    first = randint(8, LONGEST - 8, (SEQUENCES // 2,))
    lengths = torch.cat((first, LONGEST - first + randint(-6, 7, first.shape)))
    lengths[0], lengths[len(first)] = LONGEST, 1
    return randn(SEQUENCES, LONGEST, WIDTH), torch.arange(LONGEST) < lengths.view(-1, 1, 1, 1)


def jagged_batch() -> tuple[Tensor]:
    padded, mask = padded_batch()
    rows = [row[is_token.flatten()] for row, is_token in zip(padded, mask, strict=True)]
    return (torch.nested.nested_tensor(rows, layout=torch.jagged),)


TORCH_FUNCTION = Program(
    "torch_function",
    lambda: midpoint,
    lambda: (randn(8).as_subclass(Metres), randn(8)),
    twin=Program("plain", lambda: midpoint, lambda: (randn(8), randn(8))),
)
INT8 = Program("int8_decoding", int8_decoder, decoder_inputs, twin=Program("float32", float_decoder, decoder_inputs))
JAGGED = Program(
    "jagged_block",
    lambda: Block(WIDTH),
    jagged_batch,
    batches=4,
    twin=Program("padded", lambda: Block(WIDTH), padded_batch, batches=4),
)
SUBCLASS = Kind("subclass", ("eager", "inductor", "fusee", "fusee-plain"), programs=[TORCH_FUNCTION, INT8, JAGGED])
