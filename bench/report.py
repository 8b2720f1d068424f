"""Prints saved measurements. Where a program was raced more than once, the newest race of the runners counts."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench import chart, results, tables
from bench.results import Record, Run
from bench.suite import GOALS, KINDS
from bench.symbols import COMPARISONS
from bench.text import factor, layout

LEGEND = """\
Times are medians per call. "vs" is the rival's time over fusee's, ± half the interquartile range over the rounds.
"of limit" is fusee's share of the FMA peak or of the bandwidth, whichever is larger. † marks a held-out program.
"first" is the time of the first two calls. "+n" after the kernels counts the kinds of operator left to ATen.
Under "changing", a time is that of all 100 calls, compiling included. "cost" is the symbolic time over the constant."""


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--markdown", action="store_true", help="print the tables as Markdown")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the ratios into this file")


def show(runs: Sequence[Run], options: argparse.Namespace) -> None:
    records = results.records_of(runs)
    print("\n\n".join([*(run.setting for run in runs), LEGEND, *_paragraphs(records, options.markdown)]))
    if options.chart:
        options.chart.write_text(chart.draw(GOALS, records), encoding="utf-8")


def _paragraphs(records: Sequence[Record], markdown: bool) -> Iterator[str]:
    heading = "### " if markdown else ""
    for kind in KINDS:
        if own := [record for record in records if record.newest.kind == kind.name]:
            yield heading + kind.name
            for rows in (tables.speed_rows(own), tables.frozen_rows(own), tables.cost_rows(own)):
                if len(rows) > 1:
                    yield layout(rows, markdown)
    for comparison in COMPARISONS:
        if own := [record for record in records if record.newest.kind == comparison.kind.name]:
            yield heading + comparison.kind.name
            yield layout(tables.comparison_rows(comparison, own), markdown)
            yield tables.comparison_verdict(comparison, own)
    if len(rows := tables.summary_rows(GOALS, records)) > 1:
        yield heading + "summary"
        yield layout(rows, markdown)
    if notes := [*_losses(records), *_failures(records)]:
        yield "\n".join(f"- {note}" for note in notes)


def _losses(records: Sequence[Record]) -> Iterator[str]:
    for goal in GOALS:
        if goal.holds_for_each and (lost := [score for score in goal.scores(records) if score.ratio < 1]):
            programs = ", ".join(f"{score.program} {factor(score.ratio)}" for score in lost)
            yield f"Below 1x, for {goal.subject} vs {goal.rival}: {programs}."


def _failures(records: Sequence[Record]) -> Iterator[str]:
    for record in records:
        for race in record.races:
            for runner, failure in race.failures.items():
                if record.race_of(runner) is race:
                    yield f"{runner} failed on {race.program} ({race.kind}): {failure.splitlines()[0]}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.report", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="written by `python -m bench --save`, oldest first")
    add_options(parser)
    options = parser.parse_args()
    if missing := [path for path in options.files if not path.is_file()]:
        parser.error(f"there is no file {missing[0]}")
    show([run for path in options.files for run in results.load(path)], options)


if __name__ == "__main__":
    main()
