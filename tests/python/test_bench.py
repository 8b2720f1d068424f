"""The benchmark's harness, on small programs and without Inductor."""

import functools
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from bench import report
from bench.changing import integer, uniform
from bench.program import Comparison, Kind, Program
from bench.race import Entry, Race, race, race_changing
from bench.runners import RUNNERS, Code, Runner


def run_bench(*arguments):
    root = Path(__file__).parents[2]
    return subprocess.run([sys.executable, "-m", "bench", *arguments], cwd=root, capture_output=True, text=True)


def cells(table, first):
    """The other cells of the Markdown row that starts with `first`."""
    rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines())
    return next(row[1:] for row in rows if row[0] == first)


def test_the_command_races_a_selected_program():
    result = run_bench("one_op", "--runners", "eager", "fusee", "--rounds", "2", "--markdown")
    assert result.returncode == 0, result.stderr
    row = dict(zip(cells(result.stdout, "program"), cells(result.stdout, "one_op"), strict=True))
    assert list(row) == ["eager", "fusee", "vs eager", "fusee first", "fusee kernels"]
    assert row["fusee kernels"] == "1"
    assert "bias_gelu" not in result.stdout
    assert "over 1 of 1 programs" in result.stdout.partition("### symbolic-sizes")[2]


@pytest.mark.parametrize("run", [functools.partial(race, rounds=2), race_changing], ids=["steady", "changing"])
def test_a_runner_that_repeats_its_first_result_fails(monkeypatch, run):
    class Stale(Runner):
        def __init__(self, function, changes=False):
            results = {}
            self.call = lambda x: results.setdefault("first", function(x))

    monkeypatch.setitem(RUNNERS, "stale", Stale)
    result = run(Program("sine", lambda: torch.sin, lambda: (torch.randn(8),)), ["eager", "stale"])
    assert list(result.entries) == ["eager"]
    assert "not close" in result.failures["stale"]


def test_changing_inputs_are_timed_as_one():
    program = Program("scale", lambda: lambda x, s: x * s, lambda: (torch.randn(integer(2, 99)), uniform(0, 1)))
    result = race_changing(program, ["eager", "fusee"])
    assert result.failures == {}
    assert [len(entry.times) for entry in result.entries.values()] == [1, 1]
    assert cells(report.results_table([result], ["eager", "fusee"], markdown=True), "scale")[2].endswith("x")


def test_floats_are_raced_as_constants_and_as_symbols():
    program = Program("scale", lambda: lambda x, s: x * s, lambda: (torch.randn(8), 0.3))
    assert race(program, ["constant floats", "symbolic floats"], rounds=2).failures == {}


def test_a_program_that_fusee_cannot_compile_fails():
    program = Program("raw", lambda: lambda x: torch.from_numpy(x.numpy() + 1), lambda: (torch.randn(8),))
    assert list(race(program, ["eager", "fusee"], rounds=2).failures) == ["fusee"]


def finished(name, speed):
    inductor = Entry(first_results=3.0, code=Code(2), times=[speed * 1e-3 * noise for noise in (0.9, 1, 1.1)])
    fusee = Entry(first_results=0.1, code=Code(1, ("aten::sort",)), times=[1e-3] * 3)
    return Race(name, {"inductor": inductor, "fusee": fusee})


def test_a_row_holds_times_the_ratio_and_its_spread():
    table = report.results_table([finished("a", 2)], ["inductor", "fusee"], markdown=True)
    assert cells(table, "a") == ["2.00 ms", "1.00 ms", "2.00x ±5%", "3.00 s", "100 ms", "2", "1 +1"]


@pytest.mark.parametrize(
    ("goal", "failed", "expected"),
    [
        (3, [], ["2 of 2", "4.00x", "3x", "yes"]),
        (5, [], ["2 of 2", "4.00x", "5x", "no"]),
        (3, [Race("c", failures={"fusee": "wrong"})], ["2 of 3", "4.00x", "3x", "no"]),
    ],
)
def test_a_goal_is_met_by_the_geometric_mean_of_every_program(goal, failed, expected):
    races = [finished("a", 2), finished("b", 8), *failed]
    table = report.summary_table([(Kind("small", speed_goal=goal), races)], markdown=True)
    assert cells(table, "small: mean speed vs inductor") == expected


@pytest.mark.parametrize(("goal", "verdict"), [(4.5, "is met"), (3.5, "is not met")])
def test_the_cost_of_symbols_is_the_symbolic_time_over_the_constant(goal, verdict):
    comparison = Comparison(Kind("floats"), constant="fusee", symbolic="inductor", goal=goal)
    table = report.comparison_table(comparison, [finished("a", 2), finished("b", 8)], markdown=True)
    assert cells(table, "a") == ["1.00 ms", "2.00 ms", "2.00x ±5%", "1 +1", "2"]
    assert "Mean cost 4.000x and worst 8.00x" in table
    assert verdict in table
