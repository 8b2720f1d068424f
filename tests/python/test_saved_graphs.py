"""What a file keeps of a graph, which graphs it refuses, and how it reaches the disk."""

import os
import re
import resource
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
import torch

import envelope
import fusee
from helpers import assert_same


def traced(fn: Callable[..., Any], *args: Any, dynamic: bool | None = None) -> Any:
    compiled = fusee.compile(fn, dynamic=dynamic, strict=True)
    compiled(*args)
    return compiled


def reloaded(compiled: Any, folder: Path) -> Any:
    fusee.save(compiled, folder / "f")
    return fusee.load(folder / "f")


@pytest.fixture(scope="module")
def negation() -> Any:
    return traced(lambda x: -x, torch.ones(2))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.complex64, torch.float8_e5m2], ids=str)
def test_literals_and_floats_keep_their_bits(tmp_path: Path, dtype: torch.dtype) -> None:
    words = torch.tensor([0x7FF8_1234_5678_9ABC, -1, -(2**63), 1, 0x7FF0 << 48, 0x3FB9_9999_9999_999A])
    floats = words.view(torch.float64).tolist()

    def fn(x: torch.Tensor) -> list[torch.Tensor]:
        return [torch.tensor([floats * 500] * 2, dtype=dtype), *(torch.full_like(x, each) for each in floats)]

    x = torch.ones(1, dtype=torch.float64)
    for got, want in zip(reloaded(traced(fn, x), tmp_path)(x), fn(x), strict=True):
        assert_same(got.view(torch.uint8), want.view(torch.uint8))


def test_any_file_name_can_be_a_source(tmp_path: Path) -> None:
    fn = eval(compile("lambda x: -x", 'é "a"\n\\x # .py', "eval"))
    assert_same(reloaded(traced(fn, torch.ones(2)), tmp_path)(torch.ones(2)), -torch.ones(2))
    assert r'"é \"a\"\x0a\\x # .py:1"'.encode() in (tmp_path / "f").read_bytes()


def test_sizes_and_data_stay_symbolic(tmp_path: Path) -> None:
    def fn(x: torch.Tensor, y: torch.Tensor, rate: float) -> torch.Tensor:
        z = x.view(-1, 2).sum(1) + y
        return z[z > 0][1:] * (z.max().item() * rate**0.5)

    compiled = traced(fn, torch.ones(6), torch.ones(3), 0.5, dynamic=True)
    loaded = reloaded(compiled, tmp_path)
    args = torch.randn(20), torch.randn(10), 0.3
    assert_same(loaded(*args), fn(*args))
    fusee.save(loaded, tmp_path / "again")
    assert envelope.unpack((tmp_path / "again").read_bytes())[1] == envelope.unpack((tmp_path / "f").read_bytes())[1]


def test_an_operator_that_maps_a_file_is_not_saved(tmp_path: Path) -> None:
    (tmp_path / "data").write_bytes(bytes(8))
    compiled = traced(lambda x: x + torch.from_file(str(tmp_path / "data"), size=2), torch.ones(2))
    with pytest.raises(fusee.Error, match=r"aten::from_file at test_saved_graphs.py:\d+ may touch files"):
        fusee.save(compiled, tmp_path / "f")


def test_a_generator_is_not_saved(tmp_path: Path) -> None:
    generator = torch.Generator()
    compiled = traced(lambda x: x + torch.rand(2, generator=generator), torch.ones(2))
    with pytest.raises(fusee.Error, match="none of its traces so far was kept"):
        fusee.save(compiled, tmp_path / "f")
    compiled(torch.ones(2))
    with pytest.raises(fusee.Error, match="is given a generator, which a file cannot hold"):
        fusee.save(compiled, tmp_path / "f")


def test_a_custom_operator_loads_while_it_is_registered(tmp_path: Path) -> None:
    with torch.library._scoped_library("saved_graphs", "DEF") as library:
        library.define("scale(Tensor x, float by) -> Tensor")
        library.impl("scale", torch.mul, "CPU")
        loaded = reloaded(traced(lambda x: torch.ops.saved_graphs.scale(x, 3.0), torch.ones(2)), tmp_path)
        assert loaded(torch.arange(2.0)).tolist() == [0, 3]
    with pytest.raises(fusee.Error, match="the operator saved_graphs::scale is not registered"):
        fusee.load(tmp_path / "f")


def test_permissions_are_the_umasks_or_the_old_files(negation: Any, tmp_path: Path) -> None:
    path = tmp_path / "f"
    old_umask = os.umask(0o027)
    try:
        fusee.save(negation, path)
        assert stat.S_IMODE(path.stat().st_mode) == 0o640
        path.chmod(0o604)
        fusee.save(negation, path)
        assert stat.S_IMODE(path.stat().st_mode) == 0o604
    finally:
        os.umask(old_umask)


def test_a_link_stays_and_its_target_is_replaced(negation: Any, tmp_path: Path) -> None:
    (tmp_path / "link").symlink_to("target")
    for _ in ("dangling", "existing"):
        fusee.save(negation, tmp_path / "link")
        assert (tmp_path / "link").is_symlink()
        assert (tmp_path / "target").read_bytes().startswith(envelope.MAGIC)
        (tmp_path / "target").write_bytes(b"old")


def test_a_failed_write_leaves_the_folder_as_it_was(negation: Any, tmp_path: Path) -> None:
    path = tmp_path / "f"
    path.write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(fusee.Error, match=re.escape(f"to {path}: File too large")):
            fusee.save(negation, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(each, each.read_bytes()) for each in tmp_path.iterdir()] == [(path, b"old")]


def test_only_a_file_is_replaced(negation: Any, tmp_path: Path) -> None:
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    causes = {"": "Is a directory", "pipe": "not supported", "loop": "Too many levels", "a/b": "No such file"}
    for name, cause in causes.items():
        with pytest.raises(fusee.Error, match=cause):
            fusee.save(negation, tmp_path / name)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["loop", "pipe"]
