"""fusee.compile, and the objects that it returns. A call of one enters C++ directly: no code here runs on that path."""

import copy
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, overload

from torch import nn

from fusee import _core
from fusee._arguments import check_callable, check_options, name_of

P = ParamSpec("P")
R = TypeVar("R")


_COPIED_BY_CONSTRUCTION = frozenset({*functools.WRAPPER_ASSIGNMENTS, "__wrapped__", "_fusee_options"})


class _Compiled(_core.Function):
    __wrapped__: Any
    _fusee_options: dict[str, Any]

    def __new__(cls, source: Callable[..., Any], options: dict[str, Any]) -> Self:
        self = super().__new__(cls, source, name_of(source), **options)
        vars(self).update(__wrapped__=source, _fusee_options=options)
        return self

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A copy starts with no compiled code."""
        return type(self), (self.__wrapped__, self._fusee_options)

    def __repr__(self) -> str:
        return f"fusee.compile({self.__wrapped__!r})"


class CompiledFunction(_Compiled, Generic[P, R]):
    """A function that runs as compiled code. It has the name, docstring and signature of the original."""

    __qualname__: str

    def __init__(self, source: Callable[P, R], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, source, updated=())

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorated function has taken its source's name, so only it can be pickled by that name.
        path = getattr(self, "__qualname__", "").split(".")
        named = functools.reduce(lambda owner, name: getattr(owner, name, None), path, sys.modules.get(self.__module__))
        if named is self:  # type: ignore[comparison-overlap]
            return self.__qualname__
        added = {name: value for name, value in vars(self).items() if name not in _COPIED_BY_CONSTRUCTION}
        return *super().__reduce__(), added

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


class CompiledModule(_Compiled):
    """A module whose calls run as compiled code. In all else it is the module, which it shares and does not copy."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance` see the module, so that this can be the child of another."""
        return type(self.__wrapped__)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.__wrapped__.forward)

    def __copy__(self) -> Self:
        return type(self)(copy.copy(self.__wrapped__), self._fusee_options)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Without it, a module's own `__deepcopy__` would be found, and give a copy that is not compiled."""
        module = copy.deepcopy(self.__wrapped__, memo)
        # The module may lead back here, as it does through a parent that it knows.
        twin: Self = memo[id(self)] if id(self) in memo else type(self)(module, self._fusee_options)
        return twin

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__wrapped__, name)
        if name not in _CHAINING_METHODS:
            return value

        @functools.wraps(value)
        def chain(*args: Any, **kwargs: Any) -> Any:
            result = value(*args, **kwargs)
            return self if result is self.__wrapped__ else result

        return chain

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    def __dir__(self) -> list[str]:
        return [*dir(self.__wrapped__), "stats"]

    def __bool__(self) -> bool:
        return bool(self.__wrapped__)

    def __len__(self) -> int:
        return len(self.__wrapped__)

    def __iter__(self) -> Iterator[Any]:
        yield from self.__wrapped__

    def __getitem__(self, key: Any) -> Any:
        return self.__wrapped__[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.__wrapped__[key] = value

    def __delitem__(self, key: Any) -> None:
        del self.__wrapped__[key]


# They return the module. `model = fusee.compile(model).eval()` must not lose the compiled one.
_CHAINING_METHODS = frozenset(
    {"apply", "bfloat16", "cpu", "cuda", "double", "eval", "float", "half", "requires_grad_", "to", "to_empty", "train"}
    | {"share_memory", "type"}
)


@overload
def compile(  # type: ignore[overload-overlap]
    fn: nn.Module, dynamic: bool | None = None, freeze: bool = False, strict: bool = False, verify: bool = False
) -> CompiledModule: ...
@overload
def compile(
    fn: Callable[P, R], dynamic: bool | None = None, freeze: bool = False, strict: bool = False, verify: bool = False
) -> CompiledFunction[P, R]: ...
@overload
def compile(
    *, dynamic: bool | None = None, freeze: bool = False, strict: bool = False, verify: bool = False
) -> Callable[[Callable[P, R]], CompiledFunction[P, R]]: ...
def compile(
    fn: Any = ..., dynamic: bool | None = None, freeze: bool = False, strict: bool = False, verify: bool = False
) -> Any:
    """Compiles a function, a method or a module. With only options, returns a decorator.

    The first call runs `fn` and records it. Later calls run fused machine code for as long as the recording holds.

    Args:
        dynamic: Whether sizes are symbolic: at once, never, or (None) once they are seen to change.
        freeze: A promise that closed-over tensors keep their values.
        strict: Raise `fusee.Error` where fusee would warn and run eagerly.
        verify: Check each new program against ATen.
    """
    options = {"dynamic": dynamic, "freeze": freeze, "strict": strict, "verify": verify}
    check_options(options)
    if fn is ...:
        return functools.partial(compile, **options)
    if isinstance(fn, staticmethod | classmethod):
        return type(fn)(compile(fn.__func__, dynamic, freeze, strict, verify))
    check_callable(fn, "compile")
    if isinstance(fn, _Compiled):
        fn = fn.__wrapped__
    return CompiledModule(fn, options) if isinstance(fn, nn.Module) else CompiledFunction(fn, options)
