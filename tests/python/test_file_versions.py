"""A file of each format version is kept in saved_files/, and must open in every later release.

Never rewrite one. For a new version, run this module as a script with the new file's path.
"""

import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import fusee
from helpers import assert_same

FILES = sorted((Path(__file__).parent / "saved_files").glob("*.fusee"))


def ramp(*sizes):
    """Values that depend on no generator."""
    return torch.arange(torch.Size(sizes).numel(), dtype=torch.float64).mul(1.7).sin().view(sizes)


class Trainer:
    """Uses as much of the format as one function can."""

    def __init__(self):
        self.model = nn.Sequential(nn.Linear(3, 4), nn.LayerNorm(4), nn.Tanh(), nn.Linear(4, 2)).double()
        for parameter in self.model.parameters():
            parameter.data.copy_(ramp(*parameter.shape))
        self.optimizer = torch.optim.Adam(self.model.parameters(), 0.05)
        self.recent = (ramp(2), ramp(2))
        self.steps = 0

    def step(self, batch, log, *, weight, reduction):
        self.optimizer.zero_grad()
        x = batch["x"] * torch.tensor([1.0, -0.0, 2.5], dtype=torch.float64)
        errors = (self.model(x) - batch["y"][0]).square()
        loss = (errors.mean() if reduction == "mean" else errors.sum()) * weight
        loss.backward()
        self.optimizer.step()
        self.steps += 1
        self.recent = (self.recent[1], errors.detach().mean(0))
        log[0] = loss.detach()
        sign = 1 if batch["x"].sum() > -100 else -1
        return {"loss": loss.item() * sign, "worst": errors.detach().max(0), "rest": log[1:], "rows": [len(x), None]}


def call(step, rows, reduction):
    log = ramp(3)
    result = step({"x": ramp(rows, 3), "y": (ramp(rows, 2),)}, log, weight=1 / rows, reduction=reduction)
    return result | {"worst": (result["worst"].values, result["worst"].indices), "log": log}


BEFORE = [(5, "mean"), (6, "mean"), (7, "mean"), (4, "sum")]


def test_there_is_a_file_of_the_current_version(tmp_path):
    compiled = fusee.compile(torch.sin)
    compiled(ramp(2))
    fusee.save(compiled, tmp_path / "new")
    magic_and_version = (tmp_path / "new").read_bytes()[:12]
    assert magic_and_version in [path.read_bytes()[:12] for path in FILES]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_an_old_file_goes_on_training(path):
    loaded, eager = fusee.load(path), Trainer()
    for args in BEFORE:
        call(eager.step, *args)
    for args in [(9, "mean"), (3, "sum"), (12, "mean")]:
        assert_same(call(loaded, *args), call(eager.step, *args))
    state = loaded.state()
    assert_same((state["steps"], state["recent"]), (7, eager.recent))
    assert_same(state["model.3.weight"].detach(), eager.model[3].weight.detach())
    assert (loaded.stats.compiled_calls, loaded.stats.eager_calls) == (3, 0)


if __name__ == "__main__":
    compiled_step = fusee.compile(Trainer().step, dynamic=True, strict=True)
    for arguments in BEFORE:
        call(compiled_step, *arguments)
    fusee.save(compiled_step, sys.argv[1])
