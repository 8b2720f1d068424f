"""The size rules of views, and of operators that are left to ATen: one trace answers every size, as eager does."""

import random
from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import fusee
from helpers import assert_traces

View = Callable[[Tensor], Tensor]

ENCODER = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
BAG = nn.EmbeddingBag(2, 3)


def attend(x: Tensor) -> Tensor:
    heads = x.unflatten(2, (2, 4)).transpose(1, 2)
    return F.scaled_dot_product_attention(heads, heads, heads, is_causal=True).transpose(1, 2).view_as(x)


def put_under_mask(x: Tensor) -> Tensor:
    x[x > 0] = x[x > 0] * 2
    return x


RULES: dict[str, Callable[[Tensor], Any]] = {
    "attention": attend,
    "multi_head_attention": lambda x: ENCODER.self_attn(x, x, x),
    "encoder_layer": ENCODER,
    "embedding_bag": lambda x: BAG((x[0] > 0).long()),
    "foreach": lambda x: torch._foreach_norm(torch._foreach_add([x, x[0]], [x[0], x[0]])),
    "sort_and_scan": lambda x: (x.mT.sort(2), x.topk(2, 1), x.cumsum(1)),
    "random": lambda x: (F.dropout(x.mT), torch.randn(x.shape), x[0].abs().multinomial(2)),
    "mask": lambda x: (x[:, x[0] > 0], (x > 0).nonzero(), x.round().unique(return_counts=True)),
    "put_under_mask": put_under_mask,
    "out": lambda x: torch.cumsum(x, 1, out=torch.empty_like(x)),
    "in_place_views": lambda x: (x + 1).transpose_(0, 2).unsqueeze_(1).mul_(2),
    "dtype_views": lambda x: (x.view(torch.int16) + 0, x.view(torch.int64) + 0),
    "no_rule": lambda x: torch.linalg.matrix_exp(x[..., :4].unflatten(2, (2, 2))),
}


@pytest.mark.parametrize("name", RULES)
@torch.no_grad()
def test_one_trace_answers_other_sizes(name: str) -> None:
    calls = [(torch.randn(batch, length, 8),) for batch, length in [(3, 5), (4, 9), (6, 3)]]
    assert_traces(RULES[name], calls, dynamic=True)


@torch.no_grad()
def test_an_lstm_keeps_its_sizes_symbolic_but_for_their_product() -> None:
    # ATen asks for the input's number of elements as a plain int, which pins it.
    calls = [(torch.randn(batch, 36 // batch, 8),) for batch in (3, 4, 18)]
    assert_traces(nn.LSTM(8, 5, batch_first=True), calls, dynamic=True)


def random_view(chance: random.Random) -> View:
    dim, other = chance.choice([0, -1]), chance.choice([1, -2])
    start, end = (chance.choice([None, -3, -1, 1, 2]) for _ in range(2))
    step = chance.choice([1, 1, 2])
    views: list[View] = [
        lambda x: x.transpose(dim, other),
        lambda x: x[start:end:step],
        lambda x: x[..., start:end:step],
        lambda x: x[:, x.size(0) - 2 :],
        lambda x: x.select(other, start or 0),
        lambda x: x.unsqueeze(other),
        lambda x: x.squeeze(dim),
        lambda x: x.diagonal(end or 0),
        lambda x: x.unfold(dim, 2, step),
        lambda x: x.split(2, dim)[-1],
        lambda x: x.expand(x.size(-1), *x.shape),
        lambda x: x.view(x.size(0), -1),
        lambda x: x.view(-1, x.size(-1)),
        lambda x: x.view(*x.shape[:-1], -1, 2),
        lambda x: x.view(x.shape[::-1]),
        lambda x: x * 2,
    ]
    return chance.choice(views)


def observed(fn: View, x: Tensor) -> Any:
    """The error, or all that can be told of the result but the strides that address nothing."""
    try:
        y = fn(x)
    except (RuntimeError, IndexError) as error:
        return type(error)
    return y.shape, y.tolist(), y.numel() and (y.squeeze().stride(), y.storage_offset())


@pytest.mark.parametrize("seed", range(100))
def test_chains_of_views_agree_with_eager_at_any_size(seed: int) -> None:
    chance = random.Random(seed)
    views = [random_view(chance) for _ in range(3)]

    def chain(x: Tensor) -> Tensor:
        for view in views:
            x = view(x)
        return x

    compiled = fusee.compile(chain, dynamic=True, strict=True)
    for _ in range(6):
        x = torch.randn([chance.choice([0, 1, 1, 2, 3, 4, 4, 6]) for _ in range(3)])
        assert observed(compiled, x) == observed(chain, x), x.shape
