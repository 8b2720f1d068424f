"""The benchmark's harness, on small programs and without Inductor."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from bench import report
from bench.program import Kind, Program
from bench.race import Entry, Race, race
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


def test_a_runner_that_repeats_its_first_result_fails(monkeypatch):
    class Stale(Runner):
        def __init__(self, function):
            results = {}
            self.call = lambda x: results.setdefault("first", function(x))

    monkeypatch.setitem(RUNNERS, "stale", Stale)
    result = race(Program("sine", lambda: torch.sin, lambda: (torch.randn(8),)), ["eager", "stale"], rounds=2)
    assert list(result.entries) == ["eager"]
    assert "not close" in result.failures["stale"]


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
