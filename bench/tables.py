"""Turns records into the rows of tables. A ratio "vs" a rival is its time over ours: above 1, fusee is faster."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.goals import Goal, speed, speeds
from bench.program import Comparison
from bench.results import Entry, Record
from bench.text import Row, duration, factor, three_digits

HELD_OUT_MARK = " †"


@dataclass(frozen=True)
class Column:
    title: str
    describe: Callable[..., str]
    """Takes the entry of each runner, all from one race."""
    runners: tuple[str, ...]

    def __call__(self, record: Record) -> str:
        race = record.race_of(*self.runners)
        if race is None:
            return ""
        if race.failures.keys() & set(self.runners):
            return "failed"
        return self.describe(*(race.entries[name] for name in self.runners))


@dataclass(frozen=True)
class Share:
    """How near the runner is to the limit that it is nearest to."""

    runner: str
    title: str = "of limit"

    def __call__(self, record: Record) -> str:
        race = record.race_of(self.runner)
        if race is None or not race.limits or self.runner in race.failures:
            return ""
        name, seconds = max(race.limits.items(), key=lambda limit: limit[1])
        return f"{seconds / statistics.median(race.entries[self.runner].times):.0%} {name}"


def speed_rows(records: Sequence[Record]) -> list[Row]:
    backend = Column("back end vs inductor", _speed_with_spread, ("inductor", "backend"))
    return _rows(records, [*_contest("fusee", ["eager", "inductor"]), backend])


def frozen_rows(records: Sequence[Record]) -> list[Row]:
    return _rows(records, _contest("fusee-freeze", ["inductor-freeze", "inductor-autotune", "onnxruntime"]))


def cost_rows(records: Sequence[Record]) -> list[Row]:
    columns = [Column(f"{name} first", _first_results, (name,)) for name in ("inductor", "fusee")]
    columns += [Column(f"{name} kernels", _kernels, (name,)) for name in ("inductor", "fusee")]
    return _rows(records, columns + [Column(f"{name} memory", _memory, (name,)) for name in ("eager", "fusee")])


def comparison_rows(comparison: Comparison, records: Sequence[Record]) -> list[Row]:
    constant, symbolic = comparison.kind.runners
    columns = [Column("constant", _time, (constant,)), Column("symbolic", _time, (symbolic,))]
    columns.append(Column("cost", _speed_with_spread, (symbolic, constant)))
    columns += [Column("constant kernels", _kernels, (constant,)), Column("symbolic kernels", _kernels, (symbolic,))]
    return _rows(records, columns)


def comparison_verdict(comparison: Comparison, records: Sequence[Record]) -> str:
    """The cost is the symbolic time over the constant time. The goal is not met if any program failed."""
    constant, symbolic = comparison.kind.runners
    races = [record.newest for record in records]
    costs = [speed(race.entries[symbolic], race.entries[constant]) for race in races if not race.failures]
    if not costs:
        return "Every program failed."
    mean = statistics.geometric_mean(costs)
    verdict = "met" if mean <= comparison.goal and len(costs) == len(races) else "not met"
    summary = f"Mean cost {mean:.3f}x and worst {max(costs):.2f}x, over {len(costs)} of {len(races)} programs."
    return f"{summary} The goal of {comparison.goal:g}x for the mean is {verdict}."


def summary_rows(goals: Sequence[Goal], records: Sequence[Record]) -> list[Row]:
    rows = [["measure", "programs", "result", "held out", "goal", "met"]]
    for goal in goals:
        if scores := goal.scores(records):
            held_out = [score for score in scores if score.held_out]
            row = [f"{goal.subject} vs {goal.rival}", f"{len(scores)} of {goal.programs()}"]
            row += [factor(goal.result(scores)), factor(goal.result(held_out)) if held_out else ""]
            rows.append([*row, f"{goal.target:g}x" if goal.target else "", goal.verdict(records)])
    return rows


def _contest(ours: str, rivals: Sequence[str]) -> list[Column | Share]:
    times = [Column(name, _time, (name,)) for name in (*rivals, ours)]
    return [*times, *(Column(f"vs {name}", _speed_with_spread, (name, ours)) for name in rivals), Share(ours)]


def _rows(records: Sequence[Record], columns: Sequence[Column | Share]) -> list[Row]:
    """The held-out programs come last, and those with nothing to show not at all."""
    rows = [["program", *(column.title for column in columns)]]
    for record in sorted(records, key=lambda record: record.newest.held_out):
        cells = [column(record) for column in columns]
        if any(cells):
            rows.append([record.newest.program + HELD_OUT_MARK * record.newest.held_out, *cells])
    return rows


def _time(entry: Entry) -> str:
    return duration(statistics.median(entry.times))


def _speed_with_spread(rival: Entry, ours: Entry) -> str:
    if len(ours.times) == 1:
        return factor(speed(rival, ours))
    low, median, high = statistics.quantiles(speeds(rival, ours), method="inclusive")
    return f"{factor(median)} ±{(high - low) / 2 / median:.0%}"


def _first_results(entry: Entry) -> str:
    return "" if entry.first_results is None else duration(entry.first_results)


def _kernels(entry: Entry) -> str:
    assert entry.code is not None
    return f"{entry.code.kernels} +{len(entry.code.aten_ops)}" if entry.code.aten_ops else str(entry.code.kernels)


def _memory(entry: Entry) -> str:
    return "" if entry.peak_bytes is None else f"{three_digits(entry.peak_bytes / 1e6)} MB"
