"""fusee.explain. The core gathers and words the report: see src/explain."""

import html
import inspect
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from fusee import _core
from fusee._explain_page import make_page


class Explanation:
    """What a compiled function had done when it was explained. Print it, save it, or show it in a notebook."""

    def __init__(self, reports: Sequence[_core.Report]) -> None:
        self._reports = reports

    def __repr__(self) -> str:
        return "\n".join(map(str, self._reports)).rstrip("\n")

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Writes one self-contained page, which draws each program and has the loops and assembly of its kernels."""
        Path(path).write_text(self._page(), encoding="utf-8")

    def _repr_html_(self) -> str:
        """In a frame of its own, so that the page's styles and the notebook's do not meet."""
        return (
            '<div><iframe title="fusee.explain" sandbox="allow-scripts" style="width: 100%; height: 44rem; border: 0" '
            f'srcdoc="{html.escape(self._page())}"></iframe></div>'
        )

    def _page(self) -> str:
        return make_page([report.describe() for report in self._reports])


def explain(fn: Callable[..., Any]) -> Explanation:
    """Says why `fn` was traced, what ran eagerly or in ATen, and how fast each of its kernels is.

    `fn` is from `fusee.compile`, or from `torch.compile(backend="fusee")`. It is not called: kernels are timed on
    scratch memory, at the sizes that they were compiled for.
    """
    return Explanation([_core.report_on(compiled) for compiled in _find_compiled(fn)])


def _find_compiled(fn: Any) -> list[_core.Function]:
    if inspect.ismethod(fn):
        fn = fn.__func__
    if issubclass(type(fn), _core.Function):
        return [fn]
    if original := _original_of_dynamo(fn):
        return _graphs_of(original)
    if isinstance(fn, nn.Module) and issubclass(type(getattr(fn.forward, "__func__", fn.forward)), _core.Function):
        return _find_compiled(fn.forward)
    raise TypeError(
        f'fusee.explain takes what fusee.compile or torch.compile(backend="fusee") returns, not {type(fn).__name__}.'
    )


def _original_of_dynamo(fn: Any) -> Callable[..., Any] | None:
    """None unless `fn` is from `torch.compile`, or is a module whose `compile` method was called."""
    if not isinstance(fn, nn.Module):
        return getattr(fn, "_torchdynamo_orig_callable", None)
    module = getattr(fn, "_orig_mod", fn)
    return module.forward if module is not fn or fn._compiled_call_impl else None


def _graphs_of(original: Callable[..., Any]) -> list[_core.Function]:
    # Importing the back end takes seconds, and it has no graphs unless Dynamo has imported it.
    backend = sys.modules.get("fusee.backend")
    code = getattr(inspect.unwrap(original), "__code__", None)
    graphs: list[_core.Function] = backend.graphs_of(code) if backend and code else []
    if not graphs:
        raise _core.Error(
            'fusee: torch.compile has given fusee no graph of this function. Compile it with backend="fusee", and call '
            "it before you explain it."
        )
    return graphs
