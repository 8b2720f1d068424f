"""The back end behind `torch.compile(fn, backend="fusee")`.

It skips AOTAutograd: Dynamo's graph is traced at its first real call, by the same tracer as any other function.
"""

import itertools
import sys
import traceback
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any

import torch
from torch._guards import TracingContext
from torch._ops import HigherOrderOperator
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils import _pytree as pytree
from torch.utils.checkpoint import checkpoint

from fusee import _core
from fusee._arguments import check_options


class _CompiledGraph(_core.Function):
    """Unlike its base, it can be referred to weakly."""

    #: The functions that it was made from, and those that were running then.
    origins: frozenset[tuple[str, int]]


_serial_numbers = itertools.count()
_compiled: weakref.WeakValueDictionary[int, _CompiledGraph] = weakref.WeakValueDictionary()


def backend(
    gm: GraphModule,
    example_inputs: Sequence[object],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """`options` are those of `fusee.compile`. Any `mode` is accepted, and none changes anything."""
    options = options or {}
    check_options(options)
    _replace_higher_order_ops(gm)
    frames = TracingContext.get_traced_code()
    name = f"{frames[0].co_name}()" if frames else "forward()"
    arguments = gm.graph.find_nodes(op="placeholder")
    varies = [_what_varies(node.meta.get("example_value")) for node in arguments]
    state = [position for position, node in enumerate(arguments) if _is_state(node)]
    compiled = _compiled[next(_serial_numbers)] = _CompiledGraph(
        gm.forward, name, varies=varies, state=state, **options
    )
    callers = [frame.f_code for frame, _ in traceback.walk_stack(sys._getframe())]
    compiled.origins = frozenset(map(_origin, [*(frames or []), *callers]))
    return compiled


def stats() -> list[_core.Stats]:
    """The stats of each graph that Dynamo has handed over and still holds, oldest first."""
    return [compiled.stats for compiled in _compiled.values()]


def graphs_of(code: CodeType) -> list[_core.Function]:
    """Those of the graphs that were made from `code`, or while it ran: a graph break resumes in a frame of its own."""
    return [compiled for compiled in _compiled.values() if _origin(code) in compiled.origins]


def _origin(code: CodeType) -> tuple[str, int]:
    """It survives Dynamo's rewriting of the code."""
    return code.co_filename, code.co_firstlineno


def _what_varies(example: object) -> list[bool]:
    """A float needs no flag: it arrives in a tensor, and the graph reads that with `.item()`."""
    numbers = example.shape if isinstance(example, torch.Tensor) and not example.is_nested else [example]
    return [isinstance(number, torch.SymInt | torch.SymFloat) and bool(free_symbols(number)) for number in numbers]


def _is_state(argument: Node) -> bool:
    """Dynamo marks the parameters and the buffers of modules as static."""
    return bool(argument.meta.get("tensor_dict", {}).get("_dynamo_static_input_type"))


def _checkpoint(body: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Stands for a checkpoint node, which outside AOTAutograd does not keep the random state for its second run."""
    if not torch.is_grad_enabled():
        return body(*args)
    return checkpoint(body, *args, use_reentrant=False, preserve_rng_state=options.get("preserve_rng_state", True))


def _apply_once_differentiable(*args: Any, **kwargs: Any) -> Any:
    """Stands for a custom Function's node, whose saved tensors have no history: a second derivative would be wrong."""
    results = torch.ops.higher_order.autograd_function_apply(*args, **kwargs)
    tensors = [result for result in pytree.tree_leaves(results) if isinstance(result, torch.Tensor)]
    for node in {tensor.grad_fn for tensor in tensors if tensor.grad_fn}:
        node.register_prehook(_refuse_double_backward)
    return results


def _refuse_double_backward(gradients: object) -> None:
    if torch.is_grad_enabled():
        raise _core.Error(
            "fusee: create_graph=True does not work through a custom autograd.Function under torch.compile. Use "
            "fusee.compile, or call that Function outside the compiled code."
        )


_REPLACEMENTS = {"tag_activation_checkpoint": _checkpoint, "autograd_function_apply": _apply_once_differentiable}


def _replace_higher_order_ops(gm: GraphModule) -> None:
    for module in gm.modules():
        if not isinstance(module, GraphModule):
            continue
        for node in module.graph.nodes:
            if isinstance(node.target, HigherOrderOperator) and node.target.name() in _REPLACEMENTS:
                node.target = _REPLACEMENTS[node.target.name()]
        module.recompile()
