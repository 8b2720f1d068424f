"""examples/libtorch builds against the installed package, as a user's project would."""

import shutil
import subprocess
from pathlib import Path

import pytest

import fusee
from examples.libtorch import save_classifier


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    source = tmp_path_factory.mktemp("example") / "my project"
    shutil.copytree(Path(__file__).parents[2] / "examples/libtorch", source)
    build = source / "build"
    # GCC, where the library is normally built by Clang, shows that a user is free to choose.
    run(
        "cmake", "-S", source, "-B", build, "-DCMAKE_CXX_COMPILER=g++", f"-DCMAKE_PREFIX_PATH={fusee.cmake_prefix_path}"
    )
    run("cmake", "--build", build)
    return build


@pytest.fixture(scope="module")
def reports(build):
    return dict(line.split(": ") for line in run(build / "example").splitlines())


@pytest.mark.parametrize("name", ["lambda", "module", "symbol", "state", "int8"])
def test_it_compiles_what_eager_gives(reports, name):
    assert reports[name].startswith("1 trace, 1 compiled call")
    assert reports[name].endswith("same as eager")


def test_it_trains_a_network(reports):
    assert reports["train"].startswith("2 traces, 298 compiled calls")


def test_it_runs_what_python_has_saved(build, tmp_path, capsys):
    def numbers(output):
        return [float(word) for line in output.splitlines() for word in line.split(":")[1].split()]

    path = tmp_path / "my classifier.fusee"
    save_classifier.main([str(path)])
    want = numbers(capsys.readouterr().out)
    assert len(want) == 6
    assert numbers(run(build / "serve", path)) == pytest.approx(want, abs=1e-5)


@pytest.mark.parametrize("program", ["example", "serve"])
def test_it_links_no_python(build, program):
    libraries = [line.split()[0] for line in run("ldd", build / program).splitlines()]
    assert "libfusee.so" in libraries
    assert not [name for name in libraries if "python" in name]
