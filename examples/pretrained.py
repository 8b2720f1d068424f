"""The pretrained models of the demo, the tests and the benchmark.

Each is loaded by name from the Hugging Face hub or its local cache. Where neither has it, the same architecture with
random weights takes its place, and a message says so.
"""

import sys
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import huggingface_hub
import torch
import transformers
from torch import Tensor

Tokenizer = Callable[[Sequence[str], int], dict[str, Tensor]]
"""Maps sentences and a length to `input_ids` and `attention_mask`, padded or cut to that length."""


@dataclass(frozen=True)
class Checkpoint:
    name: str
    architecture: type[transformers.PreTrainedModel]
    config: transformers.PreTrainedConfig


IMAGENET_LABELS = {label: str(label) for label in range(1000)}

MINILM = Checkpoint(
    "sentence-transformers/all-MiniLM-L6-v2",
    transformers.BertModel,
    transformers.BertConfig(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536),
)
DISTILGPT2 = Checkpoint("distilbert/distilgpt2", transformers.GPT2LMHeadModel, transformers.GPT2Config(n_layer=6))
RESNET50 = Checkpoint(
    "microsoft/resnet-50",
    transformers.ResNetForImageClassification,
    transformers.ResNetConfig(id2label=IMAGENET_LABELS),
)


def load_model(checkpoint: Checkpoint) -> transformers.PreTrainedModel:
    """Returns the model in eval mode."""
    try:
        model = checkpoint.architecture.from_pretrained(checkpoint.name, local_files_only=_is_offline(checkpoint))
    except OSError:
        _say_unavailable(checkpoint, "the same architecture with random weights")
        model = checkpoint.architecture(checkpoint.config)
    model.eval()
    return model


def load_tokenizer(checkpoint: Checkpoint) -> Tokenizer:
    tokenizer = _find_tokenizer(checkpoint, "hashes of words for tokens")
    if tokenizer is None:
        return lambda sentences, length: _hash_words(sentences, length, checkpoint.config.vocab_size)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token

    def tokenize(sentences: Sequence[str], length: int) -> dict[str, Tensor]:
        batch = tokenizer(list(sentences), padding="max_length", truncation=True, max_length=length)
        return {name: torch.tensor(batch[name]) for name in ("input_ids", "attention_mask")}

    return tokenize


def load_decoder(checkpoint: Checkpoint) -> Callable[[list[int]], object]:
    """Maps tokens to text."""
    tokenizer = _find_tokenizer(checkpoint, "the tokens' numbers for text")
    return str if tokenizer is None else tokenizer.decode


def _find_tokenizer(checkpoint: Checkpoint, substitute: str) -> transformers.PreTrainedTokenizerBase | None:
    try:
        return transformers.AutoTokenizer.from_pretrained(checkpoint.name, local_files_only=_is_offline(checkpoint))
    except OSError:
        _say_unavailable(checkpoint, substitute)
        return None


def _is_offline(checkpoint: Checkpoint) -> bool:
    """Asks the hub once. Left to itself, transformers would retry for a minute before it looked in the cache."""
    try:
        return not huggingface_hub.file_exists(checkpoint.name, "config.json")
    except Exception:  # The HTTP client's errors share no narrower base with the hub's own.
        return True


def _hash_words(sentences: Sequence[str], length: int, vocabulary: int) -> dict[str, Tensor]:
    ids = torch.zeros(len(sentences), length, dtype=torch.int64)
    for row, sentence in zip(ids, sentences, strict=True):
        tokens = [1 + zlib.crc32(word.encode()) % (vocabulary - 1) for word in sentence.lower().split()[:length]]
        row[: len(tokens)] = torch.tensor(tokens)
    return {"input_ids": ids, "attention_mask": (ids != 0).long()}


def _say_unavailable(checkpoint: Checkpoint, substitute: str) -> None:
    print(f"Cannot download {checkpoint.name} (no network?), so using {substitute}.", file=sys.stderr)
