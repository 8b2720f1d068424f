"""Lets torch.cond, while_loop and their kin run under a trace.

PyTorch dispatches them in Python, where the tracer's keys have no fallback. Falling through them, they run their bodies
as in eager, and the operators in those are recorded.
"""

import torch
from torch import _ops


def let_fall_through() -> None:
    for key in map(torch._C._dispatch_key_parse, ("Fake", "DeferredInit")):  # See src/trace/hook.cpp.
        _ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(key)  # For those that are imported later.
        for op in _ops._higher_order_ops.values():
            if key not in op.py_kernels:
                op.fallthrough(key)
