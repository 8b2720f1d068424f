"""fusee.save and fusee.load."""

import inspect
import os
from collections.abc import Callable
from typing import Any

from fusee import _core

_Kind = inspect.Parameter


def save(fn: Callable[..., Any], path: str | os.PathLike[str]) -> None:
    """Writes a compiled function, method or module to one file, with its weights. It can also write a loaded one.

    The file has the traces that fit the function's state as it is now, so call the function first, with each kind of
    argument that it will get. The file appears whole or not at all.
    """
    path = os.fspath(path)
    if isinstance(fn, _core.Loaded):
        return _core.save_loaded(fn, path)
    compiled, bound = (fn.__func__, [fn.__self__]) if inspect.ismethod(fn) else (fn, [])
    if not issubclass(type(compiled), _core.Function):
        raise TypeError(f"fusee.save takes what fusee.compile or fusee.load returns, not {type(fn).__name__}.")
    return _core.save_compiled(compiled, bound, *_parameters(fn), path)


def load(path: str | os.PathLike[str]) -> _core.Loaded:
    """Reads a file from `fusee.save` or `fusee::save`. The function needs none of its source.

    It compiles for this machine on its first call of each kind. A call that fits no saved trace raises `fusee.Error`.
    """
    return _core.load(os.fspath(path))


def _parameters(fn: Callable[..., Any]) -> tuple[list[str], int]:
    """Their names, and how many of those can be passed by position."""
    try:
        parameters = inspect.signature(fn).parameters.values()
    except ValueError:  # Most of torch's own functions have no signature.
        return [], 0
    named = [each for each in parameters if each.kind not in (_Kind.VAR_POSITIONAL, _Kind.VAR_KEYWORD)]
    return [each.name for each in named], sum(each.kind != _Kind.KEYWORD_ONLY for each in named)
