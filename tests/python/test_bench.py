"""The benchmark's harness, on small programs and without Inductor."""

import functools
import hashlib
import itertools
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch

from bench import __main__ as command
from bench import chart, memory, report, results, tables, timing, warm
from bench.changing import integer, uniform
from bench.goals import Goal, Surcharge, first_results, peak_memory
from bench.limits import Machine
from bench.program import Comparison, Kind, Program
from bench.race import race, race_changing, race_memory
from bench.results import Code, Entry, Race, Run
from bench.runners import RUNNERS, WARM_EAGER, WARM_FUSEE, Fusee, Runner
from bench.subclass import JAGGED, SUBCLASS, TORCH_FUNCTION
from bench.suite import FUSION, GOALS, MODELS, SMALL
from bench.tasks import Inference
from bench.text import layout
from bench.timing import Budget
from bench.train import TRAIN, descend


def run_bench(*arguments):
    root = Path(__file__).parents[2]
    return subprocess.run([sys.executable, "-m", "bench", *arguments], cwd=root, capture_output=True, text=True)


def table(make_rows, *races):
    return layout(make_rows(records(*races)), markdown=True)


def speed_tables(*races):
    return [layout(rows, markdown=True) for rows in tables.speed_tables(records(*races))]


def records(*races):
    return results.records_of([Run("", list(races))])


def cells(text, first):
    """The other cells of the Markdown row that starts with `first`."""
    rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in text.splitlines())
    return next(row[1:] for row in rows if row[0] == first)


def test_the_command_races_a_selected_program_and_reports_it_again_from_its_file(tmp_path, monkeypatch, capsys):
    saved = tmp_path / "run.json"
    result = run_bench("one_op", "--save", saved, "--runners", "eager", "fusee", "--rounds", "2", "--markdown")
    assert result.returncode == 0, result.stderr
    row = dict(zip(cells(result.stdout, "program"), cells(result.stdout, "one_op"), strict=True))
    assert list(row) == ["eager", "fusee", "vs eager", "of limit"]
    assert row["of limit"].endswith("% memory")
    assert "bias_gelu" not in result.stdout
    assert "over 1 of 1 programs" in result.stdout.partition("### symbolic-sizes")[2]

    monkeypatch.setattr(sys, "argv", ["report", str(saved), "--markdown"])
    report.main()
    assert capsys.readouterr().out == result.stdout


@pytest.mark.parametrize("run", [functools.partial(race, budget=Budget(2)), race_changing], ids=["steady", "changing"])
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
    assert cells(*speed_tables(result), "scale")[2].endswith("x")


def test_floats_are_raced_as_constants_and_as_symbols():
    program = Program("scale", lambda: lambda x, s: x * s, lambda: (torch.randn(8), 0.3))
    assert race(program, ["constant floats", "symbolic floats"], Budget(2)).failures == {}


def test_a_program_that_fusee_cannot_compile_fails():
    program = Program("raw", lambda: lambda x: torch.from_numpy(x.numpy() + 1), lambda: (torch.randn(8),))
    assert list(race(program, ["eager", "fusee"], Budget(2)).failures) == ["fusee"]


def regression(compiles_step=True):
    def make_step(model):
        return descend(lambda x: model(x).square().mean(), torch.optim.Adam(model.parameters()))

    model, inputs = functools.partial(torch.nn.Linear, 256, 256), lambda: (torch.randn(2, 256),)
    return Program("regression", model, inputs, make_step=make_step, compiles_step=compiles_step)


@pytest.mark.parametrize("compiles_step", [True, False], ids=["step", "model"])
def test_each_runner_trains_its_own_copy(monkeypatch, compiles_step):
    monkeypatch.setitem(RUNNERS, "again", Runner)
    result = race(regression(compiles_step), ["eager", "again"], Budget(2))
    assert (list(result.entries), result.failures) == (["eager", "again"], {})


def test_a_runner_whose_losses_are_right_but_not_its_parameters_fails(monkeypatch):
    class Doubling(Runner):
        def __init__(self, function, changes=False):
            super().__init__(function)
            function.unused.data *= 2

    def model():
        layer = torch.nn.Linear(256, 1)
        layer.unused = torch.nn.Parameter(torch.ones(1))
        return layer

    monkeypatch.setitem(RUNNERS, "doubling", Doubling)
    result = race(replace(regression(compiles_step=False), build=model), ["doubling"], Budget(2))
    assert "unused is 1 from eager's" in result.failures["doubling"]


