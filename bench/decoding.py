"""One step of generation: a token and a KV cache go in, and logits and the longer cache come out."""

from typing import Any

import transformers
from torch import Tensor, nn, randint, randn

from bench import models
from bench.program import Kind

DECODING = Kind("model-decoding", models.MODEL_RUNNERS, measures_memory=True)
CACHED_TOKENS = 128

Past = list[tuple[Tensor, Tensor]]


class Step(nn.Module):
    """Takes the cache as plain tensors, so that every call does the same work and ONNX can express it."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model: Any = model

    def forward(self, token: Tensor, past: Past) -> tuple[Tensor, Past]:
        cache: Any = transformers.DynamicCache(config=self.model.config)
        for layer, (keys, values) in zip(cache.layers, past, strict=True):
            # The cache's constructor would copy them, which generation does not.
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
        logits = self.model(token, cache=cache, use_cache=True).logits
        return logits, [(layer.keys, layer.values) for layer in cache.layers]


def token_and_past(layers: int, heads: int) -> tuple[Tensor, Past]:
    sizes = (1, heads, CACHED_TOKENS, 64)
    return randint(8000, (1, 1)), [(randn(sizes), randn(sizes)) for _ in range(layers)]


@DECODING.module(lambda: token_and_past(layers=6, heads=12))
def distilgpt2() -> nn.Module:
    return Step(models.distilgpt2())


@DECODING.module(lambda: token_and_past(layers=4, heads=2))
def llama() -> nn.Module:
    return Step(models.llama())
