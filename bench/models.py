"""Whole networks from transformers. The first three are pretrained, and the rest have random weights."""

from collections.abc import Callable

import torch
import transformers
from torch import Tensor, nn, randint, randn

from bench.program import Kind, MakeModule
from examples.pretrained import DISTILGPT2, IMAGENET_LABELS, MINILM, RESNET50, load_model

MODEL_RUNNERS = ("eager", "inductor", "fusee", "backend", "inductor-freeze", "onnxruntime", "fusee-freeze")
BATCH_1 = Kind("model-batch-1", MODEL_RUNNERS, measures_memory=True)
BATCH_8 = Kind("model-batch-8", MODEL_RUNNERS, measures_memory=True)


def batched(inputs: Callable[[int], tuple[Tensor, ...]], held_out: bool = False) -> Callable[[MakeModule], MakeModule]:
    """Adds the module that the decorated function makes, at both batch sizes."""

    def add(make: MakeModule) -> MakeModule:
        BATCH_1.module(lambda: inputs(1), held_out)(make)
        return BATCH_8.module(lambda: inputs(8), held_out)(make)

    return add


def padded_text(batch: int, length: int) -> tuple[Tensor, Tensor]:
    lengths = randint(length // 2, length, (batch, 1))
    return randint(30_000, (batch, length)), (torch.arange(length) < lengths).long()


def images(batch: int) -> tuple[Tensor]:
    return (randn(batch, 3, 224, 224),)


@batched(lambda batch: padded_text(batch, 32))
def minilm() -> nn.Module:
    return load_model(MINILM)


@batched(lambda batch: (randint(50_000, (batch, 64)),))
def distilgpt2() -> nn.Module:
    model = load_model(DISTILGPT2)
    model.config.use_cache = False
    return model


@batched(images)
def resnet50() -> nn.Module:
    return load_model(RESNET50)


@batched(images)
def vit_tiny() -> nn.Module:
    config = transformers.ViTConfig(
        hidden_size=192, num_attention_heads=3, intermediate_size=768, id2label=IMAGENET_LABELS
    )
    return transformers.ViTForImageClassification(config)


@batched(lambda batch: (randint(8000, (batch, 128)),))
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


@batched(images)
def mobilenet_v2() -> nn.Module:
    model = transformers.MobileNetV2ForImageClassification(transformers.MobileNetV2Config(id2label=IMAGENET_LABELS))
    # Under the initial statistics the activations shrink to denormals, which are slow and would hide a wrong result.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    model.train()(*images(4))
    return model