def test_a_runner_that_compiles_after_its_first_calls_has_no_first_time(monkeypatch):
    class Late(Runner):
        kernels = itertools.count()

        def inspect(self):
            return Code(next(self.kernels))

    monkeypatch.setitem(RUNNERS, "late", Late)
    assert race(regression(), ["late"], Budget(2)).entries["late"].first_results is None


def test_the_memory_of_a_step_includes_its_gradients_and_its_optimiser():
    entry = race_memory(regression(), ["eager"]).entries["eager"]
    assert entry.times == []
    assert 3 < entry.peak_bytes / (256 * 256 * 4) < 5.5  # Adam keeps two moments, and needs two temporaries.


def test_a_twin_is_raced_on_its_own_inputs(monkeypatch):
    seen = set()

    class Spy(Runner):
        def arguments(self, inputs):
            seen.add(type(inputs[0]))
            return inputs

    monkeypatch.setitem(RUNNERS, "fusee-plain", Spy)
    assert race(TORCH_FUNCTION, ["eager", "fusee-plain"], Budget(2)).failures == {}
    assert seen == {torch.Tensor}


def test_the_jagged_batches_are_the_padded_ones_without_the_padding():
    with torch.no_grad():
        jagged, padded = Inference(JAGGED), Inference(JAGGED.twin)
        (rows,), (values, mask) = jagged.timed[0], padded.timed[0]
        torch.testing.assert_close(jagged.function(rows).values(), padded.function(values, mask)[mask[:, 0, 0]])
    assert len({len(rows.values()) for (rows,) in jagged.timed}) == JAGGED.batches
    assert 0.47 < torch.stack([mask for _, mask in padded.timed]).float().mean() < 0.53


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("train/ppo", [("train", "ppo")]),
        ("ppo", [("train", "ppo"), ("train-model", "ppo")]),
        ("model/llama", [("model-batch-1", "llama"), ("model-batch-8", "llama"), ("model-decoding", "llama")]),
        ("subclass", [("subclass", program.name) for program in SUBCLASS.programs]),
    ],
)
def test_a_word_selects_programs(word, expected):
    selected = [(kind.name, each.name) for kind in command.SELECTABLE for each in command.select(kind, [word], False)]
    assert selected == expected


def test_a_spent_budget_leaves_the_fewest_rounds():
    result = race(Program("sine", lambda: torch.sin, lambda: (torch.randn(8),)), ["eager"], Budget(15, seconds=0))
    assert len(result.entries["eager"].times) == timing.MIN_ROUNDS


def test_a_turn_waits_for_a_busy_thread(monkeypatch):
    monkeypatch.setattr(timing, "MAX_SPIN_SECONDS", 0.02)
    busy = threading.Thread(target=hashlib.pbkdf2_hmac, args=("sha256", b"", b"", 1_000_000))  # It frees the GIL.
    busy.start()
    time.sleep(0.01)
    start = time.perf_counter()
    with timing.quiet_turn(Runner(torch.sin)):
        waited = time.perf_counter() - start
    busy.join()
    assert waited >= 0.02


def test_limits_count_products_and_the_bytes_that_are_read():
    model = torch.nn.Sequential(torch.nn.Embedding(1000, 8), torch.nn.Linear(8, 4, bias=False))
    limits = Machine(flops=2, bandwidths={1: 1, 100: 4, 1000: 8}).limits(model, (torch.arange(3),))
    assert limits == {"FMA": 2 * 3 * 8 * 4 / 2, "memory": (3 * 8 + 8 * 4 * 4 + 3 * 4 * 4) / 4}


@pytest.mark.parametrize("runner", [Runner, Fusee])
def test_peak_memory_counts_an_intermediate_wherever_it_is_kept(runner):
    inputs = torch.randn(2048, 16), torch.randn(16, 2048), torch.randn(2048, 16)
    product = 2048 * 2048 * 4
    assert product < memory.peak_bytes(runner(lambda a, b, c: (a @ b) @ c).call, [inputs] * 2) < 1.2 * product


