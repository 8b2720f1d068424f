"""Races eager PyTorch, Inductor and fusee, interleaved in one process and from empty caches."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import torch

from bench import report
from bench.fusion import FUSION
from bench.models import MODELS
from bench.program import Kind, Program
from bench.race import Race, race, start_up
from bench.runners import RUNNERS
from bench.small import OVERHEAD, SMALL

KINDS = [FUSION, SMALL, MODELS, OVERHEAD]
LEGEND = """\
Times are medians per call. "vs" is the rival's time over fusee's, ± half the interquartile range over the rounds.
"first" is the time of the first two calls. "+n" after the kernels counts the kinds of operator left to ATen."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    kinds = ", ".join(kind.name for kind in KINDS)
    parser.add_argument("select", nargs="*", help=f"kinds ({kinds}) or parts of programs' names; by default all")
    parser.add_argument("--runners", nargs="+", choices=list(RUNNERS), default=list(RUNNERS))
    parser.add_argument("--rounds", type=int, default=15, help="turns that each runner is timed (default: 15)")
    parser.add_argument("--inductor-cache", type=Path, help="a cache folder to keep; spoils Inductor's first times")
    parser.add_argument("--markdown", action="store_true", help="print the tables as Markdown")
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("a spread takes at least 2 rounds")
    for word in arguments.select:
        if not any(select(kind, [word]) for kind in KINDS):
            parser.error(f"no kind or program matches {word!r}")
    return arguments


def select(kind: Kind, words: list[str]) -> list[Program]:
    if not words or kind.name in words:
        return kind.programs
    return [program for program in kind.programs if any(word in program.name for word in words)]


def configure_compilers(scratch: Path, inductor_cache: Path | None) -> None:
    os.environ["FUSEE_CACHE_DIR"] = str(scratch / "fusee")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str((inductor_cache or scratch / "inductor").resolve())
    # Inductor's worker processes only compile Triton. Starting them would take the cores from whatever is being timed.
    os.environ["TORCH_WARM_POOL"] = "0"


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def race_aloud(program: Program, runners: list[str], rounds: int) -> Race:
    progress(f"Racing {program.name} ...")
    result = race(program, runners, rounds)
    for runner, failure in result.failures.items():
        progress(f"  {runner} failed: {failure}")
    return result


def main() -> int:
    arguments = parse_arguments()
    runners = [name for name in RUNNERS if name in arguments.runners]
    with tempfile.TemporaryDirectory() as scratch:
        configure_compilers(Path(scratch), arguments.inductor_cache)
        progress("Starting up ...")
        start_ups = [f"{name} {report.duration(start_up(name))}" for name in runners]
        results = [
            (kind, [race_aloud(program, runners, arguments.rounds) for program in programs])
            for kind in KINDS
            if (programs := select(kind, arguments.select))
        ]

    capability = torch.backends.cpu.get_cpu_capability()
    print(f"\ntorch {torch.__version__}, {capability}, {torch.get_num_threads()} threads, {arguments.rounds} rounds.")
    print(f"Start-up, paid once per process and not counted below: {', '.join(start_ups)}.\n{LEGEND}")
    for kind, races in results:
        print(f"\n{'### ' if arguments.markdown else ''}{kind.name}\n")
        print(report.results_table(races, runners, arguments.markdown))
    print(f"\n{report.summary_table(results, arguments.markdown)}")
    return 1 if any("fusee" in result.failures for _, races in results for result in races) else 0


if __name__ == "__main__":
    sys.exit(main())
