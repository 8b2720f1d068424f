"""Exports a program to ONNX. That takes many seconds, so the files are kept in the user's cache folder."""

import hashlib
import inspect
import os
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from bench.program import Function


class _Flat(nn.Module):
    """Maps tensors to tensors. The example's other arguments become constants."""

    def __init__(self, function: Function, example: tuple[Any, ...]) -> None:
        super().__init__()
        self.function = function
        self.leaves, self.structure = pytree.tree_flatten(example)

    def forward(self, *tensors: Tensor) -> list[Tensor]:
        given = iter(tensors)
        leaves = [next(given) if isinstance(leaf, Tensor) else leaf for leaf in self.leaves]
        return pytree.tree_leaves(self.function(*pytree.tree_unflatten(leaves, self.structure)))


def tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, Tensor)]


def export(function: Function, example: tuple[Any, ...]) -> Path:
    """The model's inputs are the example's tensors, in order and with constant sizes."""
    module = _Flat(function, example).eval()
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fusee-bench"
    path = folder / f"{_fingerprint(module)}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            unfinished = Path(scratch) / path.name
            torch.onnx.export(module, tuple(tensors_in(example)), unfinished, external_data=False, verbose=False)
            unfinished.rename(path)
    return path


def _fingerprint(module: _Flat) -> str:
    """A change that this misses shows as a failure, since each result is checked against eager's."""
    function = module.function
    source = repr(function) if isinstance(function, nn.Module) else inspect.getsource(function)
    inputs = [(leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf for leaf in module.leaves]
    versions = [metadata.version(package) for package in ("torch", "transformers", "onnxscript")]
    digest = hashlib.sha256(repr((source, inputs, versions)).encode())
    for weight in module.parameters():
        digest.update(weight.detach().contiguous().numpy().data)
    return digest.hexdigest()[:32]
