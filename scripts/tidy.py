"""Runs clang-tidy over the C++ files named in the arguments.

Nearly all of clang-tidy's time goes into torch's headers, so each top-level folder is read as one translation unit.
Names in anonymous namespaces must therefore be unique within the namespace around them. No build is needed.
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def unit_of(file: Path) -> str:
    folder = file.resolve().relative_to(ROOT).parts[0]
    return "src" if folder == "include" else folder


def joined(files: list[Path]) -> str:
    """Every program defines the same entry point, so each file gives it another name."""
    return "".join(
        f"#define main main_{index}\n#define LLVMFuzzerTestOneInput fuzzer_{index}\n"
        f'#include "{file.resolve()}"  // NOLINT(bugprone-suspicious-include)\n'
        "#undef main\n#undef LLVMFuzzerTestOneInput\n"
        for index, file in enumerate(files)
    )


def compiler_flags() -> list[str]:
    torch = Path(sysconfig.get_path("platlib")) / "torch/include"
    llvm = subprocess.check_output(["llvm-config-19", "--includedir"], text=True).strip()
    third_party = [torch, torch / "torch/csrc/api/include", llvm, sysconfig.get_path("include")]
    return [
        "-std=c++20",
        "-Wall",
        "-Wextra",
        "-Wno-missing-field-initializers",
        *(f"-I{ROOT / folder}" for folder in ("include", "python", "src")),
        *(f"-isystem{folder}" for folder in third_party),
    ]


def check_unit(name: str, files: list[Path], flags: list[str]) -> bool:
    start = time.monotonic()
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.write(joined(files))
        unit.flush()
        command = ["clang-tidy-22", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", unit.name, "--", *flags]
        result = subprocess.run(command, capture_output=True, text=True)
    passed = result.returncode == 0
    verdict = "ok" if passed else f"failed\n{result.stdout}{result.stderr}"
    print(f"clang-tidy {name} ({time.monotonic() - start:.0f} s): {verdict}", flush=True)
    return passed


def main() -> int:
    units: dict[str, list[Path]] = defaultdict(list)
    for file in map(Path, sys.argv[1:]):
        units[unit_of(file)].append(file)
    flags = compiler_flags()
    # The largest go first, so that no core is left to finish one alone.
    order = sorted(units, key=lambda name: -len(units[name]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda name: check_unit(name, units[name], flags), order))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
