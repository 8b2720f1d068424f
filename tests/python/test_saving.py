"""A loaded function gives eager's answers without the source, and says what is wrong with any other call."""

import collections
import copy
import dataclasses
import threading
import warnings

import numpy as np
import pytest
import torch
from torch import nn, randn

import fusee
from helpers import assert_same


@pytest.fixture
def reload(tmp_path):
    def reload(compiled, *calls):
        for args in calls:
            compiled(*args)
        path = tmp_path / "a saved function, é.fusee"
        fusee.save(compiled, path)
        return fusee.load(path)

    return reload


def refusal(loaded, *args, **kwargs):
    with pytest.raises(fusee.Error) as caught:
        loaded(*args, **kwargs)
    return str(caught.value)


def network():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.GELU(), nn.Linear(8, 2))


def test_sizes_and_floats_stay_symbolic(reload):
    weight = randn(4, 3)

    def f(x, scale):
        return (x @ weight * (scale + 1)).softmax(-1)[1:], x.size(0) * 2, scale / 2

    loaded = reload(fusee.compile(f, dynamic=True), (randn(5, 4), 0.5))
    for rows, scale in [(5, 0.5), (9, -2.0), (1, 3.0), (300, 0.25)]:
        x = randn(rows, 4)
        assert_same(loaded(x, scale), f(x, scale))
    assert (loaded.stats.traces, loaded.stats.compiled_calls, loaded.stats.eager_calls) == (0, 4, 0)
    assert loaded.stats.kernels > 0
    assert not loaded.stats.aten_ops


@pytest.mark.parametrize("traced_in", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("freeze", [False, True])
def test_a_module_runs_in_any_grad_mode_and_keeps_its_names(reload, traced_in, freeze):
    model = network().eval()
    with traced_in():
        loaded = reload(fusee.compile(model, freeze=freeze), (randn(3, 4),))
    for mode in [torch.enable_grad, torch.no_grad, torch.inference_mode]:
        with mode():
            x = randn(3, 4)
            got = loaded(x)
        assert_same(got, model(x.clone()).detach())
    assert loaded.stats.compiled_calls == 3
    assert_same(dict(sorted(loaded.state().items()))["0.weight"].detach(), model[0].weight.detach())
    assert set(loaded.state()) == set(model.state_dict()) - {"1.num_batches_tracked"}


def test_the_file_has_the_weights_as_they_were_when_it_was_saved(reload):
    model = nn.Linear(4, 2)
    x = randn(3, 4)
    compiled = fusee.compile(model)
    compiled(x)
    model.weight.data.mul_(2)
    want = model(x).detach()
    loaded = reload(compiled)
    model.weight.data.zero_()
    assert_same(loaded(x), want)


def test_traces_that_the_state_no_longer_fits_are_left_out(reload):
    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.9))
    compiled = fusee.compile(model)
    x = randn(3, 4)
    compiled(x)
    model.eval()
    assert_same(reload(compiled, (x,))(x), model(x).detach())


def test_each_variant_is_kept(reload):
    def f(x, kind, mask=None):
        x = x if mask is None else x * mask
        return x.sin() if kind == "sin" else x.cos() if x.sum() > 0 else -x

    calls = [(randn(3), "sin"), (torch.ones(3), "cos"), (-torch.ones(3), "cos"), (randn(3).double(), "sin", randn(3))]
    loaded = reload(fusee.compile(f), *calls)
    for args in calls:
        assert_same(loaded(*args), f(*args))
    assert_same(loaded(mask=calls[3][2], kind="sin", x=calls[3][0]), f(*calls[3]))
    assert loaded.stats.eager_calls == 0


def test_sizes_that_come_from_data(reload):
    def f(x):
        kept = x[x > 0]
        return kept * kept.sum().item(), kept.numel()

    loaded = reload(fusee.compile(f), (randn(20),))
    for _ in range(3):
        x = randn(20)
        assert_same(loaded(x), f(x))


