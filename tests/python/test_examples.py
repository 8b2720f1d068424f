"""Each program of examples/ runs from start to end, with a tiny model. test_real_programs.py has the real ones."""

import dataclasses
import re

import pytest
import transformers

from examples import adaptive_ode, diffusion_sampler, embed_any_length, fine_tune, sample_text

TINY = {
    "MINILM": transformers.BertConfig(hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8),
    "DISTILGPT2": transformers.GPT2Config(n_embd=4, n_layer=1, n_head=2),
}


@pytest.fixture
def output_of(monkeypatch, capsys, tmp_path):
    def run(example):
        for name in TINY.keys() & vars(example):
            # No such checkpoint can be found, so it gets random weights.
            tiny = dataclasses.replace(getattr(example, name), name=str(tmp_path / "missing"), config=TINY[name])
            monkeypatch.setattr(example, name, tiny)
        example.main()
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("example", "last_line"),
    [
        (adaptive_ode, r"2 traces, \d+ compiled calls"),
        (diffusion_sampler, r"1 trace, 134 compiled calls"),
        (embed_any_length, r".* from eager, 3 trace\(s\) so far"),
        (fine_tune, r"2 traces, 28 compiled calls\."),
    ],
    ids=["adaptive_ode", "diffusion_sampler", "embed_any_length", "fine_tune"],
)
def test_it_is_compiled_and_stays_near_eager(output_of, example, last_line):
    output = output_of(example)
    assert re.fullmatch(last_line, output.splitlines()[-1])
    assert max(map(float, re.findall(r"\d\.\de[-+]\d+", output))) < 1e-4


def test_sampling_gives_eagers_tokens_with_either_cache(output_of):
    assert output_of(sample_text).count("the same tokens as eager") == 2
