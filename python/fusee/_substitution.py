"""Replaces functions of another library, for one thread and for a while."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Substitution:
    """Its hooks are in place while any thread is within `active()`. For other threads they only pass the call on."""

    def __init__(self) -> None:
        self._places: list[tuple[Callable[[Any], None], Any, Any]] = []
        self._is_active = ContextVar("fusee_substitution", default=False)
        self._lock = threading.Lock()
        self._users = 0

    def replaces(self, owner: Any, key: Any) -> Callable[[Function], Function]:
        """Decorates the substitute of an attribute, or of a dict's item. If it returns None, the original runs."""

        def register(substitute: Function) -> Function:
            is_item = isinstance(owner, dict)
            original = (owner if is_item else vars(owner))[key]

            def hook(*args: Any, **kwargs: Any) -> Any:
                result = substitute(*args, **kwargs) if self._is_active.get() else None
                return original(*args, **kwargs) if result is None else result

            put = functools.partial(dict.__setitem__ if is_item else setattr, owner, key)
            self._places.append((put, original, staticmethod(hook) if isinstance(original, staticmethod) else hook))
            return substitute

        return register

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        self._count_user(1)
        token = self._is_active.set(True)
        try:
            yield
        finally:
            self._is_active.reset(token)
            self._count_user(-1)

    def _count_user(self, change: int) -> None:
        with self._lock:
            self._users += change
            for put, original, hook in self._places:
                put(hook if self._users else original)
