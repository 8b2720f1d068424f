"""What the installed package holds, needs and declares. `make check-install` repeats this in new environments."""

import importlib
import importlib.metadata
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import torch

import fusee
from scripts.torch_requirement import Provider

ROOT = Path(__file__).parents[2]
EXTENSION = Path(fusee._core.__file__)
PACKAGE = EXTENSION.parent
LIBRARY = PACKAGE / "lib/libfusee.so"
TORCH = torch.__version__.partition("+")[0]
SETTINGS = {"oldest": "2.14"}


def run(*command, succeeds=True):
    """All that the command printed, with one space for any white space, as CMake wraps its messages."""
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert (result.returncode == 0) == succeeds, result.stdout
    return " ".join(result.stdout.split())


@pytest.mark.parametrize("other", ["2.13.0", "3.0.0+cpu", f"{TORCH}1", f"{TORCH}.dev20261201"])
def test_another_torch_is_refused_before_the_extension_is_loaded(monkeypatch, other):
    monkeypatch.setattr(torch, "__version__", other)
    for name in [name for name in sys.modules if name.partition(".")[0] == "fusee"]:
        monkeypatch.delitem(sys.modules, name)
    message = f"built for torch {TORCH}, but torch {other} is installed. Run `pip install torch=={TORCH}`, or build"
    with pytest.raises(ImportError, match=re.escape(message)):
        importlib.import_module("fusee")
    assert "fusee._core" not in sys.modules


@pytest.mark.parametrize("suffix", ["", "+cpu"])
def test_a_local_suffix_makes_no_other_torch(monkeypatch, suffix):
    monkeypatch.setattr(torch, "__version__", TORCH + suffix)
    importlib.reload(fusee._torch_check)


def test_it_requires_the_torch_that_it_was_built_for():
    assert importlib.metadata.requires("fusee") == [f"torch=={TORCH}"]


@pytest.fixture
def pretend_torch(tmp_path, monkeypatch):
    """Stands for an environment that holds nothing, or then a torch of the given version."""
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path))
    monkeypatch.setattr(sys, "path", [str(tmp_path)])

    def install(version):
        if version:
            (tmp_path / "torch-0.dist-info").mkdir()
            (tmp_path / "torch-0.dist-info/METADATA").write_text(f"Name: torch\nVersion: {version}\n")

    return install


def dependencies(state):
    provider = Provider()
    provider.build_state(state)
    return provider.dynamic_metadata(SETTINGS, {})["dependencies"]


@pytest.mark.parametrize(("present", "pinned"), [("2.15.0+cpu", "2.15.0"), ("2.14.0a0+git5c48", "2.14.0a0")])
def test_a_build_is_for_the_torch_that_is_present(pretend_torch, present, pinned):
    pretend_torch(present)
    assert Provider().get_requires_for_dynamic_metadata(SETTINGS) == dependencies("wheel") == [f"torch=={pinned}"]
    assert dependencies("sdist") == ["torch>=2.14"]


@pytest.mark.parametrize("present", [None, "2.9.1"])
def test_a_build_asks_for_a_torch_that_is_new_enough(pretend_torch, present):
    pretend_torch(present)
    assert Provider().get_requires_for_dynamic_metadata(SETTINGS) == ["torch>=2.14"]
    with pytest.raises(SystemExit, match=re.escape("First run: pip install 'torch>=2.14'")):
        dependencies("wheel")


def test_a_build_without_a_compiler_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setenv("CXX", "no-such-compiler")
    output = run("cmake", "-S", ROOT, "-B", tmp_path, succeeds=False)
    assert "a C++20 compiler, such as GCC 12" in output
    assert "apt-get install gcc g++ For" in output


def test_a_build_without_llvm_says_what_to_install(tmp_path):
    options = ["-DCMAKE_DISABLE_FIND_PACKAGE_LLVM=ON", f"-DPython_EXECUTABLE={sys.executable}"]
    output = run("cmake", "-S", ROOT, "-B", tmp_path, *options, succeeds=False)
    assert "fusee cannot be built without: LLVM 19" in output
    assert "apt-get install llvm-19-dev For" in output


