"""Whole networks from transformers. The first three are pretrained, and the rest have random weights."""

import torch
import transformers
from torch import Tensor, nn, randint, randn

from bench.program import Kind
from examples.pretrained import DISTILGPT2, IMAGENET_LABELS, MINILM, RESNET50, load_model

MODELS = Kind("model", worst_speed_goal=1)


def padded_text(batch: int, length: int) -> tuple[Tensor, Tensor]:
    lengths = randint(length // 2, length, (batch, 1))
    return randint(30_000, (batch, length)), (torch.arange(length) < lengths).long()


def images(batch: int = 1) -> tuple[Tensor]:
    return (randn(batch, 3, 224, 224),)


@MODELS.module(lambda: padded_text(8, 32))
def minilm() -> nn.Module:
    return load_model(MINILM)


@MODELS.module(lambda: (randint(50_000, (1, 64)),))
def distilgpt2() -> nn.Module:
    model = load_model(DISTILGPT2)
    model.config.use_cache = False
    return model


@MODELS.module(images)
def resnet50() -> nn.Module:
    return load_model(RESNET50)


@MODELS.module(images)
def vit_tiny() -> nn.Module:
    config = transformers.ViTConfig(
        hidden_size=192, num_attention_heads=3, intermediate_size=768, id2label=IMAGENET_LABELS
    )
    return transformers.ViTForImageClassification(config)


@MODELS.module(lambda: (randint(8000, (1, 128)),))
def llama() -> nn.Module:
    config = transformers.LlamaConfig(
        vocab_size=8000,
        hidden_size=512,
        intermediate_size=1408,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=2,
        use_cache=False,
    )
    return transformers.LlamaForCausalLM(config)


@MODELS.module(images)
def mobilenet_v2() -> nn.Module:
    model = transformers.MobileNetV2ForImageClassification(transformers.MobileNetV2Config(id2label=IMAGENET_LABELS))
    # Under the initial statistics the activations shrink to denormals, which are slow and would hide a wrong result.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    model.train()(*images(4))
    return model
