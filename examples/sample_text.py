"""Samples text from distilgpt2 with a KV cache, at a temperature that changes with every token.

Run it with `python -m examples.sample_text` from the repository's root.
"""

from collections.abc import Callable

import torch
import transformers
from torch import Tensor

import fusee
from examples.pretrained import DISTILGPT2, load_decoder, load_model

TOKENS = 64
PROMPT = torch.tensor([[464, 1468, 46371, 28356, 4721, 262, 3420, 290]])

Step = Callable[[Tensor, transformers.Cache, float], Tensor]


def make_step(model: transformers.PreTrainedModel) -> Step:
    def step(tokens: Tensor, cache: transformers.Cache, temperature: float) -> Tensor:
        logits = model(tokens, cache=cache, logits_to_keep=1).logits[:, -1]
        return torch.multinomial((logits / temperature).softmax(-1), 1)

    return step


def default_cache(config: transformers.PreTrainedConfig) -> transformers.Cache:
    """It grows by a token on each step, so its length becomes a symbol."""
    return transformers.DynamicCache(config=config)


def static_cache(config: transformers.PreTrainedConfig) -> transformers.Cache:
    """It is allocated once, and each step writes one token into it."""
    cache = transformers.StaticCache(config, max_cache_len=PROMPT.shape[1] + TOKENS)
    cache.early_initialization(1, config.n_head, config.n_embd // config.n_head, torch.float32, PROMPT.device)
    return cache


def sample(step: Step, cache: transformers.Cache, seed: int = 0) -> list[int]:
    torch.manual_seed(seed)
    tokens, sampled = PROMPT, []
    for index in range(TOKENS):
        tokens = step(tokens, cache, 1.0 - 0.5 * index / TOKENS)
        sampled.append(int(tokens))
    return sampled


@torch.no_grad()
def main() -> None:
    model = load_model(DISTILGPT2)
    step = make_step(model)
    for make_cache in (default_cache, static_cache):
        compiled = fusee.compile(step, strict=True)
        tokens = sample(compiled, make_cache(model.config))
        verdict = "the same" if tokens == sample(step, make_cache(model.config)) else "OTHER"
        print(f"{make_cache.__name__}: {compiled.stats.traces} traces, {verdict} tokens as eager")
    print(load_decoder(DISTILGPT2)(PROMPT[0].tolist() + tokens))


if __name__ == "__main__":
    main()
