"""fusee.compile as a function, as a decorator and on modules, and the objects that it returns."""

import copy
import cProfile
import gc
import inspect
import pickle
import sys
import threading
import time
import weakref
from pathlib import Path

import torch
from torch import nn

import fusee
from helpers import assert_compiles, assert_same


def counts(compiled):
    stats = compiled.stats
    return stats.traces, stats.compiled_calls, stats.eager_calls


def network():
    return nn.Sequential(nn.Linear(4, 4), nn.Tanh()).requires_grad_(False)


@fusee.compile
def decorated(x, gain: float = 2.0):
    """Scales."""
    return x * gain


class Scaler:
    def __init__(self, gain):
        self.gain = torch.full((3,), gain)

    @fusee.compile(strict=True)
    def apply(self, x):
        return x * self.gain

    @fusee.compile
    @staticmethod
    def double(x):
        return x * 2

    @classmethod
    @fusee.compile
    def named(cls, x):
        return cls.__name__, x + 1


def test_the_first_call_traces_and_the_second_runs_a_kernel():
    compiled = assert_compiles(lambda x, y: (x * y).tanh(), torch.randn(9), torch.randn(9), kernels=1)
    text = "Stats(traces=1, compiled_calls=1, eager_calls=0, programs=1, kernels=1, aten_ops=[])"
    assert repr(compiled.stats) == text


def test_a_compiled_call_runs_no_python():
    compiled, x = fusee.compile(network(), strict=True), torch.randn(2, 4)
    compiled(x)
    events = []
    sys.setprofile(lambda frame, event, arg: events.append(event))
    compiled(x)
    sys.setprofile(None)
    assert "call" not in events
    assert counts(compiled) == (1, 1, 0)


def test_a_decorated_function_keeps_its_name_docstring_and_signature():
    assert (decorated.__name__, decorated.__doc__, decorated.__module__) == ("decorated", "Scales.", __name__)
    assert str(inspect.signature(decorated)) == "(x, gain: float = 2.0)"
    assert repr(decorated) == f"fusee.compile({decorated.__wrapped__!r})"
    assert pickle.loads(pickle.dumps(decorated)) is decorated


def test_instances_share_the_trace_of_a_method_and_keep_their_own_state():
    scalers, x = [Scaler(float(gain)) for gain in range(3)], torch.randn(3)
    for scaler in scalers * 2:
        assert_same(scaler.apply(x), x * scaler.gain)
    assert counts(Scaler.apply) == counts(scalers[0].apply) == (1, 5, 0)


def test_static_and_class_methods_bind_as_they_would():
    x = torch.randn(3)
    for owner in (Scaler, Scaler(1.0)):
        assert_same((owner.double(x), owner.named(x)), (x * 2, ("Scaler", x + 1)))


def test_a_forward_can_be_replaced_by_its_compiled_self():
    model, x = network(), torch.randn(2, 4)
    want = model(x)
    model.forward = fusee.compile(model.forward, strict=True)
    assert_same([model(x), model(x)], [want, want])
    assert counts(model.forward) == (1, 1, 0)

    twin = copy.deepcopy(model)
    twin[0].weight.zero_()
    assert_same([model(x), twin(x)], [want, twin[0].bias.tanh().repeat(2, 1)])


def test_a_compiled_module_stands_for_the_module():
    model = network()
    compiled = fusee.compile(model)
    assert compiled.eval() is compiled
    assert compiled.double() is compiled
    compiled.label = "encoder"
    assert (model.training, model[0].weight.dtype, model.label) == (False, torch.float64, "encoder")
    assert_same(compiled.state_dict(), model.state_dict())
    assert (len(compiled), list(compiled), compiled[0]) == (2, list(model), model[0])
    assert isinstance(compiled, nn.Sequential)
    assert list(inspect.signature(compiled).parameters) == ["input"]


