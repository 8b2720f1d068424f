"""Checks what users give to the entry points."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

_OPTIONS = ("dynamic", "freeze", "strict", "verify")


def check_callable(fn: object, entry: str) -> None:
    if not callable(fn):
        raise TypeError(f"fusee.{entry} takes a function or a module, not {type(fn).__name__}.")


def check_options(options: Mapping[str, object]) -> None:
    for name, value in options.items():
        if name not in _OPTIONS:
            raise TypeError(f"fusee has no option {name!r}. Its options are {', '.join(_OPTIONS)}.")
        if not isinstance(value, bool) and not (name == "dynamic" and value is None):
            allowed = "True, False or None" if name == "dynamic" else "True or False"
            raise TypeError(f"fusee's option {name} must be {allowed}, not {value!r}.")


def name_of(fn: Callable[..., Any]) -> str:
    """How messages speak of `fn`."""
    if isinstance(fn, functools.partial):
        return name_of(fn.func)
    return f"{getattr(fn, '__name__', type(fn).__name__)}()"
