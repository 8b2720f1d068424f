"""Builds a torch.fx.GraphModule from a trace, as binding/describe.cpp spells it.

A view is an `as_strided` of its base, so every value must have the strides that the trace declares.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace as Described
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from fusee._outline import Outline, Path, Ref

aten = torch.ops.aten

_NONE = -1
_LITERALS = (type(None), bool, int, float, complex, str, torch.dtype, torch.device, torch.layout, torch.memory_format)


def build_module(trace: Described, outline: Outline) -> fx.GraphModule:
    return _Builder(trace, outline).build()


class _Builder:
    def __init__(self, trace: Described, outline: Outline) -> None:
        self.trace, self.outline = trace, outline
        self.types = trace.graph.types
        self.fx = fx.Graph()
        self.attributes: dict[str, Any] = {}
        self.placeholders = {
            key: self.fx.placeholder(f"arg{key}" if isinstance(key, int) else key) for key in outline.arguments
        }
        #: The graph's inputs as the caller knows them. In `values` they are detached.
        self.inputs: list[fx.Node] = []
        self.values: dict[int, fx.Node | None] = {_NONE: None}

    def build(self) -> fx.GraphModule:
        self.add_inputs()
        for node in self.trace.graph.nodes:
            results = self.add_call(node) if node.call else [self.add_primitive(node)]
            self.values.update((key, result) for key, result in zip(node.results, results, strict=True) if key != _NONE)
        for target, value in self.trace.graph.writes:
            self.emit(aten.copy_.default, self.values[target], self.values[value])
        self.fx.output(self.add_results())
        return fx.GraphModule(self.attributes, self.fx)

    def emit(self, target: Callable[..., Any], *args: Any, **kwargs: Any) -> fx.Node:
        return self.fx.call_function(target, args, kwargs)

    def constant(self, value: Any) -> Any:
        """`value` as an argument of a node."""
        return fx.node.map_aggregate(value, lambda leaf: leaf if type(leaf) in _LITERALS else self.attribute(leaf))

    def attribute(self, value: Any) -> fx.Node:
        name = f"{'tensor' if isinstance(value, torch.Tensor) else 'object'}{len(self.attributes)}"
        self.attributes[name] = value
        return self.fx.get_attr(name)

    def follow(self, path: Path) -> fx.Node:
        node = self.attribute(path.root) if isinstance(path.root, torch.Tensor) else self.placeholders[path.root]
        for read, key in path.steps:
            node = self.emit(read, node, self.constant(key))
        return node

    def add_inputs(self) -> None:
        for path in [*self.outline.inputs, *map(Path, self.trace.held)]:
            self.add_input(self.follow(path))
        for owner in self.trace.gradients:
            self.add_input(self.emit(getattr, self.inputs[owner], "grad"))
        for window in self.trace.windows:
            base = self.values[self.trace.graph.inputs[window.input]]
            start = self.offset(base, window.offset)
            if window.grows:
                empty = self.emit(aten.as_strided.default, base, [0], [1], start)
                self.emit(aten.resize_.default, empty, window.type.sizes)
            self.add_input(self.emit(aten.as_strided.default, base, window.type.sizes, window.type.strides, start))

    def add_input(self, node: fx.Node) -> None:
        key = self.trace.graph.inputs[len(self.inputs)]
        self.inputs.append(node)
        self.emit(aten._assert_tensor_metadata.default, node, *_metadata(self.types[key]))
        # The graph does not say where the function detached, so its gradients would not be the function's.
        self.values[key] = self.emit(aten.detach.default, node)

    def offset(self, base: fx.Node | None, elements: int) -> fx.Node | None:
        """What `as_strided` takes to start that far past the first element of `base`."""
        return self.emit(operator.add, self.emit(aten.sym_storage_offset.default, base), elements) if elements else None

    def reinterpret(self, base: Any, dtype: torch.dtype, wanted: torch.dtype, elements: int) -> Any:
        """The memory of `base` as at least that many elements of another dtype."""
        if dtype == wanted:
            return base
        flat = self.emit(aten.as_strided.default, base, [-(-elements * wanted.itemsize // dtype.itemsize)], [1])
        return self.emit(aten.view.dtype, flat, wanted)

    def view(self, base: Any, dtype: torch.dtype, part: Described, offset: int) -> fx.Node:
        memory = self.reinterpret(base, dtype, part.dtype, offset + _span(part.sizes, part.strides))
        return self.emit(aten.as_strided.default, memory, part.sizes, part.strides, self.offset(memory, offset))

    def update(self, node: Described) -> fx.Node:
        (base, part), (base_type, part_type) = zip(*((self.values[i], self.types[i]) for i in node.inputs), strict=True)
        memory = self.reinterpret(
            base, base_type.dtype, part_type.dtype, node.offset + _span(part_type.sizes, node.map)
        )
        start = self.offset(memory, node.offset)
        # It copies the whole storage, so the rest of `base` is there even if `memory` leaves it out.
        updated = self.emit(aten.as_strided_scatter.default, memory, part, part_type.sizes, node.map, start)
        return updated if memory is base else self.view(updated, part_type.dtype, base_type, 0)

    def copy(self, value: Any, declared: Described) -> fx.Node:
        options = {"dtype": declared.dtype, "device": declared.device}
        empty = self.emit(aten.empty_strided.default, declared.sizes, declared.strides, **options)
        return self.emit(aten.copy.default, empty, value)

    def add_primitive(self, node: Described) -> fx.Node:
        declared = self.types[node.results[0]]
        if node.kind == "view":
            return self.view(self.values[node.inputs[0]], self.types[node.inputs[0]].dtype, declared, node.offset)
        if node.kind == "update":
            return self.update(node)
        if node.kind == "literal":
            return self.emit(aten.lift_fresh_copy.default, self.attribute(node.constant))
        return self.emit(aten.full.default, declared.sizes, node.constant, dtype=declared.dtype, device=declared.device)

    def add_call(self, node: Described) -> list[fx.Node]:
        op = _operator(node.call)
        copies: list[fx.Node] = []

        def operand(key: int, written: bool) -> fx.Node | None:
            if written:
                copies.append(self.copy(self.values[key], self.types[key]))
            return copies[-1] if written else self.values[key]

        args, kwargs = _arguments(op, node, operand, self.constant)
        call = self.emit(op, *args, **kwargs)
        returns = op._schema.returns
        returned = [call] if len(returns) == 1 else [self.emit(operator.getitem, call, i) for i in range(len(returns))]
        kinds = [str(item.type) for item in returns]
        answers = [value for value, kind in zip(returned, kinds, strict=True) if "Tensor" not in kind]
        for value, answer in zip(answers, node.call.answers, strict=True):
            # Their texts tell the zeros apart, and make a NaN equal to itself.
            self.require(self.emit(operator.eq, self.emit(repr, value), repr(answer)), node)

        tensors = [value for value in returned if value not in answers]
        if "List[Tensor]" in kinds:
            flat = call if len(returns) == 1 else self.emit(pytree.tree_leaves, tensors)
            tensors = [self.emit(operator.getitem, flat, i) for i in range(len(node.results) - len(copies))]
        return self.conform(node, copies + tensors)

    def require(self, condition: fx.Node, node: Described) -> None:
        message = f"fusee: at {node.location}, the data leads down a path that was not traced."
        self.emit(aten._assert_scalar.default, condition, message)

    def conform(self, node: Described, results: list[fx.Node]) -> list[fx.Node]:
        """An operator that stands for an in-place or out= one has not the dtype and strides of the destination."""
        if all(key == _NONE for key in node.results):
            return results
        predicted = _predict(node, self.types) or [None] * len(results)
        for i, key in enumerate(node.results):
            if key == _NONE or predicted[i] == _metadata(self.types[key]):
                continue
            if predicted[i] is None:
                sizes = self.emit(aten.sym_size.default, results[i])
                self.require(self.emit(operator.eq, sizes, self.types[key].sizes), node)
            results[i] = self.copy(results[i], self.types[key])
        return results

    def add_results(self) -> Any:
        made: list[tuple[Any, Described]] = []
        graph = self.trace.graph
        sources = {
            "input": [(self.values[key], self.types[key]) for key in graph.inputs],
            "output": [(self.values[key], self.types[key]) for key in graph.outputs],
            "result": made,
        }
        for result in self.trace.results:
            node, declared = sources[result.source][result.index]
            if result.is_itself and result.source == "input":
                node = self.inputs[result.index]
            elif not result.is_itself and (result.source == "input" or result.offset or result.type != declared):
                node = self.view(node, declared.dtype, result.type, result.offset)
            made.append((node, result.type))
        for change in self.trace.reshapes:
            target, layout = self.inputs[change.input], change.type
            self.emit(
                aten.as_strided_.default, target, layout.sizes, layout.strides, self.offset(target, change.offset)
            )

        return self.fill(self.outline.result, [node for node, _ in made])

    def fill(self, template: Any, made: list[fx.Node]) -> Any:
        if isinstance(template, Ref):
            return (self.inputs if template.is_input else made)[template.index]
        if type(template) is dict:
            return {key: self.fill(item, made) for key, item in template.items()}
        if type(template) in (tuple, list):
            return type(template)(self.fill(item, made) for item in template)
        if isinstance(template, tuple):  # A namedtuple, whose class the generated code could not name.
            make = self.attribute(getattr(template, "_make", type(template)))
            return self.emit(operator.call, make, self.fill(tuple(template), made))
        return self.constant(template)


def _span(sizes: Sequence[int], strides: Sequence[int]) -> int:
    return 0 if 0 in sizes else 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))


def _metadata(declared: Described) -> tuple[list[int], list[int], torch.dtype]:
    return declared.sizes, declared.strides, declared.dtype


def _operator(call: Described) -> Any:
    return functools.reduce(getattr, [*call.name.split("::"), call.overload or "default"], torch.ops)


def _arguments(
    op: Any, node: Described, operand: Callable[[int, bool], Any], constant: Callable[[Any], Any]
) -> tuple[list[Any], dict[str, Any]]:
    args, kwargs = [], {}
    keys: Iterator[int] = iter(node.inputs)
    for parameter, given in zip(op._schema.arguments, node.call.arguments, strict=True):
        tensors = [operand(key, given.written) for key in itertools.islice(keys, given.tensors)]
        value = constant(given.constant) if given.is_constant else tensors if given.is_list else tensors[0]
        if not parameter.kwarg_only:
            args.append(value)
        elif value is not None or not parameter.has_default_value() or parameter.default_value is not None:
            kwargs[parameter.name] = value
    return args, kwargs


def _predict(node: Described, types: Sequence[Described]) -> list[Any] | None:
    """The metadata of a call's results, if a meta kernel of ATen's can tell."""
    op = _operator(node.call)
    if op.namespace != "aten" or any(given.written for given in node.call.arguments):
        return None

    def operand(key: int, written: bool) -> torch.Tensor | None:
        if key == _NONE:
            return None
        return torch.empty_strided(types[key].sizes, types[key].strides, dtype=types[key].dtype, device="meta")

    args, kwargs = _arguments(op, node, operand, lambda value: value)
    if any(parameter.name == "device" for parameter in op._schema.arguments):
        kwargs["device"] = "meta"
    try:
        results = pytree.tree_leaves(op(*args, **kwargs))
    except Exception:  # Meta kernels decline in many ways.
        return None
    tensors = [result for result in results if isinstance(result, torch.Tensor)]
    if len(tensors) != len(node.results):
        return None
    return [(list(tensor.shape), list(tensor.stride()), tensor.dtype) for tensor in tensors]
