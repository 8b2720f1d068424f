"""Turns records into the rows of tables. A ratio "vs" a rival is its time over ours: above 1, fusee is faster."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bench.goals import Goal, extra_milliseconds_to_start, speeds
from bench.program import Comparison
from bench.results import Entry, Record
from bench.runners import WARM_EAGER, WARM_FUSEE
from bench.text import Row, duration, factor, three_digits

HELD_OUT_MARK = " †"

CONTESTS = {
    "fusee": ("eager", "inductor", "fusee-plain"),
    "fusee-freeze": ("inductor-freeze", "inductor-autotune", "onnxruntime"),
}
"""Whose times are shown beside each of ours."""


@dataclass(frozen=True)
class Column:
    title: str
    describe: Callable[..., str]
    """Takes the entry of each runner, all from one race."""
    runners: tuple[str, ...]
    beside: tuple[str, ...] = ()
    """Others that must have been in that race."""
    needs_times: bool = True

    def __call__(self, record: Record) -> str:
        race = (record.timed() if self.needs_times else record).race_of(*self.runners, *self.beside)
        if race is None:
            return ""
        if race.failures.keys() & set(self.runners):
            return "failed"
        return self.describe(*(race.entries[name] for name in self.runners))


@dataclass(frozen=True)
class Share:
    """How near the runner is to the limit that it is nearest to."""

    runner: str
    beside: tuple[str, ...]
    title: str = "of limit"

    def __call__(self, record: Record) -> str:
        race = record.timed().race_of(self.runner, *self.beside)
        if race is None or not race.limits or self.runner in race.failures:
            return ""
        name, seconds = max(race.limits.items(), key=lambda limit: limit[1])
        return f"{seconds / statistics.median(race.entries[self.runner].times):.0%} {name}"


def speed_tables(records: Sequence[Record]) -> Iterator[list[Row]]:
    """The times in a row come from one race, so rivals that were last raced apart are in different tables."""
    for ours, rivals in CONTESTS.items():
        fields: dict[tuple[str, ...], list[Record]] = {}
        for record in records:
            for field in _fields(record.timed(), ours, rivals):
                fields.setdefault(field, []).append(record)
        for field, own in fields.items():
            yield _rows(own, _speed_columns(ours, field))


def cost_rows(records: Sequence[Record]) -> list[Row]:
    columns = [Column(f"{name} first", _first_results, (name,)) for name in ("inductor", "fusee")]
    columns += [Column(f"{name} kernels", _kernels, (name,)) for name in ("inductor", "fusee")]
    columns += [Column(f"{name} memory", _memory, (name,), needs_times=False) for name in ("eager", "fusee")]
    return _rows(records, columns)


def warm_rows(records: Sequence[Record]) -> list[Row]:
    columns = [
        Column(WARM_EAGER, _first_results, (WARM_EAGER,), needs_times=False),
        Column("start-up", _start_up, (WARM_FUSEE,), needs_times=False),
        Column("warm first", _first_results, (WARM_FUSEE,), needs_times=False),
        Column("beyond eager", _beyond_eager, (WARM_EAGER, WARM_FUSEE), needs_times=False),
    ]
    return _rows(records, columns)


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
    finished = [race.entries for race in races if not race.failures]
    costs = [statistics.median(speeds(entries[symbolic], entries[constant])) for entries in finished]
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
            row = [goal.title, f"{len(scores)} of {goal.programs()}"]
            row += [goal.describe(goal.result(part)) if part else "" for part in (scores, held_out)]
            rows.append([*row, goal.describe_target(), goal.verdict(records)])
    return rows


def _fields(record: Record, ours: str, rivals: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """For each race that no later one has outdated, the runners to show of it."""
    for race in record.races:
        met = [rival for rival in rivals if (record.race_of(rival, ours) or record.race_of(rival)) is race]
        if met or record.race_of(ours) is race:
            yield (*met, ours) if race.ran(ours) else tuple(met)


def _speed_columns(ours: str, field: tuple[str, ...]) -> list[Column | Share]:
    times = [Column(name, _time, (name,), field) for name in field]
    ratios = [Column(f"vs {name}", _speed_with_spread, (name, ours), field) for name in field if name != ours]
    backend = [Column("back end vs inductor", _speed_with_spread, ("inductor", "backend"))] * ("inductor" in field)
    return [*times, *ratios, Share(ours, field), *backend]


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
        return factor(speeds(rival, ours)[0])
    low, median, high = statistics.quantiles(speeds(rival, ours), method="inclusive")
    return f"{factor(median)} ±{(high - low) / 2 / median:.0%}"


def _first_results(entry: Entry) -> str:
    return "" if entry.first_results is None else duration(entry.first_results)


def _start_up(entry: Entry) -> str:
    return duration(entry.start_up or 0)


def _beyond_eager(eager: Entry, ours: Entry) -> str:
    return f"{extra_milliseconds_to_start(eager, ours):+.1f} ms"


def _kernels(entry: Entry) -> str:
    assert entry.code is not None
    return f"{entry.code.kernels} +{len(entry.code.aten_ops)}" if entry.code.aten_ops else str(entry.code.kernels)


def _memory(entry: Entry) -> str:
    return "" if entry.peak_bytes is None else f"{three_digits(entry.peak_bytes / 1e6)} MB"