def test_trees_of_arguments_and_results(reload):
    Pair = collections.namedtuple("Pair", "left right")

    @dataclasses.dataclass
    class Report:
        total: torch.Tensor
        label: str
        made_by: type = Pair

    def f(batch, sizes, dtype):
        x = batch["x"].to(dtype) + batch["more"][1]
        return {1: [x.view(sizes), None], "pair": Pair(x, 2.5), "max": x.max(0), "report": Report(x.sum(), "sum")}

    def args():
        return {"x": randn(6), "more": [randn(2), randn(6)]}, (2, 3), torch.float64

    loaded = reload(fusee.compile(f), args())
    call = args()
    got, want = loaded(*call), f(*call)
    assert_same(got[1], want[1])
    assert_same((got["pair"].left, got["pair"].right), tuple(want["pair"]))
    assert_same(got["max"].indices, want["max"].indices)
    assert list(got["report"]) == ["total", "label"]
    assert_same((got["report"].total, got["report"][1]), (want["report"].total, "sum"))
    assert got[1][0].data_ptr() == got["pair"].left.data_ptr()


def test_writes_and_views_of_arguments(reload):
    def f(cache, x, position):
        cache[position] = x
        return cache[: position + 1], cache.detach().t(), x

    loaded = reload(fusee.compile(f, dynamic=True), (torch.zeros(6, 4), randn(4), 2))
    got_cache, want_cache, x = torch.zeros(8, 4), torch.zeros(8, 4), randn(4)
    got = loaded(got_cache, x, 5)
    assert_same((got, got_cache), (f(want_cache, x, 5), want_cache))
    assert got[0].data_ptr() == got[1].data_ptr() == got_cache.data_ptr()
    assert got[2] is x
    assert got_cache._version == want_cache._version


def test_arguments_that_overlap(reload):
    def f(a, b):
        return a.add_(1) * b

    def call(function, base):
        return function(base[:4], base[2:]), base

    compiled = fusee.compile(f, strict=True)
    call(compiled, randn(6))
    loaded, base = reload(compiled), randn(6)
    assert_same(call(loaded, base.clone()), call(f, base.clone()))
    assert "must share memory with the other tensors as it did" in refusal(loaded, randn(4), randn(4))


def test_random_numbers_follow_the_stream(reload):
    def f(x):
        return torch.dropout(x, 0.5, True) + torch.randn_like(x)

    loaded, x = reload(fusee.compile(f), (randn(9),)), randn(9)
    torch.manual_seed(1)
    got = loaded(x)
    torch.manual_seed(1)
    assert_same(got, f(x))


def test_state_that_the_function_replaces_lives_on(reload):
    class Cell(nn.Module):
        def __init__(self):
            super().__init__()
            self.core = nn.LSTMCell(3, 3)
            self.hidden = (torch.zeros(2, 3), torch.zeros(2, 3))
            self.steps = 0

        @fusee.compile
        def advance(self, x):
            self.hidden = self.core(x, self.hidden)
            self.steps += 1
            return self.hidden[0] * self.steps

    cell = Cell().requires_grad_(False)
    loaded = reload(cell.advance, *[(randn(2, 3),) for _ in range(3)])
    for _ in range(3):
        x = randn(2, 3)
        assert_same(loaded(x), Cell.advance.__wrapped__(cell, x))
    assert_same((loaded.state()["hidden"], loaded.state()["steps"]), (cell.hidden, 6))


def test_tied_weights_stay_tied_and_unused_ones_are_left_out(reload):
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5, bias=False))
    model[1].weight = model[0].weight
    model[0].register_buffer("spare", randn(1000))
    loaded = reload(fusee.compile(model), (torch.tensor([1, 4]),))
    assert list(loaded.state()) == ["0.weight"]


def test_a_weight_in_a_wrapper_is_saved_as_its_parts(reload):
    from torch.testing._internal.two_tensor import TwoTensor

    weight = TwoTensor(randn(3), randn(3))

    def f(x):
        product = weight * x
        return product.a - product.b

    x = randn(3)
    assert_same(reload(fusee.compile(f, strict=True), (randn(3),))(x), f(x))


def make_step(make_optimizer, with_schedule=False):
    torch.manual_seed(0)
    model = network().double()
    optimizer = make_optimizer(model.parameters())
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9) if with_schedule else None

    def step(x, y):
        optimizer.zero_grad()
        loss = (model(x) - y).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if schedule:
            schedule.step()
        return loss

    return step, model, optimizer


def batch(rows=6):
    return randn(rows, 4, dtype=torch.float64), randn(rows, 2, dtype=torch.float64)


