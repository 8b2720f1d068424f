"""The back end behind `torch.compile(fn, backend="fusee")`.

It skips AOTAutograd: Dynamo's graph is traced at its first real call, by the same tracer as any other function.
"""

import itertools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from fusee import _core
from fusee._arguments import check_options


class _CompiledGraph(_core.Function):
    """Unlike its base, it can be referred to weakly."""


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
    _inline_checkpoints(gm)
    name = gm.meta.get("co_meta", {}).get("co_name", "forward")
    compiled = _compiled[next(_serial_numbers)] = _CompiledGraph(gm.forward, name, is_dynamo_graph=True, **options)
    return compiled


def stats() -> list[_core.Stats]:
    """The stats of each graph that Dynamo has handed over and still holds, oldest first."""
    return [compiled.stats for compiled in _compiled.values()]


def _run_body(body: Callable[..., Any], *args: Any, **checkpoint_options: Any) -> Any:
    return body(*args)


def _inline_checkpoints(gm: GraphModule) -> None:
    """Outside AOTAutograd a checkpoint node does not keep the random state, so its body is run as plain code."""
    for module in gm.modules():
        if not isinstance(module, GraphModule):
            continue
        nodes = module.graph.find_nodes(op="call_function", target=torch.ops.higher_order.tag_activation_checkpoint)
        for node in nodes:
            node.target = _run_body
        if nodes:
            module.recompile()
