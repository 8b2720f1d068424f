"""The checks of test_distributed.py. Each of two processes runs all of them: `two_ranks.py FOLDER RANK`."""

import copy
import datetime
import json
import sys
import traceback
import warnings
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import fusee
from helpers import assert_same

CHECKS = {}


def check(fn):
    CHECKS[fn.__name__] = fn
    return fn


def counting(fn, *args):
    """The result, the arguments afterwards, and how many collectives this process has run."""
    args = copy.deepcopy(args)
    before = dist.group.WORLD._get_sequence_number_for_group()
    try:
        result = fn(*args)
    except IndexError as error:
        result = str(error)
    return result, args, dist.group.WORLD._get_sequence_number_for_group() - before


def assert_agrees(fn, calls, traces, eager_calls=0, **options):
    counting(fn, *calls[0])  # The first use fills caches, which a trace would count as a change of state.
    compiled = fusee.compile(fn, strict=True, **options)
    for args in calls:
        assert_same(counting(compiled, *args), counting(fn, *args))
    assert (compiled.stats.traces, compiled.stats.eager_calls) == (traces, eager_calls), compiled.stats
    return compiled


def batches(*sizes):
    return [(torch.randn(size, 3),) for size in sizes]


def summed(x):
    x = x.clone()
    dist.all_reduce(x)
    return x


@check
def every_collective(rank):
    def fn(x):
        dist.all_reduce(x, dist.ReduceOp.MAX)
        parts, whole = [torch.empty_like(x) for _ in range(2)], x.new_empty(8, 3)
        dist.all_gather(parts, x + rank)
        dist.all_gather_single(whole, parts[0] * parts[1] - rank)
        dist.barrier()
        share, swapped, piece, sent = torch.empty_like(x), torch.empty_like(whole), torch.empty_like(x), x * rank
        dist.reduce_scatter_single(share, whole.sin())
        dist.all_to_all_single(swapped, whole + rank)
        dist.broadcast(sent, src=1)
        dist.scatter(piece, [share, sent] if rank == 0 else None, src=0)
        dist.gather(piece * 2, parts if rank == 1 else None, dst=1)
        return parts, share, swapped, sent, piece

    assert_agrees(fn, batches(4, 4, 4), traces=1)


@check
def functional_collectives(rank):
    def fn(x):
        group = dist.group.WORLD
        whole = functional.all_gather_single(functional.all_reduce(x, "sum", group) + rank, 0, group)
        share = functional.reduce_scatter_single(whole * rank, "sum", 0, group)
        return functional.all_to_all_single(share.sin(), None, None, group).wait() + 1

    assert_agrees(fn, batches(4, 4, 4), traces=1)


@check
def unused_and_equal_collectives_all_run(rank):
    assert_agrees(lambda x: [summed(x), summed(x), summed(x)][1], batches(2, 2), traces=1)


@check
def asynchronous_work(rank):
    def fn(x):
        first, second = x + 1, x * 2
        works = [dist.all_reduce(part, async_op=True) for part in (first, second)]
        works[0].wait()
        return first * works[1].get_future().wait()[0]

    assert_agrees(fn, batches(2, 2, 2), traces=1)


@check
def gathering_in_place(rank):
    def fn(x):
        dist.all_gather_single(x, x.chunk(2)[rank])

    assert_agrees(fn, batches(4, 4), traces=1)


@check
def sizes_stay_symbolic(rank):
    assert_agrees(lambda x: summed(x.sin()) + x, batches(2, 4, 5, 7), traces=2)


@check
def the_group_and_the_reduction_are_guarded(rank):
    def fn(x, op, group):
        dist.all_reduce(x, op, group)
        return x

    alone, _ = dist.new_subgroups(1)
    compiled, x = fusee.compile(fn, strict=True), torch.randn(3)
    for args in [
        (dist.ReduceOp.SUM, dist.group.WORLD),
        (dist.ReduceOp.MAX, dist.group.WORLD),
        (dist.ReduceOp.SUM, alone),
    ] * 2:
        assert_same(compiled(x.clone(), *args), fn(x.clone(), *args))
    assert compiled.stats.compiled_calls == 3