def test_a_compiled_module_can_be_the_child_of_another():
    model, x = nn.Sequential(network(), nn.ReLU()), torch.randn(2, 4)
    want, keys = model(x), list(model.state_dict())
    model[0] = fusee.compile(model[0], strict=True)
    assert_same([model(x), model(x), pickle.loads(pickle.dumps(model))(x)], [want] * 3)
    assert list(model.state_dict()) == keys
    assert counts(model[0]) == (1, 1, 0)


def test_a_compiled_function_inside_another_joins_its_trace():
    inner = fusee.compile(network())
    assert_compiles(lambda x: inner(x) + 1, torch.randn(2, 4), aten_ops=None)
    assert inner.stats.traces == 1  # By the reference, which calls it outside any trace.


def test_builtins_and_operators_can_be_compiled():
    assert_compiles(torch.sigmoid, torch.randn(5), kernels=1)
    assert_compiles(lambda x: torch.ops.aten.special_entr.default(x) * 2, torch.rand(5), aten_ops=None)


def test_cycles_through_a_compiled_function_are_collected():
    model = network()
    model.forward = fusee.compile(model.forward)
    model(torch.randn(2, 4))
    references = [weakref.ref(model), weakref.ref(model.forward), weakref.ref(model[0].weight)]
    del model
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_the_garbage_collector_is_not_taken_for_the_function():
    phases = []

    def allocate(x):
        return x + len([[] for _ in range(5000)])

    gc.callbacks.append(lambda phase, info: phases.append(time.perf_counter()))
    try:
        assert_compiles(allocate, torch.ones(3))
    finally:
        gc.callbacks.pop()
    assert phases
    assert gc.isenabled()


def test_arguments_are_not_kept_alive():
    compiled = fusee.compile(lambda model, batch: model(batch["x"]), strict=True)
    for _ in range(3):
        model, x = network(), torch.randn(2, 4)
        assert_same(compiled(model, {"x": x}), model(x))
        references = [weakref.ref(model), weakref.ref(x)]
        del model, x
        assert [reference() for reference in references] == [None] * 2
    assert counts(compiled) == (1, 2, 0)


def test_many_threads_can_call_one_function():
    model = network()
    compiled, failures = fusee.compile(model, strict=True), []

    def work(rows):
        try:
            for _ in range(50):
                x = torch.randn(rows, 4)
                assert_same(compiled(x), model(x))
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=work, args=(1 + i % 2,)) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert failures == []
    assert sum(counts(compiled)) == 200


def test_a_profiler_sees_the_traced_call_and_stays_installed():
    def body(x):
        return x + 1

    compiled = fusee.compile(body, strict=True)
    with cProfile.Profile() as profile:
        hook = sys.getprofile()
        compiled(torch.randn(3))
        assert sys.getprofile() is hook
    assert body.__code__ in [entry.code for entry in profile.getstats()]


def test_a_language_model_hands_its_cache_from_call_to_call():
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(vocab_size=50, n_embd=8, n_head=2, n_layer=1, bos_token_id=0, eos_token_id=0)
    model = GPT2LMHeadModel(config).eval().requires_grad_(False)
    compiled = fusee.compile(model, strict=True)

    def decode(model, tokens):
        first = model(tokens[:, :3])
        second = model(tokens[:, 3:], cache=first.cache)
        assert second.cache is first.cache
        return first.logits, second.logits, second.cache.layers[0].keys

    for _ in range(3):
        tokens = torch.randint(50, (1, 4))
        assert_same(decode(compiled, tokens), decode(model, tokens))
    assert counts(compiled) == (2, 4, 0)


def test_a_default_device_is_guarded():
    compiled, x = fusee.compile(lambda x: (x + 1, torch.ones(2)), strict=True), torch.randn(3)
    for device in ("cpu", "meta") * 2:
        with torch.device(device):
            assert compiled(x)[1].device.type == device
    assert counts(compiled) == (2, 2, 0)


def test_the_cmake_package_is_where_the_prefix_says():
    assert (Path(fusee.cmake_prefix_path) / "fusee" / "fusee-config.cmake").is_file()
