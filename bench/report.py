"""Prints saved measurements. Where a program was raced more than once, the newest race of the runners counts."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench import chart, results, tables
from bench.results import Record, Run
from bench.suite import GOALS, KINDS
from bench.symbols import COMPARISONS
from bench.text import layout

LEGEND = """\
Times are medians per call. "vs" is the rival's time over fusee's, ± half the interquartile range over the rounds.
"of limit" is fusee's share of the FMA peak or of the bandwidth, whichever is larger. † marks a held-out program.
"first" is the time of the calls up to a steady one. "+n" after the kernels counts the kinds of operator left to ATen.
Under "changing", a time is that of all 100 calls, compiling included. "cost" is the symbolic time over the constant."""

CHART_LINK = "![The ratio of each program to its rivals]"
"""A page is generated from this link on."""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--markdown", action="store_true", help="print the tables as Markdown")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the ratios into this file")


def show(runs: Sequence[Run], options: argparse.Namespace) -> None:
    records = results.records_of(runs)
    paragraphs = [*(run.setting for run in runs), LEGEND, *_details(records, options.markdown)]
    if summary := list(_summary(records, options.markdown)):
        paragraphs += [_heading("summary", options.markdown), *summary]
    print("\n\n".join(paragraphs))
    if options.chart:
        options.chart.write_text(chart.draw(GOALS, records), encoding="utf-8")


def update_page(records: Sequence[Record], page: Path) -> None:
    """Keeps the text before the chart, and draws that into the SVG file of the page's name."""
    drawing = page.with_suffix(".svg")
    introduction = page.read_text(encoding="utf-8").partition(CHART_LINK)[0].rstrip()
    generated = [f"{CHART_LINK}({drawing.name})", *_summary(records, markdown=True), *_details(records, markdown=True)]
    page.write_text("\n\n".join([introduction, *generated]) + "\n", encoding="utf-8")
    drawing.write_text(chart.draw(GOALS, records), encoding="utf-8")


def _heading(title: str, markdown: bool) -> str:
    return f"### {title}" if markdown else title


def _details(records: Sequence[Record], markdown: bool) -> Iterator[str]:
    for kind in KINDS:
        if own := [record for record in records if record.newest.kind == kind.name]:
            yield _heading(kind.name, markdown)
            for rows in (*tables.speed_tables(own), tables.cost_rows(own), tables.warm_rows(own)):
                if len(rows) > 1:
                    yield layout(rows, markdown)
    for comparison in COMPARISONS:
        if own := [record for record in records if record.newest.kind == comparison.kind.name]:
            yield _heading(comparison.kind.name, markdown)
            yield layout(tables.comparison_rows(comparison, own), markdown)
            yield tables.comparison_verdict(comparison, own)


def _summary(records: Sequence[Record], markdown: bool) -> Iterator[str]:
    if len(rows := tables.summary_rows(GOALS, records)) > 1:
        yield layout(rows, markdown)
    if notes := [*_misses(records), *_failures(records), *_stand_ins(records)]:
        yield "\n".join(f"- {note}" for note in notes)


def _misses(records: Sequence[Record]) -> Iterator[str]:
    for goal in GOALS:
        missed = [score for score in goal.scores(records) if not goal.is_reached(score.figure)]
        if goal.holds_for_each and missed:
            programs = ", ".join(f"{score.program} {goal.describe(score.figure)}" for score in missed)
            yield f"Missing {goal.describe_target()}, for {goal.title}: {programs}."


def _stand_ins(records: Sequence[Record]) -> list[str]:
    notes = (
        f"On {record.title}, the summary compares with {goal.stand_in} in place of {goal.rival}."
        for goal in GOALS
        for record in goal.own(records)
        if goal.rival_on(record) != goal.rival
    )
    return list(dict.fromkeys(notes))


def _failures(records: Sequence[Record]) -> Iterator[str]:
    for record in records:
        for race in record.races:
            for runner, failure in race.failures.items():
                if record.race_of(runner) is race:
                    yield f"{runner} failed on {record.title}: {failure.splitlines()[0]}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.report", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="written by `python -m bench --save`, oldest first")
    parser.add_argument("--page", type=Path, metavar="MD", help="also rewrite this page's results, and its chart")
    add_options(parser)
    options = parser.parse_args()
    if missing := [path for path in (*options.files, options.page) if path and not path.is_file()]:
        parser.error(f"there is no file {missing[0]}")
    runs = [run for path in options.files for run in results.load(path)]
    show(runs, options)
    if options.page:
        update_page(results.records_of(runs), options.page)


if __name__ == "__main__":
    main()
