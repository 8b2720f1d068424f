"""Calls keep no memory, and a function that is dropped lets go of all that it had."""

import contextlib
import gc
import weakref

import pytest
import torch
from torch import nn

import fusee
import fusee.backend
from leaks import CALLERS, growth_over
from memory import bytes_kept_by


@pytest.mark.parametrize("make_caller", CALLERS)
def test_calls_keep_no_memory(make_caller):
    assert growth_over(10_000, make_caller()) < 40_000


def test_traces_that_raise_keep_no_memory():
    compiled, x = fusee.compile(lambda x, scale: x.sin().view(7) * scale), torch.randn(3)

    def call(number):
        with contextlib.suppress(RuntimeError):
            compiled(x, number / 7)

    assert growth_over(200, call, warm_up=100) < 20_000


def use_and_drop(model, **options):
    compiled = fusee.compile(lambda x, scale: model(x) * scale, **options)
    for rows in (2, 2, 3, 3):
        result = compiled(torch.ones(rows, 4), 0.5)
        if result.requires_grad:
            torch.autograd.grad(result.sum(), model.weight)


def test_dropped_functions_keep_no_memory():
    model = nn.Linear(4, 4)
    assert growth_over(15, lambda _: use_and_drop(model), warm_up=5) < 30_000


def test_a_dropped_function_frees_its_arena_and_its_frozen_weights():
    model, x = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 4)), torch.randn(32, 64)

    @torch.no_grad()
    def work():
        compiled = fusee.compile(model, freeze=True, strict=True)
        compiled(x), compiled(x)

    assert bytes_kept_by(work) == 0


class WithMethod(nn.Linear):
    @fusee.compile(strict=True)
    def forward(self, x):
        return super().forward(x)


def through_a_closure():
    model = nn.Linear(4, 4)
    model.step = fusee.compile(lambda x: model(x), strict=True)
    return model, model.step


def through_a_method():
    return (model := WithMethod(4, 4)), model


def through_the_back_end():
    model = nn.Linear(4, 4)
    return model, torch.compile(lambda x: model(x).tanh(), backend="fusee")


@pytest.mark.parametrize("make", [through_a_closure, through_a_method, through_the_back_end])
def test_a_dropped_model_is_freed(make):
    torch._dynamo.reset()
    gc.collect()
    graphs_of_other_tests = fusee.backend.stats()
    model, call = make()
    for _ in range(3):
        call(torch.randn(2, 4)).sum().backward()
    references = [weakref.ref(each) for each in (model, model.weight, model.weight.untyped_storage())]
    del model, call
    if make is through_the_back_end:
        torch._dynamo.reset()
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
    assert len(fusee.backend.stats()) == len(graphs_of_other_tests)


def test_a_result_can_be_differentiated_after_its_function_is_dropped():
    compiled, x = fusee.compile(torch.sin, strict=True), torch.randn(3, requires_grad=True)
    compiled(x)
    result = compiled(x)
    del compiled
    gc.collect()
    result.sum().backward()
    torch.testing.assert_close(x.grad, x.cos())
