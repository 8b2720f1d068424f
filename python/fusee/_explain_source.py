"""Reads names and lines out of the user's code, for the messages that say why a call does not fit a trace."""

import dis
import inspect
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from torch import nn

_MAX_LINES = 3
_STATE_READS = frozenset({"LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "LOAD_DEREF"})
_ARGUMENT_READS = frozenset(name for name in dis.opmap if name.startswith(("LOAD_FAST", "LOAD_DEREF")))


def name_positional(source: Callable[..., Any], count: int) -> list[str]:
    """What `source` calls its first `count` arguments."""
    try:
        parameters = list(inspect.signature(_body(source)).parameters.values())
    except (TypeError, ValueError):  # Most of torch's own functions have no signature.
        parameters = []
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD][:count]
    rest = next((each.name for each in parameters if each.kind == each.VAR_POSITIONAL), "args")
    return names + [f"{rest}[{index}]" for index in range(count - len(names))]


def locate_argument(source: Callable[..., Any], name: str) -> str:
    """The first few lines of `source` that read its argument, as "model.py:12, model.py:20"."""
    code = getattr(inspect.unwrap(_body(source)), "__code__", None)
    return _join(_reads(code, name, _ARGUMENT_READS)) if isinstance(code, CodeType) else ""


def locate_state(codes: Iterable[CodeType], name: str) -> str:
    """Likewise, for a global, an attribute or a closed-over variable."""
    return _join(line for code in codes for line in _reads(code, name, _STATE_READS))


def _body(source: Callable[..., Any]) -> Callable[..., Any]:
    return source.forward if isinstance(source, nn.Module) else source


def _reads(code: CodeType, name: str, opcodes: frozenset[str]) -> Iterator[str]:
    if name in code.co_names + code.co_varnames + code.co_freevars:
        for step in dis.get_instructions(code):
            # One instruction may load two variables.
            names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            if step.opname in opcodes and name in names and step.positions:
                yield f"{Path(code.co_filename).name}:{step.positions.lineno}"
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _reads(constant, name, opcodes)


def _join(lines: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(lines))
    return ", ".join(distinct[:_MAX_LINES] + ["..."] * (len(distinct) > _MAX_LINES))
