"""examples/libtorch builds against the installed package, as a user's project would."""

import shutil
import subprocess
from pathlib import Path

import pytest

import fusee


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    source = tmp_path_factory.mktemp("example") / "my project"
    shutil.copytree(Path(__file__).parents[2] / "examples/libtorch", source)
    build = source / "build"
    # GCC, where the library is normally built by Clang, shows that a user is free to choose.
    run(
        "cmake", "-S", source, "-B", build, "-DCMAKE_CXX_COMPILER=g++", f"-DCMAKE_PREFIX_PATH={fusee.cmake_prefix_path}"
    )
    run("cmake", "--build", build)
    return build / "example"


def test_it_compiles_a_lambda_and_a_module(example):
    lines = run(example).splitlines()
    assert [line.split(":")[0] for line in lines] == ["lambda", "module"]
    assert all("1 trace, 1 compiled call" in line and line.endswith("same as eager") for line in lines)


def test_it_links_no_python(example):
    libraries = [line.split()[0] for line in run("ldd", example).splitlines()]
    assert "libfusee.so" in libraries
    assert not [name for name in libraries if "python" in name]


def test_the_library_keeps_its_llvm_to_itself():
    library = Path(fusee.cmake_prefix_path).parents[1] / "lib/libfusee.so"
    names = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    assert names
    assert not [name for name in names if "fusee" not in name]
