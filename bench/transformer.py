"""A small transformer, as people write their own."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HEAD_WIDTH = 32


class Block(nn.Module):
    """It takes a jagged batch as well as a dense one."""

    def __init__(self, width: int, is_causal: bool = False) -> None:
        super().__init__()
        self.is_causal = is_causal
        self.norm = nn.LayerNorm(width)
        # Not one layer, since jagged attention on a CPU refuses the slices of its result. No biases, since the
        # gradient of the keys' is all rounding error, which Adam would blow up.
        self.projections = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(3))
        self.merge = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        normal, heads = self.norm(x), (x.shape[-1] // HEAD_WIDTH, HEAD_WIDTH)
        query, key, value = (project(normal).unflatten(-1, heads).transpose(1, 2) for project in self.projections)
        attended = F.scaled_dot_product_attention(query, key, value, mask, is_causal=self.is_causal)
        return self._mix_features(x + self.merge(attended.transpose(1, 2).flatten(-2)))

    def _mix_features(self, x: Tensor) -> Tensor:
        """Dynamo gives up the rest of a function after jagged attention, but compiles another one that it calls."""
        result: Tensor = x + self.feed_forward(x)
        return result


class LanguageModel(nn.Module):
    def __init__(self, vocabulary: int, length: int, width: int, layers: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Embedding(length, width)
        blocks = [Block(width, is_causal=True) for _ in range(layers)]
        self.layers = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, vocabulary, bias=False))

    def forward(self, text: Tensor) -> Tensor:
        logits: Tensor = self.layers(self.tokens(text) + self.positions(torch.arange(text.shape[1])))
        return logits
