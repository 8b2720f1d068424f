"""Races eager PyTorch, Inductor and fusee, interleaved in one process and from empty caches."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import torch

from bench import report
from bench.changing import CHANGING
from bench.fusion import FUSION
from bench.models import MODELS
from bench.program import Comparison, Kind, Program
from bench.race import Race, race, race_changing, start_up
from bench.runners import CONTESTANTS
from bench.small import OVERHEAD, SMALL
from bench.symbols import COMPARISONS

KINDS = [FUSION, SMALL, MODELS, OVERHEAD, CHANGING]
SELECTABLE = KINDS + [comparison.kind for comparison in COMPARISONS]
LEGEND = """\
Times are medians per call. "vs" is the rival's time over fusee's, ± half the interquartile range over the rounds.
"first" is the time of the first two calls. "+n" after the kernels counts the kinds of operator left to ATen.
Under "changing", a time is that of all 100 calls, compiling included. "cost" is the symbolic time over the constant."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    kinds = ", ".join(kind.name for kind in SELECTABLE)
    parser.add_argument("select", nargs="*", help=f"kinds ({kinds}) or parts of programs' names; by default all")
    parser.add_argument("--runners", nargs="+", choices=list(CONTESTANTS), default=list(CONTESTANTS))
    parser.add_argument("--rounds", type=int, default=15, help="turns that each runner is timed (default: 15)")
    parser.add_argument("--inductor-cache", type=Path, help="a cache folder to keep; spoils Inductor's first times")
    parser.add_argument("--markdown", action="store_true", help="print the tables as Markdown")
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("a spread takes at least 2 rounds")
    for word in arguments.select:
        if not any(select(kind, [word]) for kind in SELECTABLE):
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


def race_aloud(kind: Kind, program: Program, runners: list[str], rounds: int) -> Race:
    progress(f"Racing {program.name} ({kind.name}) ...")
    result = race_changing(program, runners) if kind.changes else race(program, runners, rounds)
    for runner, failure in result.failures.items():
        progress(f"  {runner} failed: {failure}")
    return result


def race_selected(kind: Kind, runners: list[str], arguments: argparse.Namespace) -> list[Race]:
    return [race_aloud(kind, program, runners, arguments.rounds) for program in select(kind, arguments.select)]


def compare_selected(arguments: argparse.Namespace) -> list[tuple[Comparison, list[Race]]]:
    return [
        (comparison, races)
        for comparison in COMPARISONS
        if (races := race_selected(comparison.kind, [comparison.constant, comparison.symbolic], arguments))
    ]


def main() -> int:
    arguments = parse_arguments()
    runners = [name for name in CONTESTANTS if name in arguments.runners]
    with tempfile.TemporaryDirectory() as scratch:
        configure_compilers(Path(scratch), arguments.inductor_cache)
        progress("Starting up ...")
        start_ups = [f"{name} {report.duration(start_up(name))}" for name in runners]
        results = [(kind, races) for kind in KINDS if (races := race_selected(kind, runners, arguments))]
        comparisons = compare_selected(arguments) if "fusee" in runners else []

    capability = torch.backends.cpu.get_cpu_capability()
    print(f"\ntorch {torch.__version__}, {capability}, {torch.get_num_threads()} threads, {arguments.rounds} rounds.")
    print(f"Start-up, paid once per process and not counted below: {', '.join(start_ups)}.\n{LEGEND}")
    heading = "### " if arguments.markdown else ""
    for kind, races in results:
        print(f"\n{heading}{kind.name}\n\n{report.results_table(races, runners, arguments.markdown)}")
    if results:
        print(f"\n{report.summary_table(results, arguments.markdown)}")
    for comparison, races in comparisons:
        print(f"\n{heading}{comparison.kind.name}\n\n{report.comparison_table(comparison, races, arguments.markdown)}")
    failed = {runner for _, races in [*results, *comparisons] for result in races for runner in result.failures}
    return 1 if failed - {"eager", "inductor"} else 0


if __name__ == "__main__":
    sys.exit(main())
