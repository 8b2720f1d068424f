"""Runs clang-tidy over the C++ files named in the arguments.

Nearly all of clang-tidy's time goes into torch's headers, so the files of a folder are read as one translation unit.
Names in anonymous namespaces must therefore be unique within a folder. No build is needed.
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


def check_folder(folder: Path, files: list[Path], flags: list[str]) -> bool:
    start = time.monotonic()
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as unit:
        unit.writelines(f'#include "{file.resolve()}"  // NOLINT(bugprone-suspicious-include)\n' for file in files)
        unit.flush()
        command = ["clang-tidy-19", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", unit.name, "--", *flags]
        result = subprocess.run(command, capture_output=True, text=True)
    passed = result.returncode == 0
    verdict = "ok" if passed else f"failed\n{result.stdout}{result.stderr}"
    print(f"clang-tidy {folder} ({time.monotonic() - start:.0f} s): {verdict}", flush=True)
    return passed


def main() -> int:
    folders: dict[Path, list[Path]] = defaultdict(list)
    for file in map(Path, sys.argv[1:]):
        folders[file.parent].append(file)
    flags = compiler_flags()
    # The largest folders go first, so that no core is left to finish one alone.
    order = sorted(folders, key=lambda folder: -len(folders[folder]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda folder: check_folder(folder, folders[folder], flags), order))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