@pytest.mark.parametrize("kind", [FUSION, SMALL, *MODELS, TRAIN], ids=lambda kind: kind.name)
def test_a_third_of_each_kind_is_held_out(kind):
    assert sum(program.held_out for program in kind.programs) == round(len(kind.programs) / 3)


def finished(name, speed, first=3.0, **fields):
    inductor = Entry(first, Code(2), times=[speed * 1e-3 * noise for noise in (0.9, 1, 1.1)])
    fusee = Entry(0.1, Code(1, ["aten::sort"]), times=[1e-3] * 3)
    return Race(name, {"inductor": inductor, "fusee": fusee}, kind="small", **fields)


def failed(name, runner):
    result = finished(name, 1)
    with result.attempt(runner):
        raise ValueError("wrong")
    return result


def goal_over(programs, target=None, **fields):
    return Goal("small", [Kind("small", programs=[None] * programs)], "inductor", target, **fields)


def summary(goal, *races):
    return cells(table(functools.partial(tables.summary_rows, [goal]), *races), "small vs inductor")


def test_a_row_holds_times_the_ratio_its_spread_and_the_nearest_limit():
    result = finished("a", 2, limits={"FMA": 6e-4, "memory": 2e-4})
    assert cells(*speed_tables(result), "a") == ["2.00 ms", "1.00 ms", "2.00x ±5%", "60% FMA"]
    assert cells(table(tables.cost_rows, result), "a") == ["3.00 s", "100 ms", "2", "1 +1"]


@pytest.mark.parametrize(
    ("goal", "others", "expected"),
    [
        (goal_over(2, 3), [], ["2 of 2", "4.00x", "8.00x", "3x", "yes"]),
        (goal_over(2, 5), [], ["2 of 2", "4.00x", "8.00x", "5x", "no"]),
        (goal_over(2, 3, holds_for_each=True), [], ["2 of 2", "2.00x", "8.00x", "3x", "no"]),
        (goal_over(3, 3), [], ["2 of 3", "4.00x", "8.00x", "3x", "so far"]),
        (goal_over(3, 3), [failed("c", "fusee")], ["2 of 3", "4.00x", "8.00x", "3x", "no"]),
        (goal_over(3, 3), [failed("c", "inductor")], ["2 of 3", "4.00x", "8.00x", "3x", "yes"]),
    ],
)
def test_a_goal_is_judged_over_every_program(goal, others, expected):
    assert summary(goal, finished("a", 2), finished("b", 8, held_out=True), *others) == expected


def test_a_ratio_comes_from_the_newest_race_that_has_it():
    alone = Race("a", {"fusee": Entry(9.0, Code(1), [9.0] * 3)}, kind="small")
    races = [finished("a", 2), finished("a", 5, first=None), alone]
    assert summary(goal_over(1), *races) == ["1 of 1", "5.00x"]
    assert summary(goal_over(1, measure=first_results), *races) == ["1 of 1", "30.0x"]


def test_eager_stands_in_where_inductor_fails():
    lost = failed("b", "inductor")
    lost.entries["eager"] = Entry(1.0, times=[8e-3] * 3)
    assert summary(goal_over(2, 3, stand_in="eager"), finished("a", 2), lost) == ["2 of 2", "4.00x", "3x", "yes"]


@pytest.mark.parametrize(("speed", "expected"), [(0.998, ["+2.00 µs", "yes"]), (0.996, ["+4.00 µs", "no"])])
def test_a_surcharge_is_a_difference_that_must_stay_small(speed, expected):
    goal = Surcharge("small", [SMALL], "inductor", 3, only=Program("a", None, None))
    assert summary(goal, finished("a", speed), finished("b", 0.5))[1::2] == expected


def test_memory_that_is_measured_alone_leaves_the_times():
    entries = {"inductor": Entry(None, peak_bytes=3_000_000), "fusee": Entry(None, peak_bytes=1_000_000)}
    races = finished("a", 2), Race("a", entries, kind="small", is_timed=False)
    assert speed_tables(*races) == speed_tables(races[0])
    assert cells(table(tables.cost_rows, *races), "a") == ["3.00 s", "100 ms", "2", "1 +1", "1.00 MB"]
    assert summary(goal_over(1), *races) == ["1 of 1", "2.00x"]
    assert summary(goal_over(1, measure=peak_memory), *races) == ["1 of 1", "3.00x"]