def failure_of_find_package(folder):
    (folder / "CMakeLists.txt").write_text("project(user NONE)\nfind_package(fusee REQUIRED)\n")
    options = [f"-DCMAKE_PREFIX_PATH={fusee.cmake_prefix_path}", f"-DFUSEE_TORCH_DIR={folder}"]
    return run("cmake", "-S", folder, "-B", folder / "build", *options, succeeds=False)


def test_find_package_says_where_it_looked_for_libtorch(tmp_path):
    assert f"There is no libtorch in {tmp_path}. Set FUSEE_TORCH_DIR" in failure_of_find_package(tmp_path)


def test_find_package_refuses_another_libtorch(tmp_path):
    header = tmp_path / "include/torch/headeronly/version.h"
    header.parent.mkdir(parents=True)
    header.write_text("#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR 13\n#define TORCH_VERSION_PATCH 0\n")
    (tmp_path / "lib").symlink_to(Path(torch.__file__).parent / "lib")
    assert f"built for torch {TORCH}, but {tmp_path} holds torch 2.13.0. Set" in failure_of_find_package(tmp_path)


@pytest.mark.parametrize("binary", [LIBRARY, EXTENSION], ids=["library", "extension"])
def test_it_needs_only_torch_and_the_runtimes(binary):
    section = run("readelf", "--dynamic", binary)
    needed = set(re.findall(r"Shared library: \[(?:lib|ld-)([\w+]+)", section))
    assert "c10" in needed
    assert needed <= {"fusee", "torch_python", "torch_cpu", "c10", "stdc++", "gcc_s", "m", "c", "linux"}
    (search_path,) = re.findall(r"Library r\w*path: \[(.*?)\]", section)
    assert all(folder.startswith("$ORIGIN/") for folder in search_path.split(":"))


@pytest.mark.parametrize("binary", [LIBRARY, EXTENSION], ids=["library", "extension"])
def test_it_keeps_its_llvm_to_itself(binary):
    names = run("nm", "--dynamic", "--format=just-symbols", binary).split()
    assert names
    assert not [name for name in names if re.match(r"_Z[A-Z]*4llvm|LLVM", name)]


def test_the_library_exports_only_its_own_names():
    names = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", LIBRARY).split()
    assert names
    assert not [name for name in names if "fusee" not in name]


def test_it_shares_a_process_with_triton():
    run(sys.executable, ROOT / "tests/install/neighbours.py", "triton", "fusee")


def test_it_holds_each_licence_that_the_notice_names():
    named = set(re.findall(r"[\w.-]+\.txt", (ROOT / "NOTICE").read_text()))
    assert {path.name for path in (PACKAGE / "licenses").iterdir()} == named
    for name in named:
        assert re.search("copyright|public domain", (PACKAGE / "licenses" / name).read_text(), re.IGNORECASE), name


def test_the_stubs_match_the_extension(tmp_path):
    (tmp_path / "fusee").symlink_to(Path(fusee.__file__).parent)  # mypy refuses site-packages as a path.
    settings = tmp_path / "mypy.ini"  # Reading torch's annotations would take a minute.
    settings.write_text(
        f"[mypy]\nmypy_path = {tmp_path}\n"
        "[mypy-fusee,torch.*]\nfollow_imports = skip\nfollow_imports_for_stubs = True\n"
    )
    allowed = tmp_path / "allowed.txt"  # pybind11 gives a class its own metaclass, and a constructor that raises.
    allowed.write_text("fusee._core.(Stats|Loaded|Report)(.__init__)?\n")
    options = ["--mypy-config-file", settings, "--allowlist", allowed, "--ignore-disjoint-bases"]
    run(sys.executable, "-m", "mypy.stubtest", *options, "fusee._core", "fusee._build")
