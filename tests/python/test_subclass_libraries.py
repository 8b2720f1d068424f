"""Libraries that are built on tensor subclasses, as their users call them."""

import pytest
import torch
from torch.utils import _pytree as pytree
from torchao.quantization import Int8WeightOnlyConfig, quantize_
from torchvision import tv_tensors
from torchvision.transforms import v2
from transformers import BertConfig, BertModel

import fusee
from helpers import assert_same


def sample(height, width):
    corners = torch.rand(3, 2) * 10
    return {
        "image": tv_tensors.Image(torch.randint(256, (3, height, width), dtype=torch.uint8)),
        "boxes": tv_tensors.BoundingBoxes(
            torch.cat([corners, corners + 6], 1), format="XYXY", canvas_size=(height, width)
        ),
        "mask": tv_tensors.Mask(torch.randint(4, (height, width), dtype=torch.uint8)),
    }


def assert_transforms(transform, sizes, traces):
    compiled = fusee.compile(transform, strict=True)
    for seed, size in enumerate(sizes):
        item, outcomes = sample(*size), []
        for f in (compiled, transform):
            torch.manual_seed(seed)
            result = f(item)
            outcomes.append((result, pytree.tree_map(vars, result)))
        assert_same(*outcomes)
    assert (compiled.stats.traces, compiled.stats.eager_calls) == (traces, 0), compiled.stats


def test_a_pipeline_of_torchvision_transforms():
    transform = v2.Compose(
        [
            v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
            v2.Resize((16, 20), antialias=False),
            v2.CenterCrop(12),
            v2.Pad(2),
            v2.Normalize([0.5, 0.4, 0.3], [0.2, 0.3, 0.4]),
            v2.ConvertBoundingBoxFormat("CXCYWH"),
        ]
    )
    assert_transforms(transform, [(24, 32)] * 3, traces=1)


def test_a_random_flip_takes_a_trace_for_each_outcome():
    assert_transforms(v2.RandomHorizontalFlip(), [(24, 32)] * 8, traces=2)


def test_a_flip_of_images_whose_sizes_change():
    assert_transforms(lambda item: v2.functional.hflip(item["boxes"]), [(24, 20 + i) for i in range(5)], traces=2)


@pytest.mark.parametrize("freeze", [False, True])
@torch.no_grad()
def test_int8_weights_from_torchao(freeze):
    config = BertConfig(vocab_size=50, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64)
    model = BertModel(config).eval()
    quantize_(model, Int8WeightOnlyConfig(set_inductor_config=False))
    compiled = fusee.compile(model, freeze=freeze, strict=True)
    for _ in range(3):
        tokens = torch.randint(50, (2, 7))
        assert_same(compiled(tokens), model(tokens))
    assert (compiled.stats.traces, compiled.stats.aten_ops) == (1, [])