def test_times_of_different_races_never_share_a_row():
    later = Race("a", {"eager": Entry(1.0, times=[0.9] * 3), "fusee": Entry(1.0, times=[0.1] * 3)}, kind="small")
    rows = [cells(text, "a") for text in speed_tables(finished("a", 2), later)]
    assert rows == [["2.00 ms", "1.00 ms", "2.00x ±5%"], ["900 ms", "100 ms", "9.00x ±0%"]]


def test_a_page_keeps_its_introduction_and_gets_the_newest_results(tmp_path):
    page = tmp_path / "speed.md"
    page.write_text("# Speed\n")
    report.update_page(records(finished("a", 2)), page)
    report.update_page(records(finished("a", 2), finished("a", 5)), page)
    text = page.read_text()
    assert text.startswith(f"# Speed\n\n{report.CHART_LINK}(speed.svg)")
    assert "5.00x" in text
    assert "2.00x" not in text
    assert "5.00x" in (tmp_path / "speed.svg").read_text()


def test_the_chart_tells_losses_and_held_out_programs_apart():
    svg = chart.draw([goal_over(2)], records(finished("a", 0.5), finished("b", 8, held_out=True)))
    loss, win = ElementTree.fromstring(svg).findall("{*}circle")
    assert float(loss.get("cx")) < float(win.get("cx"))
    assert (loss.get("fill"), win.get("fill"), win.get("stroke")) == (chart.LOSS, chart.PAPER, chart.WIN)


@pytest.mark.parametrize(("goal", "verdict"), [(4.5, "is met"), (3.5, "is not met")])
def test_the_cost_of_symbols_is_the_symbolic_time_over_the_constant(goal, verdict):
    comparison = Comparison(Kind("floats", runners=("fusee", "inductor")), goal)
    races = finished("a", 2), finished("b", 8)
    rows = table(functools.partial(tables.comparison_rows, comparison), *races)
    assert cells(rows, "a") == ["1.00 ms", "2.00 ms", "2.00x ±5%", "1 +1", "2"]
    sentences = tables.comparison_verdict(comparison, records(*races))
    assert "Mean cost 4.000x and worst 8.00x" in sentences
    assert verdict in sentences


def test_a_warm_start_must_find_every_kernel_in_the_cache(tmp_path, monkeypatch):
    program, kind = regression(), Kind("train")
    monkeypatch.setenv("FUSEE_CACHE_DIR", str(tmp_path / "filled"))
    warm.fill_cache(kind, program)
    assert list(warm.start_warm(kind, program, tmp_path / "filled")) == [WARM_EAGER, WARM_FUSEE]
    with pytest.raises(AssertionError, match="were not in the cache"):
        warm.start_warm(kind, program, tmp_path / "empty")


def test_a_warm_start_with_changing_sizes_goes_on_to_a_compiled_call(tmp_path, monkeypatch):
    program = Program("sine", lambda: torch.sin, lambda: (torch.randn(integer(2, 1000)),))
    kind = Kind("changing", changes=True)
    monkeypatch.setenv("FUSEE_CACHE_DIR", str(tmp_path))
    warm.fill_cache(kind, program)
    assert warm.start_warm(kind, program, tmp_path)[WARM_FUSEE].code.kernels == 2


def test_a_race_starts_from_an_empty_cache_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSEE_CACHE_DIR", str(tmp_path))
    assert race(Program("sine", lambda: torch.sin, lambda: (torch.randn(8),)), ["fusee"], Budget(2)).failures == {}
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("start_up", "expected"), [(0.01, ["+45.00 ms", "so far"]), (0.02, ["+55.00 ms", "no"])])
def test_a_warm_start_counts_its_start_up_and_leaves_the_other_results(start_up, expected):
    entries = {WARM_EAGER: Entry(0.03), WARM_FUSEE: Entry(0.065, start_up=start_up)}
    races = finished("a", 2), Race("a", entries, kind="small", is_timed=False)
    rows = table(functools.partial(tables.summary_rows, GOALS), *races)
    assert cells(rows, f"worst warm start vs {WARM_EAGER}")[1::2] == expected
    assert cells(table(tables.warm_rows, *races), "a")[::2] == ["30.0 ms", "65.0 ms"]
    assert table(tables.cost_rows, *races) == table(tables.cost_rows, races[0])
