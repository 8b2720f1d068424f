"""The programs of examples/, whose floats and sizes change on every call, need only a few traces."""

import copy

import pytest
import torch
import transformers

import fusee
import fusee.backend
from examples import adaptive_ode, diffusion_sampler, embed_any_length, fine_tune, sample_text
from examples.embed_sentences import make_embedder
from examples.pretrained import DISTILGPT2, MINILM, load_model

pytestmark = pytest.mark.usefixtures("no_grad")


@pytest.fixture(scope="module")
def gpt2():
    return load_model(DISTILGPT2)


def assert_few_traces(stats, calls, traces):
    assert stats.traces <= traces, stats
    assert (stats.traces + stats.compiled_calls, stats.eager_calls) == (calls, 0), stats


def test_minilm_on_fifty_lengths_and_batch_sizes():
    embed = make_embedder(load_model(MINILM))
    compiled = fusee.compile(embed, strict=True)
    batches = list(embed_any_length.batches())
    assert len({batch["input_ids"].shape[1] for batch in batches}) == 50
    assert {bool(batch["attention_mask"].all()) for batch in batches} == {False, True}
    for batch in batches:
        torch.testing.assert_close(compiled(**batch), embed(**batch))
    assert_few_traces(compiled.stats, calls=50, traces=3)


def test_sampling_with_the_default_cache(gpt2):
    step = sample_text.make_step(gpt2)
    compiled = fusee.compile(step, strict=True)
    got, want = (sample_text.sample(run, sample_text.default_cache(gpt2.config)) for run in (compiled, step))
    assert got == want
    assert_few_traces(compiled.stats, calls=64, traces=4)


def test_sampling_writes_the_static_cache_in_place(gpt2):
    step = sample_text.make_step(gpt2)
    compiled = fusee.compile(step, strict=True)
    cache, eager_cache = (sample_text.static_cache(gpt2.config) for _ in range(2))
    memory = [(layer.keys, layer.values) for layer in cache.layers]
    assert sample_text.sample(compiled, cache) == sample_text.sample(step, eager_cache)
    assert_few_traces(compiled.stats, calls=64, traces=4)
    wanted = [(layer.keys, layer.values) for layer in eager_cache.layers]
    torch.testing.assert_close(memory, wanted, rtol=1e-4, atol=1e-4)  # They have been through up to five layers.


def generate(model, **options):
    torch.manual_seed(0)
    prompt = sample_text.PROMPT
    mask = torch.ones_like(prompt)
    return model.generate(prompt, attention_mask=mask, max_new_tokens=12, do_sample=True, pad_token_id=0, **options)


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generate_with_a_compiled_forward(gpt2, monkeypatch, cache):
    want = generate(gpt2, cache_implementation=cache)
    compiled = fusee.compile(gpt2.forward, strict=True)
    monkeypatch.setitem(vars(gpt2), "forward", compiled)
    assert torch.equal(generate(gpt2, cache_implementation=cache), want)
    assert_few_traces(compiled.stats, calls=12, traces=4)


def test_generate_through_the_back_end(gpt2, monkeypatch):
    want = generate(gpt2)
    torch.compiler.reset()
    compiled = torch.compile(gpt2.forward, backend="fusee", options={"strict": True})
    monkeypatch.setitem(vars(gpt2), "forward", compiled)
    earlier = len(fusee.backend.stats())
    assert torch.equal(generate(gpt2), want)
    graphs = fusee.backend.stats()[earlier:]
    assert all((stats.traces, stats.eager_calls) == (1, 0) for stats in graphs), graphs
    assert sum(stats.compiled_calls for stats in graphs) >= 8, graphs


def test_fine_tuning_with_dropout_follows_eager():
    config = transformers.GPT2Config(vocab_size=50, n_positions=16, n_embd=32, n_layer=2, n_head=2)
    torch.manual_seed(0)
    model, tokens = transformers.GPT2LMHeadModel(config), torch.arange(200) % 7
    compiled, eager = (fine_tune.Trainer(copy.deepcopy(model), rate=3e-3) for _ in range(2))
    step = fusee.compile(compiled.step, strict=True)
    with torch.enable_grad():
        got, want = compiled.run(step, tokens, length=16), eager.run(eager.step, tokens, length=16)
    torch.testing.assert_close(got, want, rtol=1e-4, atol=0)
    assert want[-1] < want[0] / 2
    assert_few_traces(step.stats, calls=fine_tune.STEPS, traces=3)


def test_a_schedule_computed_with_math_is_traced_once():
    compiled = fusee.compile(diffusion_sampler.step, strict=True)

    def checked_step(*arguments):
        with torch.random.fork_rng(devices=[]):
            want = diffusion_sampler.step(*arguments)
        got = compiled(*arguments)
        torch.testing.assert_close(got, want)
        return got

    for steps in (25, 40):
        points = diffusion_sampler.sample(checked_step, 200, steps)
        assert torch.cdist(points, diffusion_sampler.CENTRES).amin(-1).mean() < 2 * diffusion_sampler.SPREAD
    assert_few_traces(compiled.stats, calls=65, traces=1)
    assert compiled.stats.programs == 1


def test_an_adaptive_step_takes_one_trace_to_accept_and_one_to_reject():
    start = torch.randn(5, 2, dtype=torch.float64)
    compiled = fusee.compile(adaptive_ode.attempt, strict=True)
    (got, attempts), (want, eager_attempts) = (
        adaptive_ode.solve(run, start, end=5.0) for run in (compiled, adaptive_ode.attempt)
    )
    torch.testing.assert_close(got, want)
    assert attempts == eager_attempts > 100
    assert_few_traces(compiled.stats, calls=attempts, traces=2)
