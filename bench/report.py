"""Turns races into tables. A ratio "vs" a rival is its time over fusee's: above 1, fusee is faster."""

import statistics
from collections.abc import Callable, Sequence

from bench.program import Comparison, Kind
from bench.race import Entry, Race

Row = list[str]
Ratio = Callable[[Entry, Entry], float]


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{_three_digits(seconds / scale)} {unit}"


def results_table(races: Sequence[Race], runners: Sequence[str], markdown: bool) -> str:
    compilers = [name for name in runners if name != "eager"]
    rivals = _rivals(runners)
    header = ["program", *runners, *(f"vs {name}" for name in rivals)]
    header += [f"{name} {column}" for column in ("first", "kernels") for name in compilers]
    rows = [header]
    for race in races:
        row = [race.program]
        row += [_cell(race, _median_time, name) for name in runners]
        row += [_cell(race, _speed_with_spread, name, "fusee") for name in rivals]
        row += [_cell(race, lambda entry: duration(entry.first_results), name) for name in compilers]
        row += [_cell(race, _kernels, name) for name in compilers]
        rows.append(row)
    return _layout(rows, markdown)


def summary_table(results: Sequence[tuple[Kind, Sequence[Race]]], markdown: bool) -> str:
    """Geometric means and worst cases beside their goals. A goal is not met if any program failed."""
    rows = [["measure", "programs", "result", "goal", "met"]]
    for kind, races in results:
        measures: list[tuple[str, str, Ratio, Callable[[list[float]], float], float | None]] = [
            ("mean speed", "eager", _speed, statistics.geometric_mean, None),
            ("worst speed", "eager", _speed, min, kind.worst_speed_goal),
            ("mean speed", "inductor", _speed, statistics.geometric_mean, kind.speed_goal),
            ("mean time to first results", "inductor", _promptness, statistics.geometric_mean, kind.first_results_goal),
        ]
        for label, rival, ratio, combine, goal in measures:
            finished = [race.entries for race in races if {rival, "fusee"} <= race.entries.keys()]
            if not finished:
                continue
            value = combine([ratio(entries[rival], entries["fusee"]) for entries in finished])
            row = [f"{kind.name}: {label} vs {rival}", f"{len(finished)} of {len(races)}", f"{_three_digits(value)}x"]
            verdict = [f"{goal:g}x", "yes" if value >= goal and len(finished) == len(races) else "no"] if goal else []
            rows.append(row + (verdict or ["", ""]))
    return _layout(rows, markdown)


def comparison_table(comparison: Comparison, races: Sequence[Race], markdown: bool) -> str:
    """The cost is the symbolic time over the constant time. The goal is not met if any program failed."""
    constant, symbolic = comparison.constant, comparison.symbolic
    rows = [["program", "constant", "symbolic", "cost", "constant kernels", "symbolic kernels"]]
    for race in races:
        row = [race.program, _cell(race, _median_time, constant), _cell(race, _median_time, symbolic)]
        row.append(_cell(race, _speed_with_spread, symbolic, constant))
        rows.append([*row, _cell(race, _kernels, constant), _cell(race, _kernels, symbolic)])
    costs = [_speed(race.entries[symbolic], race.entries[constant]) for race in races if not race.failures]
    if not costs:
        return _layout(rows, markdown)
    mean = statistics.geometric_mean(costs)
    verdict = "met" if mean <= comparison.goal and len(costs) == len(races) else "not met"
    summary = f"Mean cost {mean:.3f}x and worst {max(costs):.2f}x, over {len(costs)} of {len(races)} programs."
    return f"{_layout(rows, markdown)}\n\n{summary} The goal of {comparison.goal:g}x for the mean is {verdict}."


def _median_time(entry: Entry) -> str:
    return duration(statistics.median(entry.times))


def _rivals(runners: Sequence[str]) -> list[str]:
    return [name for name in runners if name != "fusee"] if "fusee" in runners else []


def _cell(race: Race, describe: Callable[..., str], *runners: str) -> str:
    if any(name in race.failures for name in runners):
        return "failed"
    return describe(*(race.entries[name] for name in runners))


def _ratios(rival: Entry, ours: Entry) -> list[float]:
    """Times are compared within a round, where both met the same load on the machine."""
    return [theirs / mine for theirs, mine in zip(rival.times, ours.times, strict=True)]


def _speed(rival: Entry, ours: Entry) -> float:
    return statistics.median(_ratios(rival, ours))


def _promptness(rival: Entry, ours: Entry) -> float:
    return rival.first_results / ours.first_results


def _speed_with_spread(rival: Entry, ours: Entry) -> str:
    if len(ours.times) == 1:
        return f"{_three_digits(_speed(rival, ours))}x"
    low, median, high = statistics.quantiles(_ratios(rival, ours), method="inclusive")
    return f"{_three_digits(median)}x ±{(high - low) / 2 / median:.0%}"


def _kernels(entry: Entry) -> str:
    assert entry.code is not None
    return f"{entry.code.kernels} +{len(entry.code.aten_ops)}" if entry.code.aten_ops else str(entry.code.kernels)


def _three_digits(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def _layout(rows: list[Row], markdown: bool) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * width for width in widths]
    if markdown:
        rule[1:] = [dashes[:-1] + ":" for dashes in rule[1:]]
    lines = []
    for row in [rows[0], rule, *rows[1:]]:
        cells = [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]
        lines.append(f"| {' | '.join(cells)} |" if markdown else "  ".join(cells).rstrip())
    return "\n".join(lines)
