"""Races fusee against eager PyTorch, Inductor and ONNX Runtime, interleaved in one process and from empty caches."""

import argparse
import os
import platform
import re
import sys
import tempfile
from pathlib import Path

import torch

from bench import memory, report, results
from bench.limits import Machine, measure_machine
from bench.program import Kind, Program
from bench.race import race, race_changing, race_memory, start_up
from bench.results import Race, Run
from bench.runners import CONTESTANTS, ON_TWIN, OURS
from bench.suite import AUTOTUNED, KINDS
from bench.symbols import COMPARISONS
from bench.text import duration
from bench.timing import Budget
from bench.warm import race_warm

SELECTABLE = KINDS + [comparison.kind for comparison in COMPARISONS]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add, kinds = parser.add_argument, ", ".join(kind.name for kind in SELECTABLE)
    add("select", nargs="*", help=f"kinds ({kinds}), their first word, parts of programs' names, or KIND/PART")
    add("--held-out", action="store_true", help="also race the programs that are set aside; not while tuning")
    add("--runners", nargs="+", choices=list(CONTESTANTS), help="by default, those that each kind has goals against")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--memory-only", action="store_true", help="time nothing: measure the peaks of the kinds that have them")
    instead("--warm-start", action="store_true", help="time only fusee's first results from a filled kernel cache")
    add("--rounds", type=int, default=15, help="the most turns that each runner is timed (default: 15)")
    add("--seconds", type=float, default=4, help="a program's time for rounds after the third (default: 4)")
    add("--inductor-cache", type=Path, help="a cache folder to keep; first times are recorded only while it is new")
    add("--save", type=Path, metavar="JSON", help="add each race to this file as it ends, for python -m bench.report")
    report.add_options(parser)
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("a spread takes at least 2 rounds")
    for word in arguments.select:
        if not any(select(kind, [word], arguments.held_out) for kind in SELECTABLE):
            parser.error(f"no kind or program matches {word!r}")
    return arguments


def kinds_named(word: str) -> list[Kind]:
    """The kind of that name, or else those whose first word it is."""
    named = [kind for kind in SELECTABLE if kind.name == word]
    return named or [kind for kind in SELECTABLE if kind.name.partition("-")[0] == word]


def matches(word: str, kind: Kind, program: Program) -> bool:
    prefix, slash, part = word.rpartition("/")
    if slash:
        return kind in kinds_named(prefix) and part in program.name
    return kind in kinds_named(word) if kinds_named(word) else word in program.name


def select(kind: Kind, words: list[str], held_out: bool) -> list[Program]:
    allowed = [program for program in kind.programs if held_out or not program.held_out]
    return [program for program in allowed if not words or any(matches(word, kind, program) for word in words)]


def runners_for(kind: Kind, program: Program, named: list[str] | None, memory_only: bool) -> list[str]:
    if memory_only:
        return [name for name in memory.RUNNERS if kind.measures_memory and name in (named or kind.runners)]
    if kind not in KINDS:
        return list(kind.runners) if named is None or "fusee" in named else []
    usual = [*kind.runners, "inductor-autotune"] if (kind.name, program.name) in AUTOTUNED else kind.runners
    return [name for name in CONTESTANTS if name in (named or usual) and (name != ON_TWIN or program.twin)]


def configure_environment(scratch: Path, inductor_cache: Path | None) -> None:
    os.environ["FUSEE_CACHE_DIR"] = str(scratch / "fusee")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str((inductor_cache or scratch / "inductor").resolve())
    # Inductor's worker processes only compile Triton. Starting them would take the cores from whatever is being timed.
    os.environ["TORCH_WARM_POOL"] = "0"
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Or the profiler announces each measurement of memory.


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def describe_setting(machine: Machine | None, start_ups: dict[str, float]) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = f"{model[1] if model else platform.machine()}, {torch.backends.cpu.get_cpu_capability()}"
    paid = ", ".join(f"{name} {duration(seconds)}" for name, seconds in start_ups.items())
    return (
        f"torch {torch.__version__} on {torch.get_num_threads()} threads of {processor}: {machine or 'not timed'}.\n"
        f"Start-up, paid once per process and not counted below: {paid or 'none'}."
    )


def race_one(kind: Kind, program: Program, runners: list[str], budget: Budget, machine: Machine | None) -> Race:
    """Without a machine to time on, only memory is measured."""
    if machine is None:
        return race_memory(program, runners)
    if kind.changes:
        return race_changing(program, runners)
    return race(program, runners, budget, machine, kind.measures_memory)


def plan_races(arguments: argparse.Namespace) -> list[tuple[Kind, Program, list[str]]]:
    return [
        (kind, program, runners)
        for kind in (KINDS if arguments.warm_start else SELECTABLE)
        for program in select(kind, arguments.select, arguments.held_out)
        if (runners := runners_for(kind, program, arguments.runners, arguments.memory_only))
    ]


def measure(arguments: argparse.Namespace, scratch: Path) -> Run:
    plan, budget = plan_races(arguments), Budget(arguments.rounds, arguments.seconds)
    earlier = results.load(arguments.save) if arguments.save and arguments.save.exists() else []
    is_cache_warm = arguments.inductor_cache and any(arguments.inductor_cache.glob("*"))
    configure_environment(scratch, arguments.inductor_cache)

    progress("Starting up ...")
    machine = None if arguments.memory_only or arguments.warm_start else measure_machine(scratch)
    racing = set() if arguments.warm_start else {name for _, _, runners in plan for name in runners}
    run = Run(describe_setting(machine, {name: start_up(name) for name in ("inductor", "fusee") if name in racing}))
    for kind, program, runners in plan:
        progress(f"Racing {program.name} ({kind.name}) ...")
        if arguments.warm_start:
            result = race_warm(kind, program, budget.seconds)
        else:
            result = race_one(kind, program, runners, budget, machine)
        result.kind = kind.name
        for runner, failure in result.failures.items():
            progress(f"  {runner} failed: {failure}")
        if is_cache_warm and "inductor" in result.entries:
            result.entries["inductor"].first_results = None
        run.races.append(result)
        if arguments.save:
            results.save([*earlier, run], arguments.save)
    return run


def main() -> int:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as scratch:
        run = measure(arguments, Path(scratch))
    report.show([run], arguments)
    return 1 if any(result.failures.keys() & OURS for result in run.races) else 0


if __name__ == "__main__":
    sys.exit(main())
