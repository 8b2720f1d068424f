"""Fine-tunes distilgpt2 with the whole step compiled, beside an eager twin, and prints both loss curves.

Run it with `python -m examples.fine_tune` from the repository's root.
"""

import copy
from collections.abc import Callable

import torch
import transformers
from torch import Tensor

import fusee
from examples.pretrained import DISTILGPT2, load_model, load_tokenizer

STEPS = 30
BATCH = 2
TEXT = """\
The ferry at Marlow Sound is wound up by hand. Every morning the keeper walks down to the jetty, fits a key into the \
deck and turns it two hundred times. A full spring carries the ferry across the water six times, or five if the wind \
is from the north. The passengers count the crossings aloud, because nobody wants to be aboard for the seventh. One \
winter a new keeper lost count, and the ferry stopped in the middle of the sound with a doctor, a piano and eleven \
sheep on board. The doctor played until the tide turned, and the sheep were said to prefer the slow pieces. Since \
then a spare key has hung beside the bell, and the keeper chalks a mark on the funnel for every crossing. On Sundays \
the spring is left to rest, the marks are washed off, and anyone who must cross the sound has to row."""


class Trainer:
    def __init__(self, model: transformers.PreTrainedModel, rate: float = 1e-4) -> None:
        self.model = model.train()  # With dropout: compiled code draws the same masks as eager.
        self.optimiser = torch.optim.AdamW(model.parameters(), lr=rate)
        self.scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimiser, STEPS)

    def step(self, tokens: Tensor) -> Tensor:
        self.optimiser.zero_grad()
        loss: Tensor = self.model(tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimiser.step()
        return loss.detach()

    def run(self, step: Callable[[Tensor], Tensor], text: Tensor, length: int) -> Tensor:
        """Trains on random passages of the tokens in `text`, and returns each step's loss."""
        torch.manual_seed(0)
        passages, losses = text.unfold(0, length, 1), []
        for _ in range(STEPS):
            losses.append(step(passages[torch.randint(len(passages), (BATCH,))]))
            self.scheduler.step()
        return torch.stack(losses)


def main() -> None:
    model = load_model(DISTILGPT2)
    encoded = load_tokenizer(DISTILGPT2)([TEXT], 256)
    text = encoded["input_ids"][encoded["attention_mask"].bool()]
    compiled, eager = Trainer(copy.deepcopy(model)), Trainer(model)

    step = fusee.compile(compiled.step, strict=True)
    got, want = compiled.run(step, text, length=32), eager.run(eager.step, text, length=32)

    print("step    fusee    eager")
    for index, (ours, theirs) in enumerate(zip(got, want, strict=True), start=1):
        print(f"{index:4} {ours:8.4f} {theirs:8.4f}")
    print(f"The largest difference is {(got - want).abs().max():.1e}.")
    print(f"{step.stats.traces} traces, {step.stats.compiled_calls} compiled calls.")


if __name__ == "__main__":
    main()
