"""The contestants, behind one interface."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, ClassVar

import torch

import fusee
import fusee.backend
from bench.onnx_export import export, tensors_in
from bench.program import Arguments, Function
from bench.results import Code

MAX_CHANGING_TRACES = 3
ON_TWIN = "fusee-plain"
"""The runner that races on a program's twin."""
WARM_EAGER, WARM_FUSEE = "eager's calls", "fusee's warm start"
"""The entries of a warm start. Eager's is the time of as many calls as lead to fusee's first results, and one more."""


class Runner:
    """One function, as eager PyTorch runs it. The subclasses compile it, by their first call.

    `changes` says that the calls will have different floats, sizes or state, so that several traces are allowed.
    """

    def __init__(self, function: Function, changes: bool = False) -> None:
        self.call = function

    def arguments(self, inputs: Arguments) -> Arguments:
        """What to pass to `call` for these inputs of the function. This is not timed."""
        return inputs

    def turn(self) -> AbstractContextManager[None]:
        """Surrounds all calls, and no other runner's."""
        return nullcontext()

    def inspect(self) -> Code | None:
        """Describes the code that has run. Raises if it was not compiled, or too often."""
        return None


class Inductor(Runner):
    config: ClassVar[dict[str, Any]] = {}
    mode: str | None = None

    def __init__(self, function: Function, changes: bool = False) -> None:
        # With fullgraph, Dynamo raises at its limit of recompiles. By default it goes on eagerly, as users see it do.
        options = torch._inductor.list_mode_options(self.mode or "default") | self.config
        self.call = torch.compile(function, fullgraph=not changes, options=options)
        self._kernels = 0

    @contextmanager
    def turn(self) -> Iterator[None]:
        from torch._inductor import config, metrics  # Imported late, as that is part of Inductor's start-up time.

        metrics.reset()
        # Dynamo must know of freezing too, and does not read the options.
        with config.patch(self.config):
            yield
        self._kernels += metrics.generated_kernel_count

    def inspect(self) -> Code:
        return Code(self._kernels)


class FrozenInductor(Inductor):
    config: ClassVar[dict[str, Any]] = {"freezing": True}


class AutotunedInductor(FrozenInductor):
    """Frozen, because the matmuls that it tunes on a CPU need constant weights."""

    mode = "max-autotune"


class OnnxRuntime(Runner):
    """Its threads spin as they do by default. It takes and gives NumPy arrays, so it pays for no conversion."""

    def __init__(self, function: Function, changes: bool = False) -> None:
        self._function = function
        self._session: Any = None

    def arguments(self, inputs: Arguments) -> Arguments:
        if self._session is None:
            self._session = self._open(inputs)
            self.call = self._session.run
        names = [value.name for value in self._session.get_inputs()]
        return None, {name: tensor.numpy() for name, tensor in zip(names, tensors_in(inputs), strict=True)}

    def _open(self, example: Arguments) -> Any:
        import onnxruntime  # Only `make bench` installs it.

        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = torch.get_num_threads()
        return onnxruntime.InferenceSession(export(self._function, example), options, ["CPUExecutionProvider"])


class Fusee(Runner):
    dynamic: bool | None = None
    freeze = False

    def __init__(self, function: Function, changes: bool = False) -> None:
        self.call = self._compiled = fusee.compile(function, dynamic=self.dynamic, freeze=self.freeze, strict=True)
        self._max_traces = MAX_CHANGING_TRACES if changes else 1

    def inspect(self) -> Code:
        return _code([self._compiled.stats], self._max_traces)


class FrozenFusee(Fusee):
    freeze = True


class Backend(Runner):
    def __init__(self, function: Function, changes: bool = False) -> None:
        self._graphs: list[Any] = []
        self.call = torch.compile(function, backend=self._compile, fullgraph=not changes)
        self._max_traces = MAX_CHANGING_TRACES if changes else 1

    def _compile(self, graph: torch.fx.GraphModule, example_inputs: Sequence[object]) -> Function:
        compiled = fusee.backend.backend(graph, example_inputs, options={"strict": True})
        self._graphs.append(compiled)
        return compiled

    def inspect(self) -> Code:
        return _code([graph.stats for graph in self._graphs], self._max_traces)


def _code(parts: Sequence[fusee.Stats], max_traces: int) -> Code:
    """A part may have run only once, as one does that makes an optimiser's state."""
    is_steady = all(part.traces <= max_traces and not part.eager_calls for part in parts)
    if not is_steady or not any(part.compiled_calls for part in parts):
        raise AssertionError(f"expected at most {max_traces} trace(s) and then only compiled calls: {parts}")
    return Code(sum(part.kernels for part in parts), sorted({name for part in parts for name in part.aten_ops}))


class SymbolicSizes(Fusee):
    dynamic = True


class SymbolicFloats(Fusee):
    def __init__(self, function: Function, changes: bool = False) -> None:
        # The same wrapper as ConstantFloats has, so that the floats are all that differs.
        super().__init__(lambda *inputs: function(*inputs), changes)


class ConstantFloats(Fusee):
    """Closes over the floats, which must be the last inputs. Those are constants for as long as they stay the same."""

    def __init__(self, function: Function, changes: bool = False) -> None:
        floats: list[float] = []
        super().__init__(lambda *inputs: function(*inputs, *floats), changes)
        self._floats = floats

    def arguments(self, inputs: Arguments) -> Arguments:
        self._floats[:] = [value for value in inputs if isinstance(value, float)]
        return inputs[: len(inputs) - len(self._floats)]


# They compile in this order, so "inductor" finds nothing in the cache that its other modes share.
CONTESTANTS: dict[str, type[Runner]] = {
    "eager": Runner,
    "inductor": Inductor,
    "fusee": Fusee,
    ON_TWIN: Fusee,
    "backend": Backend,
    "inductor-freeze": FrozenInductor,
    "inductor-autotune": AutotunedInductor,
    "onnxruntime": OnnxRuntime,
    "fusee-freeze": FrozenFusee,
}
RUNNERS: dict[str, type[Runner]] = CONTESTANTS | {
    "constant sizes": Fusee,
    "symbolic sizes": SymbolicSizes,
    "constant floats": ConstantFloats,
    "symbolic floats": SymbolicFloats,
}
OURS = {WARM_FUSEE, *(name for name, runner in RUNNERS.items() if issubclass(runner, Fusee | Backend))}