@pytest.mark.parametrize(
    ("make_optimizer", "with_schedule"),
    [(lambda p: torch.optim.SGD(p, 0.1, momentum=0.9), True), (lambda p: torch.optim.AdamW(p, 0.01), False)],
)
def test_a_training_step_goes_on_training(reload, make_optimizer, with_schedule):
    step, _, _ = make_step(make_optimizer, with_schedule)
    eager, model, _ = make_step(make_optimizer, with_schedule)
    first = [batch() for _ in range(4)]
    for args in first:
        eager(*args)
    loaded = reload(fusee.compile(step, dynamic=True, strict=True), *first)
    for rows in [6, 9, 4, 7]:
        args = batch(rows)
        assert_same(loaded(*args), eager(*args).detach())
        assert loaded.stats.eager_calls == 0
        loaded = reload(loaded) if rows == 9 else loaded
    for name, tensor in model.state_dict().items():
        assert_same(loaded.state()["model." + name].detach(), tensor, name)


def test_the_learning_rate_can_be_set(reload):
    step, _, _ = make_step(lambda p: torch.optim.SGD(p, 0.1))
    eager, _, optimizer = make_step(lambda p: torch.optim.SGD(p, 0.1))
    first = [batch(), batch()]
    loaded = reload(fusee.compile(step), *first)
    for args in first:
        eager(*args)
    optimizer.param_groups[0]["lr"] = 0.5
    loaded.set_state("optimizer.param_groups.0.lr", 0.5)
    for args in [batch(), batch()]:
        assert_same(loaded(*args), eager(*args).detach())
    with pytest.raises(fusee.Error, match=r"the state of step\(\) has no 'rate'"):
        loaded.set_state("rate", 0.5)


def test_gradients_that_add_up_over_calls(reload):
    model = nn.Linear(4, 1)
    twin = copy.deepcopy(model)
    first, later = [randn(3, 4), randn(3, 4)], randn(3, 4)
    loaded = reload(fusee.compile(lambda x: model(x).square().sum().backward()), *[(x,) for x in first])
    loaded(later)
    for x in [*first, later]:
        twin(x).square().sum().backward()
    assert_same(loaded.state()["model.weight"].grad, twin.weight.grad)


def test_a_gradient_of_an_argument(reload):
    def f(x):
        x.sin().sum().backward()

    loaded = reload(fusee.compile(f), (randn(3, requires_grad=True),))
    x = randn(3, requires_grad=True)
    loaded(x)
    assert_same(x.grad, x.detach().cos())


def test_inputs_as_users_make_them(reload):
    def f(x, scale):
        return x.sum(0) * scale

    loaded = reload(fusee.compile(f, dynamic=True), (randn(5, 4), 0.5))
    for x in [randn(4, 6).t(), randn(6, 8)[::2, 1::2], randn(4).expand(3, 4), randn(0, 4), nn.Parameter(randn(2, 4))]:
        with torch.no_grad():
            assert_same(loaded(x, np.float64(2.0)), f(x, 2.0))
    assert loaded.stats.eager_calls == 0


def test_an_input_outside_the_guards_gets_the_condition(reload):
    table = randn(16, 4)

    def f(x, scale, kind):
        if scale < 0 or x.size(0) > 8:
            raise ValueError
        return (x + table[: x.size(0)]) * scale

    loaded = reload(fusee.compile(f, dynamic=True), (randn(5, 4), 0.5, "a"))
    x = randn(5, 4)
    for args, words in [
        ((randn(9, 4), 0.5, "a"), "it needs x.size(0) <= 8, but x.size(0) is 9"),
        ((x, -1.0, "a"), "but scale is -1.0"),
        ((randn(5, 3), 0.5, "a"), "x.size(1) is 3"),
        ((randn(5), 0.5, "a"), "x.dim() is 1, and must be 2"),
        ((x.double(), 0.5, "a"), "x has the dtype float64, and must have float32"),
        ((x, 1, "a"), "scale is 1, and must be a float"),
        ((x, 0.5, "b"), "kind is 'b', and must be 'a'"),
        (([x], 0.5, "a"), "x is a list of 1 item, and must be a tensor"),
        ((x, 0.5), "the arguments are ('x', 'scale'), and must be ('x', 'scale', 'kind')"),
        ((x.to_sparse(), 0.5, "a"), "x must be a plain, dense tensor on the CPU"),
        ((x.to("meta"), 0.5, "a"), "x must be a plain, dense tensor on the CPU"),
        ((x.clone().requires_grad_(), 0.5, "a"), "x requires a gradient, and none flows through a loaded function"),
        ((x.numpy(), 0.5, "a"), "an argument has an object of the class numpy.ndarray"),
    ]:
        assert words in refusal(loaded, *args)
    with torch.autocast("cpu"):
        assert "it was not traced under autocast to bfloat16" in refusal(loaded, x, 0.5, "a")
    assert_same(loaded(x, 2.0, "a"), f(x, 2.0, "a"))