@check
def one_rank_traces_again(rank):
    calls = [(torch.randn(3), "sum" if rank == 0 else name) for name in ("sum", "sum", "mean", "mean")]
    assert_agrees(lambda x, name: summed(getattr(torch, name)(x)), calls, traces=1 + rank)


@check
def a_guard_misses_on_one_rank_after_a_collective(rank):
    def fn(x, flag):
        dist.all_reduce(x)
        y = x.sin() if flag else x.cos()
        return summed(y)

    calls = [(torch.randn(3), torch.tensor(flag or rank == 0)) for flag in (True, True, False, True, False)]
    assert_agrees(fn, calls, traces=1 + rank)


@check
def a_guard_misses_before_a_collective(rank):
    def fn(x, flag):
        return summed(x.sin() if flag else x.cos())

    calls = [(torch.randn(3), torch.tensor(flag or rank == 0)) for flag in (True, True, False, True, False)]
    assert_agrees(fn, calls, traces=1 + rank)


@check
def a_program_is_unfit_after_a_collective(rank):
    calls = [(torch.rand(3), torch.tensor(power if rank == 1 else 1.5)) for power in (1.5, 2.5, 2.0, 0.5)]
    compiled = assert_agrees(lambda x, power: summed(summed(x) ** power.item()), calls, traces=1)
    assert (compiled.stats.programs > 1) == (rank == 1)


@check
def eager_answers_after_a_collective(rank):
    calls = [(torch.randn(3), torch.tensor([index * rank])) for index in (1, 2, 7, 1)]
    assert_agrees(lambda x, index: summed(x)[index], calls, traces=1, eager_calls=rank)


@check
def verifying_does_not_communicate(rank):
    assert_agrees(lambda x: summed(x.sin()).cos(), batches(2, 2, 2), traces=1, verify=True)


@check
def what_cannot_be_compiled_runs_once(rank):
    def exchange(x):
        dist.send(x, 1) if rank == 0 else dist.recv(x, 0)
        return x

    hidden = torch.library.custom_op("two_ranks::summed", summed, mutates_args=(), schema="(Tensor x) -> Tensor")
    for fn, reason in [
        (exchange, "only collectives of dense tensors in which a whole group takes part"),
        (lambda x: hidden(x), "calls two_ranks::summed, which runs a collective"),
        (lambda x: functional.wait_tensor(x) + 1, "waits for a collective that was started outside the function"),
    ]:
        compiled, x = fusee.compile(fn), torch.randn(3)
        want = counting(fn, x)
        with pytest.warns(fusee.EagerWarning, match=reason):
            assert_same(counting(compiled, x), want)


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 8), nn.GELU(), nn.Linear(8, 2))


def assert_trains_alike(rank, step_of, compiled_calls):
    """`step_of(model, compile)` gives a step, and what it has compiled."""
    model, twin = network(), network()
    step, compiled = step_of(model, fusee.compile)
    eager_step, _ = step_of(twin, lambda fn: fn)
    torch.manual_seed(rank)
    for (x,) in batches(*[4] * 6):
        assert_same(counting(step, x), counting(eager_step, x))
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
    assert compiled.stats.compiled_calls >= compiled_calls, compiled.stats


@check
def a_whole_step_that_sums_its_gradients(rank):
    def step_of(model, compile):
        optimiser = torch.optim.Adam(model.parameters(), lr=0.01)

        @compile
        def step(x):
            optimiser.zero_grad()
            loss = model(x).square().mean()
            loss.backward()
            for parameter in model.parameters():
                dist.all_reduce(parameter.grad)
            optimiser.step()
            return summed(loss.detach())

        return step, step

    assert_trains_alike(rank, step_of, compiled_calls=3)


