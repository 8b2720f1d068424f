"""Installs a wheel, and the last commit by its git URL, each into a new environment, and uses them there.

It downloads torch three times, builds fusee once with the system's default compiler, and needs 12 GB in TMPDIR.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ROOT / "tests/install"
TESTS = [ROOT / "tests/python" / name for name in ("test_package.py", "test_cpp_example.py")]

#: Not the newest, which pip would pick by itself, and not the one that the other checks use.
OLDER_TORCH = "2.15.0"
#: They would pick the compiler, or bring in another environment.
DROPPED_VARIABLES = {"CC", "CXX", "LDFLAGS", "LD_LIBRARY_PATH", "PYTHONPATH", "VIRTUAL_ENV"}


class Environment:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.bin = folder / "new environment/bin"
        venv.create(self.bin.parent, with_pip=True, symlinks=True)

    def python(self, *arguments: str | Path, **variables: str) -> str:
        """Runs the environment's Python away from the checkout. Returns what it printed, or stops if it fails."""
        print("python", *arguments, flush=True)
        inherited = {name: value for name, value in os.environ.items() if name not in DROPPED_VARIABLES}
        result = subprocess.run(
            [self.bin / "python", *arguments],
            cwd=self.folder,
            env=inherited | {"FUSEE_CACHE_MB": "0"} | variables,
            stdout=subprocess.PIPE,
            text=True,
        )
        require(result.returncode == 0, f"{result.stdout}That command failed.")
        return result.stdout

    def install(self, *arguments: str | Path, **variables: str) -> None:
        self.python("-m", "pip", "install", "--no-compile", *arguments, **variables)

    def use(self, **variables: str) -> str:
        """Runs a first program with no compiler and no LLVM on the PATH."""
        return self.python(PROGRAMS / "first_use.py", PATH=str(self.bin), **variables)

    def test(self) -> None:
        self.install("mypy", "numba", "pytest")
        for order in ("fusee numba triton", "triton numba fusee"):
            self.python(PROGRAMS / "neighbours.py", *order.split())
        self.python("-m", "pytest", "-p", "no:cacheprovider", *TESTS)


def require(condition: bool, complaint: str) -> None:
    if not condition:
        sys.exit(complaint)


def check_contents(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        for ending in ("fusee/py.typed", "fusee/_core.pyi", "dist-info/licenses/NOTICE"):
            require(any(name.endswith(ending) for name in names), f"The wheel lacks {ending}.")
        for name in names:
            content = archive.read(name)
            for path in (ROOT, Path(sys.prefix), Path(sys.base_prefix) / "include"):
                require(bytes(path) not in content, f"{name} holds the path {path}.")


def check_wheel(wheel: Path, environment: Environment) -> None:
    check_contents(wheel)
    environment.install(wheel, PATH=str(environment.bin))
    print(environment.use())

    apart = environment.folder / "apart from torch"
    environment.install("--no-deps", "--target", apart, wheel)
    require(str(apart) in environment.use(PYTHONPATH=str(apart)), f"The fusee in {apart} was not used.")

    environment.test()
    environment.python("-m", "mypy", "--strict", PROGRAMS / "typed_use.py")


def check_git_url(wheel: Path, environment: Environment) -> None:
    environment.install(f"torch=={OLDER_TORCH}")
    environment.install(f"git+{ROOT.as_uri()}")
    report = environment.use()
    print(report)
    require(f"torch {OLDER_TORCH}" in report, "The environment did not keep its torch.")
    environment.test()

    environment.install("--no-deps", "--force-reinstall", wheel)
    error = environment.python("-c", "try: import fusee\nexcept ImportError as error: print(error)")
    require(f"but torch {OLDER_TORCH}" in error, "The wheel did not refuse another torch.")


def main() -> None:
    checks = {"wheel": check_wheel, "git": check_git_url}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("--only", choices=checks)
    options = parser.parse_args()
    for name in [options.only] if options.only else checks:
        with tempfile.TemporaryDirectory(prefix="fusee-") as folder:
            checks[name](options.wheel.resolve(), Environment(Path(folder)))
        print(f"The {name} install works.")


if __name__ == "__main__":
    main()
