"""Embeds batches of 50 different sizes and lengths with MiniLM. Sizes become symbols, so a few traces serve them all.

Run it with `python -m examples.embed_any_length` from the repository's root.
"""

import itertools
from collections.abc import Iterator

import torch
from torch import Tensor

import fusee
from examples.embed_sentences import SENTENCES, TRACED, make_embedder
from examples.pretrained import MINILM, load_model, load_tokenizer


def batches(count: int = 50) -> Iterator[dict[str, Tensor]]:
    """Each has a length of its own, and one to five sentences. The shortest have no padding."""
    tokenize = load_tokenizer(MINILM)
    sentences = itertools.cycle(SENTENCES + TRACED)
    for index in range(count):
        size, length = 1 + (index + 1) % 5, 4 + (7 * index + 10) % count
        yield tokenize(list(itertools.islice(sentences, size)), length)


@torch.no_grad()
def main() -> None:
    embed = make_embedder(load_model(MINILM))
    compiled = fusee.compile(embed, strict=True)
    for batch in batches():
        difference = (compiled(**batch) - embed(**batch)).abs().max()
        size, length = batch["input_ids"].shape
        print(f"{size} x {length:2} tokens: {difference:.1e} from eager, {compiled.stats.traces} trace(s) so far")


if __name__ == "__main__":
    main()