def step_for(forward, parameters):
    optimiser = torch.optim.SGD(parameters, lr=0.1)

    def step(x):
        optimiser.zero_grad()
        loss = forward(x).square().mean()
        loss.backward()
        optimiser.step()
        return loss.detach()

    return step


@check
def a_compiled_module_under_distributed_data_parallel(rank):
    def step_of(model, compile):
        compiled = compile(model)
        return step_for(nn.parallel.DistributedDataParallel(compiled), model.parameters()), compiled

    assert_trains_alike(rank, step_of, compiled_calls=5)


@check
def distributed_data_parallel_itself_runs_eagerly(rank):
    def step_of(model, compile):
        compiled = compile(nn.parallel.DistributedDataParallel(model))
        return step_for(compiled, model.parameters()), compiled

    with pytest.warns(fusee.EagerWarning, match="DistributedDataParallel"):
        assert_trains_alike(rank, step_of, compiled_calls=0)


class SumGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return summed(gradient)


@check
def a_collective_in_the_backward_pass_of_a_result(rank):
    def step_of(model, compile):
        compiled = compile(lambda x, name: getattr(torch, name)(SumGradient.apply(model(x))))
        names = iter(["sin"] * 3 + ["cos" if rank == 1 else "sin"] * 3)
        return step_for(lambda x: compiled(x, next(names)), model.parameters()), compiled

    assert_trains_alike(rank, step_of, compiled_calls=4)


def in_parallel(model):
    """Each rank has half of the hidden units."""
    return parallelize_module(model, init_device_mesh("cpu", (2,)), {"0": ColwiseParallel(), "2": RowwiseParallel()})


@check
def tensor_parallel_inference(rank):
    model = in_parallel(network())
    with torch.no_grad():
        compiled = assert_agrees(lambda x: model(x).tanh(), batches(4, 4, 4), traces=1)
    assert compiled.stats.aten_ops == ["fusee_c10d::collective"]


@check
def sharded_tensors_as_arguments_and_results(rank):
    def fn(x, y):
        return (x.sin() @ y).redistribute(placements=[Replicate()]) + 1, x * 2

    mesh, compiled = init_device_mesh("cpu", (2,)), fusee.compile(fn, strict=True)
    for rows in (4, 4, 4, 6, 6, 6):
        x = DTensor.from_local(torch.randn(rows, 3), mesh, [Shard(1)])
        y = DTensor.from_local(torch.randn(3, 2), mesh, [Shard(0)])
        for got, want in zip(compiled(x, y), fn(x, y), strict=True):
            assert (got.placements, got.shape) == (want.placements, want.shape)
            torch.testing.assert_close(got.full_tensor(), want.full_tensor())
    assert compiled.stats.compiled_calls >= 2


@check
def tensor_parallel_training(rank):
    def step_of(model, compile):
        in_parallel(model)
        compiled = compile(lambda x: model(x).tanh())
        return step_for(compiled, model.parameters()), compiled

    assert_trains_alike(rank, step_of, compiled_calls=4)


@check
def a_whole_tensor_parallel_step(rank):
    def step_of(model, compile):
        step = compile(step_for(in_parallel(model), model.parameters()))
        return step, step

    assert_trains_alike(rank, step_of, compiled_calls=3)


def main(folder, rank, names):
    torch.set_num_threads(1)
    warnings.simplefilter("error", fusee.EagerWarning)
    store = dist.FileStore(str(folder / "store"), 2)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=datetime.timedelta(seconds=60))
    failures = {}
    for name in names:
        torch.manual_seed(rank)
        try:
            CHECKS[name](rank)
            failures[name] = None
        except BaseException:  # pytest's own failures are no Exceptions.
            failures[name] = traceback.format_exc()
    (folder / f"{rank}.json").write_text(json.dumps(failures))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:] or CHECKS)
