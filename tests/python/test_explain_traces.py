"""fusee.explain says why each trace and each program was made, and why calls ran eagerly."""

import contextlib
import types

import pytest
import torch
from torch import nn, ones
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode

import fusee
from explanations import line_of, reasons

SCALE = "small"


def with_grad(tensor):
    tensor.grad = torch.zeros_like(tensor)
    return tensor


def second_reason(function, first, second, **options):
    compiled = fusee.compile(function, **options)
    compiled(*first)
    compiled(*second)
    (reason,) = reasons(compiled)
    return reason


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        (ones(2), ones(2).double(), "x is float64, and was float32"),
        (ones(2), ones(3), "x.shape is [3], and was [2]"),
        (ones(2, 2), ones(2, 2).t(), "x.stride() is [1, 2], and was [2, 1]"),
        (ones(2), ones(2, device="meta"), "x is on meta, and was on cpu"),
        (ones(2), ones(2, requires_grad=True), "x.requires_grad is True, and was False"),
        (ones(2, requires_grad=True), ones(2, requires_grad=True) * 1, "x.is_leaf is False, and was True"),
        (ones(2), torch.inference_mode()(ones)(2), "x.is_inference() is True, and was False"),
        (ones(2), ones(2)._neg_view(), "x is another kind of tensor: its set of dispatch keys is DispatchKeySet("),
        (ones(2), nn.Parameter(ones(2)), "x is a Parameter, and was a Tensor"),
        (ones(2), 1.0, "x is 1.0, and was a Tensor"),
        (TwoTensor(ones(2), ones(2)), TwoTensor(ones(2), ones(2)).double(), "x is "),
    ],
)
def test_a_tensor_that_differs_is_named(first, second, reason):
    assert second_reason(lambda x: x + 1, [first], [second]).startswith(reason)


def test_what_the_function_asks_of_a_tensor_is_a_reason():
    def has_grad(x):
        return x + (x.grad is None)

    assert second_reason(has_grad, [ones(2)], [with_grad(ones(2))]) == "x has gained its .grad"
    assert second_reason(has_grad, [with_grad(ones(2))], [ones(2)]) == "x has lost its .grad"
    reason = second_reason(lambda x: x.as_strided([2], [1], 0) + 1, [ones(4)[1:3]], [ones(4)[2:]])
    assert reason == "x.storage_offset() is 2, and was 1"


def test_a_hook_that_the_function_runs_is_a_reason():
    weight = ones(2, requires_grad=True)
    compiled = fusee.compile(lambda x: torch.autograd.grad((x * weight).sum(), weight))
    compiled(ones(2))
    weight.register_hook(torch.neg)
    compiled(ones(2))
    assert reasons(compiled)[0].startswith("weight")


def test_tensors_that_share_otherwise_are_named():
    def add(x, y):
        return x.add_(y)

    a, b = ones(4), ones(4)
    assert second_reason(add, [a, a], [a, b]).startswith("y is no longer the same object as x")
    assert second_reason(add, [a, b], [a, a]).startswith("y is the same object as x, and was not")
    for first in ([a, b], [b, a]):
        assert second_reason(add, first, [a, a[:]]) == "y shares memory with the other tensors in another way"


