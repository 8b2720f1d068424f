"""The disk cache of kernels. A miss writes its entry, so a hit is told by every file's being the one that it was."""

import os
import subprocess
import sys

import pytest
import torch

import fusee
from helpers import assert_compiles


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEE_CACHE_DIR", str(tmp_path / "my cache"))
    return tmp_path / "my cache"


def entries(folder):
    return {path: path.stat().st_ino for path in folder.rglob("*.kernel")}


def rows(x):
    return x.softmax(-1)


def both(x, y):
    return rows(x), y @ y


def compile_both():
    assert_compiles(both, torch.randn(300, 70), torch.randn(24, 24), kernels=2)


def test_a_kernel_is_found_in_any_company_and_on_any_number_of_threads(root, request):
    compile_both()
    kept = entries(root)
    assert len(kept) == 2
    threads = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    torch.set_num_threads(threads + 1)
    assert_compiles(rows, torch.randn(300, 70), kernels=1)
    assert entries(root) == kept


def test_whatever_changes_the_code_is_a_miss(root, monkeypatch):
    x = torch.randn(33)
    cases = [(lambda x: x * 0.0, x), (lambda x: x * -0.0, x), (lambda x: x + 2.0, x), (torch.sin, x), (torch.cos, x)]
    cases += [(torch.cos, x.double()), (torch.cos, torch.randn(34)), (torch.cos, torch.randn(66)[::2])]
    for function, argument in cases:
        assert_compiles(function, argument, kernels=1)
    assert len(entries(root)) == len(cases)
    for cpu in ("x86-64", "x86-64-v2"):  # They have the same nests.
        monkeypatch.setenv("FUSEE_TARGET", cpu)
        assert_compiles(torch.neg, x, kernels=1)
    assert len(entries(root)) == len(cases) + 2


def test_another_process_finds_the_kernels_and_says_so(root):
    compile_both()
    program = """
import torch, fusee
f, x, y = fusee.compile(lambda x, y: (x.softmax(-1), y @ y), strict=True), torch.zeros(300, 70), torch.ones(24, 24)
f(x, y)
print([round(result.sum().item()) for result in f(x, y)], f.stats.compiled_calls)
"""
    environment = os.environ | {"FUSEE_DEBUG": "cache", "OMP_NUM_THREADS": str(torch.get_num_threads())}
    result = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert result.stdout == f"[300, {24**3}] 1\n"
    assert "fusee: the cache has 2 of 2 kernels\n" in result.stderr


@pytest.mark.parametrize(
    "damage",
    [lambda own, other: b"", lambda own, other: own[:-1], lambda own, other: own[::-1], lambda own, other: other],
    ids=["empty", "truncated", "garbled", "swapped"],
)
def test_a_damaged_entry_is_replaced(root, damage):
    compile_both()
    (path, own), (_, other) = ((path, path.read_bytes()) for path in entries(root))
    path.write_bytes(damage(own, other))
    compile_both()
    assert path.read_bytes() == own


@pytest.mark.parametrize("put_in_its_place", [os.mkdir, os.mkfifo])
def test_an_entry_that_is_no_file_costs_only_time(root, put_in_its_place):
    compile_both()
    for path in entries(root):
        path.unlink()
        put_in_its_place(path)
    compile_both()


def test_a_folder_that_cannot_be_made_costs_only_time(root, monkeypatch):
    root.write_text("a file")
    for place in (root, root / "below"):
        monkeypatch.setenv("FUSEE_CACHE_DIR", str(place))
        compile_both()
    assert root.read_text() == "a file"


@pytest.mark.parametrize(("mode", "kept"), [(0o755, 2), (0o777, 0)])
def test_the_users_own_folder_is_left_as_it_is(root, mode, kept):
    root.mkdir()
    root.chmod(mode)
    compile_both()
    assert (root.stat().st_mode & 0o777, len(entries(root))) == (mode, kept)


@pytest.mark.parametrize(("xdg", "expected"), [("{}/xdg", "xdg/fusee"), ("", ".cache/fusee")])
def test_the_default_folder(tmp_path, monkeypatch, xdg, expected):
    monkeypatch.delenv("FUSEE_CACHE_DIR")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", xdg.format(tmp_path))
    compile_both()
    assert len(entries(tmp_path / expected)) == 2


def test_a_size_of_zero_switches_the_cache_off(root, monkeypatch):
    monkeypatch.setenv("FUSEE_CACHE_MB", "0")
    compile_both()
    assert not root.exists()


@pytest.mark.parametrize("size", ["1G", "-1"])
def test_a_size_that_is_no_number_is_named(monkeypatch, size):
    monkeypatch.setenv("FUSEE_CACHE_MB", size)
    with pytest.raises(fusee.Error, match=f"FUSEE_CACHE_MB={size} is not a whole number of megabytes"):
        compile_both()
