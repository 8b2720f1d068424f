"""Embeds sentences with MiniLM, through fusee and through eager PyTorch, and compares the two.

Run it with `make demo`, or with `python -m examples.embed_sentences` from the repository's root.
"""

import statistics
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

import fusee
from examples.pretrained import MINILM, load_model, load_tokenizer

LENGTH = 16
ROUNDS = 50
TRACED = [
    "The train to the coast leaves at noon.",
    "She planted tomatoes along the south wall.",
    "Nobody had wound the clock since spring.",
    "Bring an umbrella, just in case.",
]
SENTENCES = [
    "A man is playing the guitar.",
    "Someone strums a musical instrument.",
    "The central bank raised interest rates again.",
    "Borrowing money has become more expensive.",
]


def make_embedder(model: torch.nn.Module) -> Callable[..., Tensor]:
    def embed(input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        tokens = model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        mask = attention_mask.unsqueeze(-1)
        return F.normalize((tokens * mask).sum(1) / mask.sum(1), dim=-1)

    return embed


def seconds(function: Callable[..., Tensor], batch: dict[str, Tensor]) -> float:
    start = time.perf_counter()
    function(**batch)
    return time.perf_counter() - start


def print_neighbours(embeddings: Tensor) -> None:
    similarity = (embeddings @ embeddings.T).fill_diagonal_(-1)
    print("\nEach sentence and its nearest neighbour, by fusee's embeddings:")
    for sentence, row in zip(SENTENCES, similarity, strict=True):
        print(f"  {sentence:<46} {row.max():.2f}  {SENTENCES[int(row.argmax())]}")


@torch.no_grad()
def main() -> None:
    print(f"Loading {MINILM.name} (a download of 90 MB, the first time) ...", flush=True)
    embed, tokenize = make_embedder(load_model(MINILM)), load_tokenizer(MINILM)

    # Other sentences than the traced ones are embedded, so that the results come from the compiled code.
    traced, batch = tokenize(TRACED, LENGTH), tokenize(SENTENCES, LENGTH)
    expected = embed(**batch)

    print("Tracing and compiling ...", flush=True)
    compiled = fusee.compile(embed, strict=True)
    compile_time = seconds(compiled, traced)
    embeddings = compiled(**batch)

    print(f"Timing {ROUNDS} calls of each ...", flush=True)
    rounds = [(seconds(embed, batch), seconds(compiled, batch)) for _ in range(ROUNDS)]
    eager_time, fusee_time = (statistics.median(times) for times in zip(*rounds, strict=True))

    print_neighbours(embeddings)
    print(f"\nLargest difference  {(embeddings - expected).abs().max():.1e}")
    print(f"Trace and compile   {compile_time:.2f} s")
    print(f"Generated kernels   {compiled.stats.kernels}")
    print(f"Left to ATen        {', '.join(compiled.stats.aten_ops) or 'nothing'}")
    print(f"Eager               {eager_time * 1e3:.2f} ms for {len(SENTENCES)} sentences")
    print(f"fusee               {fusee_time * 1e3:.2f} ms ({eager_time / fusee_time:.2f}x)")


if __name__ == "__main__":
    main()
