"""A whole step of training needs no more memory than eager's, with its arena and the last step's gradients."""

import functools
import itertools
from collections.abc import Callable

import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn, randint, randn
from torch.utils.checkpoint import checkpoint

import fusee
from helpers import assert_same
from memory import bytes_kept_by, peak_bytes_of

Job = tuple[nn.Module, Callable[[], Tensor]]


def perceptron(*widths: int) -> nn.Module:
    layers = [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def student_and_teacher() -> Job:
    student, teacher, x = perceptron(8, 96, 96, 3), perceptron(8, 96, 96, 3).requires_grad_(False), randn(96, 8)
    return student, lambda: F.mse_loss(student(x), teacher(x))


def normalised_images() -> Job:
    layers = [layer for inputs in (3, 16) for layer in (nn.Conv2d(inputs, 16, 3), nn.BatchNorm2d(16), nn.ReLU())]
    model, x = nn.Sequential(*layers), randn(8, 3, 20, 20)
    return model, lambda: model(x).square().mean()


def checkpointed() -> Job:
    blocks, x = nn.Sequential(*(perceptron(16, 256, 16) for _ in range(6))), randn(256, 16)

    def loss() -> Tensor:
        y = x
        for block in blocks:
            y = y + checkpoint(block, y, use_reentrant=False)
        return y.square().mean()

    return blocks, loss


def tied_embedding() -> Job:
    table, words = nn.Embedding(1000, 64), randint(40, (2, 24))
    return table, lambda: F.cross_entropy(table(words[0]).tanh() @ table.weight.t() / 64, words[1])


def recurrent() -> Job:
    cell, series = nn.GRUCell(6, 32), randn(10, 16, 6)
    return cell, lambda: functools.reduce(lambda hidden, x: cell(x, hidden), series, None).square().mean()


def stepper(job: Callable[[], Job]) -> tuple[Callable[[], Tensor], nn.Module]:
    torch.manual_seed(0)
    model, loss_of = job()
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)

    def step() -> Tensor:
        optimiser.zero_grad()
        loss = loss_of()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        return loss.detach()

    return step, model


def steady_peak(step: Callable[[], Tensor]) -> int:
    return bytes_kept_by(lambda: [step().shape for _ in range(3)]) + peak_bytes_of(step)


@pytest.mark.parametrize("job", [student_and_teacher, normalised_images, checkpointed, tied_embedding, recurrent])
def test_the_peak_is_no_higher_than_eagers(job: Callable[[], Job]) -> None:
    (step, got), (eager_step, want) = stepper(job), stepper(job)
    compiled = fusee.compile(step, strict=True)
    assert steady_peak(compiled) <= steady_peak(eager_step)
    assert_same([(p.data, p.grad) for p in got.parameters()], [(p.data, p.grad) for p in want.parameters()])
    assert (compiled.stats.traces, compiled.stats.compiled_calls, compiled.stats.aten_ops) == (2, 2, [])