def test_a_path_that_was_not_traced_names_its_line_and_writes_nothing(reload):
    def f(x):
        x.add_(1)
        return x * 2 if x.sum() > 0 else x

    loaded, x = reload(fusee.compile(f), (torch.ones(3),)), torch.full([3], -5.0)
    line = f.__code__.co_firstlineno + 2
    assert f"the data leads down a path that was not traced (test_saving.py:{line})" in refusal(loaded, x)
    assert_same(x, torch.full([3], -5.0))
    assert "x has the strides [2], and must have [1]" in refusal(loaded, torch.ones(6)[::2])


def test_a_bad_index_raises_as_in_eager(reload):
    loaded = reload(fusee.compile(nn.Embedding(5, 3)), (torch.tensor([1, 4]),))
    with pytest.raises(IndexError, match="index out of range"):
        loaded(torch.tensor([1, 5]))


def test_threads_share_a_loaded_function(reload):
    loaded = reload(fusee.compile(lambda x: x.exp().sum(0), dynamic=True), (randn(5, 4),))
    inputs = [randn(rows, 4) for rows in range(8)]
    results = {}
    threads = [threading.Thread(target=lambda x=x: results.update({len(x): loaded(x)})) for x in inputs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same([results[len(x)] for x in inputs], [x.exp().sum(0) for x in inputs])


def test_a_function_that_calls_a_loaded_one_runs_eagerly(reload):
    loaded = reload(fusee.compile(torch.sin), (randn(3),))
    outer, x = fusee.compile(lambda x: loaded(x * 2) + 1), randn(3)
    with pytest.warns(fusee.EagerWarning, match="which was loaded from a file"):
        outer(randn(3))
    assert_same(outer(x), (x * 2).sin() + 1)


class Tagged(torch.Tensor):
    pass


GENERATOR = torch.Generator()
CLOSED_OVER = randn(3)


@pytest.mark.parametrize(
    ("fn", "calls", "words"),
    [
        (lambda x: x + 1, [], "it has no trace yet"),
        (lambda x: x.numpy(), [(randn(3),)], "it runs eagerly: "),
        (lambda m, x: m(x), [(nn.ReLU(), randn(3))], "m has an object of the class ReLU"),
        (lambda x: x + 1, [(randn(3).as_subclass(Tagged),)], "x has a tensor of the subclass Tagged"),
        (lambda xs: xs.append(xs[0] + 1), [([randn(3)],)], "it changes an object among its arguments"),
        (lambda xs: xs, [([randn(3)],)], "the result has a list that the function was given"),
        (lambda x: {x.sum()}, [(randn(3),)], "the result has an object of the class set"),
        (lambda x: x.unsqueeze_(0), [(randn(3),)], "it changes the sizes or strides of a tensor in place"),
        (lambda x: x + CLOSED_OVER, [(CLOSED_OVER,)], "as x that it also closes over, as CLOSED_OVER"),
        (lambda: torch.randn(3, generator=GENERATOR), [(), ()], "generator"),
    ],
)
def test_what_cannot_be_saved_is_named_and_the_old_file_stays(tmp_path, fn, calls, words):
    compiled = fusee.compile(fn)
    with warnings.catch_warnings(action="ignore", category=fusee.EagerWarning):
        for args in calls:
            compiled(*args)
    path = tmp_path / "kept.fusee"
    path.write_text("before")
    with pytest.raises(fusee.Error, match=r"cannot save <lambda>\(\) to .*kept.fusee: ") as caught:
        fusee.save(compiled, path)
    assert words in str(caught.value)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "before")


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.Adam])
def test_a_first_step_is_not_enough(reload, optimizer):
    step, _, _ = make_step(optimizer)
    with pytest.raises(fusee.Error, match="Call it once more, then save it"):
        reload(fusee.compile(step), batch())


def test_bad_arguments_of_save(tmp_path):
    with pytest.raises(TypeError, match=r"takes what fusee\.compile or fusee\.load returns, not Linear"):
        fusee.save(nn.Linear(2, 2), tmp_path / "x")
    compiled = fusee.compile(torch.sin)
    compiled(randn(2))
    with pytest.raises(fusee.Error, match="No such file or directory"):
        fusee.save(compiled, tmp_path / "absent" / "x")
