"""Draws each program's speed against each rival as a dot on a logarithmic axis, in SVG."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bench.goals import Goal, Score, speed
from bench.results import Record
from bench.text import factor

WIDTH, LEFT, RIGHT, TOP, ROW = 800, 260, 730, 56, 28
TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
# The chart brings its own background, since no colour of text reads well on both light and dark pages.
PAPER, INK, GRID, WIN, LOSS = "#ffffff", "#24292f", "#d8dee4", "#0969da", "#d1470b"
LEGEND = "A dot is a program: hollow if held out, orange if fusee is slower. A bar is the geometric mean."


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float

    def __call__(self, ratio: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * math.log(ratio / self.low) / math.log(self.high / self.low), 1)


def draw(goals: Sequence[Goal], records: Sequence[Record]) -> str:
    shown = [goal for goal in goals if goal.measure is speed and not goal.holds_for_each]
    rows = [(goal, scores) for goal in shown if (scores := goal.scores(records))]
    ratios = [1, *(score.figure for _, scores in rows for score in scores)]
    axis = _Axis(min(ratios) / 1.25, max(ratios) * 1.25)
    bottom = TOP + ROW * len(rows)
    height = bottom + 52
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" '
        'font-family="sans-serif" font-size="13">',
        f'<rect width="{WIDTH}" height="{height}" rx="6" fill="{PAPER}"/>',
        _text(WIDTH / 2, 26, "The rival's time over fusee's: further right is better", "middle"),
        _text(WIDTH - 16, TOP - 4, "mean", "end"),
        *_grid(axis, bottom),
        *(element for index, row in enumerate(rows) for element in _row(axis, TOP + ROW * (index + 0.5), *row)),
        _text(WIDTH / 2, bottom + 40, LEGEND, "middle"),
    ]
    return "\n".join([*elements, "</svg>\n"])


def _grid(axis: _Axis, bottom: float) -> Iterator[str]:
    for tick in TICKS:
        if axis.low <= tick <= axis.high:
            yield _upright(axis(tick), TOP, bottom, INK if tick == 1 else GRID, width=1)
            yield _text(axis(tick), bottom + 16, f"{tick:g}x", "middle")


def _row(axis: _Axis, y: float, goal: Goal, scores: Sequence[Score]) -> Iterator[str]:
    yield _text(LEFT - 10, y + 4, goal.title, "end")
    for index, score in enumerate(sorted(scores, key=lambda score: score.figure)):
        colour = WIN if score.figure >= 1 else LOSS
        offset = 6 * ((index + 1) % 3 - 1)  # Keeps neighbours from hiding each other.
        fill = PAPER if score.held_out else colour
        yield f'<circle cx="{axis(score.figure)}" cy="{y + offset}" r="2.5" fill="{fill}" stroke="{colour}"/>'
    mean = goal.result(scores)
    yield _upright(axis(mean), y - 10, y + 10, INK, width=2)
    yield _text(WIDTH - 16, y + 4, factor(mean), "end")


def _upright(x: float, top: float, bottom: float, colour: str, width: int) -> str:
    return f'<line x1="{x}" y1="{top}" x2="{x}" y2="{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def _text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{INK}">{words}</text>'
