"""Pretrained models compile whole, and give eager's answer on inputs other than the traced ones."""

import copy

import pytest
import torch
from torch.utils import _pytree as pytree

import fusee
from examples import embed_sentences
from examples.pretrained import DISTILGPT2, MINILM, RESNET50, Checkpoint, load_model, load_tokenizer

SENTENCES = [
    "The ferry was late again, and the whole island had an opinion about the reason.",
    "Three of the five bridges were closed for repairs during the long wet summer.",
    "He kept the letters in a tin box under the stairs for forty years or more.",
    "A good map shows what matters to the traveller and leaves out all of the rest.",
]
UNPADDED, PADDED = 12, 24  # Every sentence has more tokens than the one length, and fewer than the other.

pytestmark = pytest.mark.usefixtures("no_grad")


def text_batches(checkpoint, length):
    tokenize = load_tokenizer(checkpoint)
    batches = tokenize(SENTENCES[:2], length), tokenize(SENTENCES[2:], length)
    assert all(batch["attention_mask"].all() == (length == UNPADDED) for batch in batches)
    return batches


def assert_as_accurate_as_eager(got, model, **inputs):
    """Rounding errors pile up through a network, so both are measured against the same network in float64."""
    eager = model(**inputs)
    doubles = pytree.tree_map_only(torch.Tensor, lambda x: x.double() if x.is_floating_point() else x, inputs)
    exact = copy.deepcopy(model).double()(**doubles)
    assert type(got) is type(eager)
    assert list(got) == list(eager)
    for name, ours in got.items():
        theirs = eager[name]
        assert (ours.dtype, ours.shape, ours.stride()) == (theirs.dtype, theirs.shape, theirs.stride())
        # Two equally good orders of summation differ in their largest error by a small factor.
        assert (ours - exact[name]).abs().max() <= 4 * (theirs - exact[name]).abs().max(), name


def assert_model_compiles(model, traced, other):
    compiled = fusee.compile(model, strict=True)
    compiled(**traced)
    assert_as_accurate_as_eager(compiled(**other), model, **other)
    stats = compiled.stats
    assert (stats.traces, stats.compiled_calls, stats.eager_calls) == (1, 1, 0)
    assert stats.kernels > 0


@pytest.mark.parametrize("length", [UNPADDED, PADDED], ids=["unpadded", "padded"])
@pytest.mark.parametrize("checkpoint", [MINILM, DISTILGPT2], ids=["minilm", "distilgpt2"])
def test_text_model(checkpoint, length):
    model = load_model(checkpoint)
    model.config.use_cache = False
    assert_model_compiles(model, *text_batches(checkpoint, length))


def test_distilgpt2_returns_a_cache_that_eager_can_continue_from():
    model = load_model(DISTILGPT2)
    traced, other = text_batches(DISTILGPT2, UNPADDED)
    compiled = fusee.compile(model, strict=True)
    compiled(**traced)
    token = torch.tensor([[262], [290]])
    got, want = (model(token, cache=run(**other).past_key_values).logits for run in (compiled, model))
    torch.testing.assert_close(got, want, rtol=1e-5, atol=1e-4)  # The logits reach 100.
    assert compiled.stats.compiled_calls == 1


def test_resnet50():
    assert_model_compiles(load_model(RESNET50), *({"pixel_values": torch.randn(1, 3, 224, 224)} for _ in range(2)))


def test_padding_that_appears_after_the_trace_is_not_ignored():
    model = load_model(MINILM)
    unpadded, other = text_batches(MINILM, UNPADDED)
    padded = {**other, "attention_mask": (torch.arange(UNPADDED) < torch.tensor([[5], [9]])).long()}
    compiled = fusee.compile(model, strict=True)
    for batch in (unpadded, padded, other, padded):
        assert_as_accurate_as_eager(compiled(**batch), model, **batch)
    assert (compiled.stats.traces, compiled.stats.compiled_calls) == (2, 2)


def test_minilm_through_the_back_end():
    model = load_model(MINILM)
    traced, other = text_batches(MINILM, PADDED)
    compiled = torch.compile(model, backend="fusee", fullgraph=True, options={"strict": True})
    compiled(**traced)
    with torch.profiler.profile() as profile:
        got = compiled(**other)
    assert_as_accurate_as_eager(got, model, **other)
    assert not {"aten::gelu", "aten::native_layer_norm"} & {event.name for event in profile.events()}


def test_a_missing_checkpoint_is_replaced_by_random_weights(tmp_path, capsys):
    missing = Checkpoint(str(tmp_path / "missing"), MINILM.architecture, MINILM.config)
    output = load_model(missing)(**load_tokenizer(missing)(SENTENCES, PADDED))
    assert output.last_hidden_state.shape == (len(SENTENCES), PADDED, 384)
    assert "random weights" in capsys.readouterr().err


def test_the_demo_reports_a_small_difference(capsys):
    embed_sentences.main()
    line = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("Largest difference"))
    assert float(line.split()[-1]) < 1e-5