class Passive(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


@contextlib.contextmanager
def default_float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.filterwarnings("ignore::fusee.EagerWarning", "ignore:Anomaly Detection", "ignore:TF32 acceleration")
@pytest.mark.parametrize(
    ("mode", "reason"),
    [
        (torch.no_grad, "the grad mode is off, and was on"),
        (torch.inference_mode, "the inference mode is on, and was off"),
        (lambda: torch.autocast("cpu"), "the autocast mode is bfloat16, and was off"),
        (default_float64, "the default dtype is float64, and was float32"),
        (torch.autograd.detect_anomaly, "anomaly detection or a hook on saved tensors is on, and was off"),
        (lambda: torch.backends.mkldnn.flags(enabled=False), "a flag of torch.backends has changed"),
        (Passive, "a dispatch mode has changed"),
        (lambda: torch.device("cpu"), "a torch function mode, such as torch.device(), has been entered, left or"),
    ],
)
def test_a_mode_that_differs_is_named(mode, reason):
    compiled, x = fusee.compile(lambda x: x + 1), ones(2)
    compiled(x)
    with mode():
        compiled(x)
    assert reasons(compiled)[0].startswith(reason)


def test_a_guard_on_a_size_or_a_number_has_the_line_that_made_it():
    def step(x, rate):
        if x.size(0) > 512:
            x = x[:512]
        return x * rate if 2 * rate < 1 else x

    compiled = fusee.compile(step, dynamic=True)
    for size, rate in [(8, 0.1), (600, 0.1), (8, 0.75)]:
        compiled(ones(size), rate)
    assert reasons(compiled)[0] == (
        f"x.size(0) is 600, and the trace relies on x.size(0) <= 512 ({line_of(step, 'if x.size')})"
    )

    reason = second_reason(step, [ones(8), 0.1], [ones(8), 0.75])
    assert reason == f"rate is 0.75, and the trace relies on (2 * rate) < 1 ({line_of(step, 'return')})"


def test_symbolic_sizes_are_compared_with_what_the_trace_needs():
    def add(x, y):
        return x + y

    assert second_reason(add, [ones(3), ones(3)], [ones(3, 1), ones(3)], dynamic=True) == "x.dim() is 2, and was 1"
    reason = second_reason(add, [ones(3), ones(3)], [ones(6)[::2], ones(3)], dynamic=True)
    assert reason == "x.stride() is [2], and the trace needs [1]"
    reason = second_reason(add, [ones(3), ones(3)], [ones(3), ones(1)], dynamic=True)
    assert reason.startswith("x.size(0) is 3 and y.size(0) is 1, and the trace relies on x.size(0) == y.size(0) (")


def test_arguments_that_differ_are_named():
    def run(batch, mode="a", *rest):
        return batch["ids"][0] * len(mode)

    batch = {"ids": [ones(2)]}
    reads_batch = f" ({line_of(run, 'return')})"
    for second, reason in [
        ([batch, "bb"], "mode is 'bb', and was 'a'" + reads_batch),
        ([batch, "b" * 99], f"mode is '{'b' * 59}..., and was 'a'" + reads_batch),
        ([{"ids": [ones(2), ones(2)]}, "a"], "batch['ids'] has length 2, and had 1" + reads_batch),
        ([{"ids": (ones(2),)}, "a"], "batch['ids'] is a tuple, and was a list" + reads_batch),
        ([{"ids": [ones(3)]}, "a"], "batch['ids'][0].shape is [3], and was [2]"),
        ([batch], "the number of positional arguments is 1, and was 2"),
    ]:
        assert second_reason(run, [batch, "a"], second) == reason
    assert second_reason(run, [batch, "a", None], [batch, "a", 10**5000]).startswith("rest[0] is an int, and was None")

    compiled = fusee.compile(run)
    compiled(batch, mode="a")
    compiled(batch)
    assert reasons(compiled) == ["the keywords are (), and were ('mode',)"]


def test_state_that_differs_is_named(monkeypatch):
    config = types.SimpleNamespace(activation=torch.relu, sizes={"top": "all"})

    def run(x):
        x = config.activation(x) * len(config.sizes["top"])
        return x * len(SCALE) * getattr(config, "gain", 1)

    compiled = fusee.compile(run)
    compiled(ones(2))
    for change, reason in [
        (lambda: monkeypatch.setitem(globals(), "SCALE", "big"), "SCALE is 'big', and was 'small'"),
        (lambda: config.sizes.update(top="two"), "config.sizes['top'] is 'two', and was 'all'"),
        (lambda: setattr(config, "activation", torch.tanh), "config.activation is another builtin_function_or_method"),
        (lambda: setattr(config, "gain", 2), "config.gain is 2, and was absent"),
    ]:
        change()
        compiled(ones(2))
        assert reasons(compiled)[-1].startswith(reason)
    assert reasons(compiled)[0].endswith(f" ({line_of(run, 'SCALE')})")
    assert reasons(compiled)[2].endswith(f" ({line_of(run, 'activation')})")


def test_a_module_is_named_by_its_attributes_and_compared_with_the_closest_trace():
    model = fusee.compile(nn.Sequential(nn.Linear(2, 2), nn.Dropout()))
    with torch.no_grad():
        model.train()(ones(2))
        model.eval()(ones(2))
        model.train()(ones(1, 2))
        model[0].bias.data = ones(1)
        model.eval()(ones(2))
    assert reasons(model) == [
        "self.training is False, and was True",
        "input.shape is [1, 2], and was [2]",
        "self[0].bias.shape is [1], and was [2]",
    ]


def test_a_branch_on_data_has_its_line():
    def clip(x):
        if x.sum() > 0:
            return x + 1
        return x

    assert second_reason(clip, [ones(2)], [-ones(2)]) == f"the data leads down a new path ({line_of(clip, 'if')})"


def test_a_trace_has_the_line_of_its_call_and_says_if_it_was_dropped():
    def call(size):
        return compiled(ones(size))

    compiled = fusee.compile(lambda x: x.view(2))
    for _ in range(20):
        with pytest.raises(RuntimeError, match="invalid for input"):
            call(3)
    call(2)
    text = str(fusee.explain(compiled))
    assert text.count("It was not kept") == 16
    assert f"Trace 21, called at {line_of(call, 'return')}: no trace so far was kept." in text


def test_further_programs_have_their_reasons():
    compiled = fusee.compile(lambda x: x + 1, dynamic=True)
    compiled(ones(3))
    compiled(ones(0))
    text = str(fusee.explain(compiled))
    assert "Program 1, at x.size(0) = 3: 1 kernel in " in text
    assert "It was compiled because x.size(0) is 0, and program 1 assumes x.size(0) >= 1." in text


def test_eager_calls_are_counted_by_reason():
    def run(x, index, on_numpy):
        return x.numpy().sum() if on_numpy else x[index]

    compiled = fusee.compile(run)
    with pytest.warns(fusee.EagerWarning):
        compiled(ones(2), None, True)
    for _ in range(3):
        compiled(ones(2), None, True)
    assert f"Calls like it run eagerly: {line_of(run, 'numpy()')} " in str(fusee.explain(compiled))
    compiled(ones(2), torch.tensor([1]), False)
    with pytest.raises(IndexError):
        compiled(ones(2), torch.tensor([2]), False)
    fusee.compile(lambda x: compiled(x, 0, False))(ones(2))

    text = str(fusee.explain(compiled))
    assert text.startswith("run(): 2 traces, 0 compiled calls, 5 eager calls\n")
    assert f"3 calls ran eagerly: {line_of(run, 'numpy()')} " in text
    assert "1 call ran eagerly: an operator raises, an index is out of range or" in text
    assert "1 call ran eagerly: it is called by a function that is being traced." in text


def test_a_disabled_function_says_so(monkeypatch):
    monkeypatch.setenv("FUSEE_DISABLE", "1")
    compiled = fusee.compile(torch.neg)
    compiled(ones(2))
    assert str(fusee.explain(compiled)).endswith("1 eager call\n\n1 call ran eagerly: FUSEE_DISABLE is set.")


def test_a_container_that_is_too_large_to_guard_is_named():
    table = list(range(30_000))
    compiled = fusee.compile(lambda x: x + table[5])
    compiled(ones(2))
    assert "table is so large that only its identity and length are guarded" in str(fusee.explain(compiled))


def test_pytorchs_table_of_operators_is_no_reason_to_trace_again(monkeypatch):
    # An operator's first lookup lists it there by its address, which a dropped operator may have had.
    builtins, operator = torch.jit._builtins, object()
    monkeypatch.setitem(builtins._get_builtin_table(), id(operator), "dropped::operator")

    @fusee.compile(strict=True)
    def negate(x):
        builtins._register_builtin(operator, "new::operator")
        return -x

    for _ in range(2):
        assert negate(ones(2)).tolist() == [-1, -1]
    assert (negate.stats.traces, negate.stats.compiled_calls) == (1, 1)
