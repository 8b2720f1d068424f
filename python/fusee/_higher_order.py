"""Lets torch.cond, while_loop and their kin run under a trace.

PyTorch dispatches them in Python, where the tracer's keys have no kernel, or one that is meant for fake tensors.
Falling through those keys, they run their bodies as in eager, and the operators in those are recorded.
"""

from collections.abc import Sequence

import torch
from torch import _C, _ops

_FAKE, _UPPER = map(_C._dispatch_key_parse, ("Fake", "DeferredInit"))  # See src/trace/keys.h.


def let_fall_through() -> None:
    extract = _ops.key_extractor

    def without_tracer(tensors: Sequence[torch.Tensor], mask: _C.DispatchKeySet) -> _C.DispatchKeySet:
        keys: _C.DispatchKeySet = extract(tensors, mask).remove(_UPPER)
        return keys.remove(_FAKE) if keys.has(_FAKE) and not _is_faking(tensors) else keys

    _ops.key_extractor = without_tracer


def _is_faking(tensors: Sequence[torch.Tensor]) -> bool:
    mode = _C._get_dispatch_mode(_C._TorchDispatchModeKey.FAKE)
    return mode is not None or any(_C._dispatch_keys(tensor).has(_FAKE) for tensor in tensors)
