"""Draws a program as SVG: a row for each operator, in the order in which they run, and a box around each step's rows.

Edges run down lanes at the left, as in a log of commits. That reads alike for three operators and for three thousand.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from types import SimpleNamespace

_ROW = 20
_HEAD = 24
_GAP = 10
_LANE = 9
_WIDTH = 600
#: A training step has hundreds of long edges. Those that find no lane are named beside their readers.
_MAX_LANES = 10
_MAX_LABEL = 58


@dataclass
class _Row:
    operator: SimpleNamespace
    step: int
    y: int
    readers: list[int]
    #: For its edges to rows other than the next.
    lane: int | None = None


def draw(program: SimpleNamespace) -> str:
    rows, tops = _place_rows(program.steps)
    left = (_assign_lanes(rows) + 1) * _LANE
    labels: list[list[str]] = [[] for _ in program.steps]
    for index, row in enumerate(rows):
        labels[row.step].append(_label(rows, index, left))
    boxes = [_box(program, index, top, left, "".join(labels[index])) for index, top in enumerate(tops[:-1])]
    edges = [_edge(rows, source, reader, left) for source, row in enumerate(rows) for reader in row.readers]
    dots = [_dot(row, left) for row in rows]
    width, height = left + _WIDTH + 2, tops[-1]
    return (
        f'<svg class="graph" role="img" aria-label="The graph, with its fused groups" viewBox="0 0 {width} {height}" '
        f'width="{width}" height="{height}">{"".join(boxes + edges + dots)}</svg>'
    )


def _place_rows(steps: Sequence[SimpleNamespace]) -> tuple[list[_Row], list[int]]:
    """Also gives where each step begins, and where the last one ends."""
    rows: list[_Row] = []
    tops = [2]
    for index, step in enumerate(steps):
        first = tops[-1] + _HEAD + _ROW // 2
        rows += [_Row(operator, index, first + _ROW * at, []) for at, operator in enumerate(step.operators)]
        tops.append(tops[-1] + _box_height(step) + _GAP)
    for index, row in enumerate(rows):
        for operand in row.operator.operands:
            rows[operand].readers.append(index)
    return rows, tops


def _assign_lanes(rows: Sequence[_Row]) -> int:
    """Short edges choose first, so that they get the inner lanes. Gives the number of lanes."""
    spans = {
        index: range(min(index, *row.readers), max(index, *row.readers))
        for index, row in enumerate(rows)
        if any(reader != index + 1 for reader in row.readers)
    }
    taken = [0] * _MAX_LANES  # A bit for each gap between two rows.
    for index in sorted(spans, key=lambda index: len(spans[index])):
        gaps = (1 << spans[index].stop) - (1 << spans[index].start)
        rows[index].lane = lane = next((lane for lane in range(_MAX_LANES) if not taken[lane] & gaps), None)
        if lane is not None:
            taken[lane] |= gaps
    return sum(map(bool, taken))


def _box_height(step: SimpleNamespace) -> int:
    return _HEAD + _ROW * len(step.operators) + 4


def _box(program: SimpleNamespace, index: int, top: int, left: int, labels: str) -> str:
    step = program.steps[index]
    if step.kernel is None:
        attributes, title, note, tip = 'class="step aten"', "ATen", _shorten(step.reason, 68), step.reason
    else:
        kernel = program.kernels[step.kernel]
        attributes = f'class="step fused" data-kernel="{step.kernel}" tabindex="0"'
        title, note, tip = _shorten(kernel.name, _MAX_LABEL), kernel.time_of_run, f"{kernel.name}: {kernel.limit}"
    return (
        f"<g {attributes}><title>{escape(tip)}</title>"
        f'<rect x="{left}" y="{top}" width="{_WIDTH}" height="{_box_height(step)}" rx="6"/>'
        f'<text class="name" x="{left + 26}" y="{top + 16}">'
        f'<tspan class="faint">{index + 1}</tspan> {escape(title)}</text>'
        f'<text class="faint end" x="{left + _WIDTH - 10}" y="{top + 16}">{escape(note)}</text>{labels}</g>'
    )


def _edge(rows: Sequence[_Row], source: int, reader: int, left: int) -> str:
    x, start, end, lane = left + 13, rows[source].y, rows[reader].y, rows[source].lane
    if reader == source + 1:
        return f'<path d="M{x} {start}V{end}"/>'
    if lane is None:
        return ""
    side, bend = left - _LANE * (lane + 1) + 2, 8 if end > start else -8
    turns = f"H{side + 8}Q{side} {start} {side} {start + bend}V{end - bend}Q{side} {end} {side + 8} {end}"
    return f'<path class="lane{lane % 3}" d="M{x} {start}{turns}H{x}"/>'


def _dot(row: _Row, left: int) -> str:
    return (
        f'<circle class="{"returned" if row.operator.is_returned else "inner"}" cx="{left + 13}" cy="{row.y}" r="3.5"/>'
    )


def _label(rows: Sequence[_Row], index: int, left: int) -> str:
    row = rows[index]
    operator = row.operator
    unlinked = [rows[each] for each in operator.operands if rows[each].lane is None and each + 1 != index]
    reads = ", ".join([*operator.inputs, *dict.fromkeys(f"step {each.step + 1}" for each in unlinked)])
    name = _shorten(operator.name.removeprefix("aten::").partition(".")[0], 28)
    location = _shorten(operator.location, 22, keep_end=True)
    room = 76 - len(name) - len(operator.type) - len(location)
    arguments = f"({_shorten(reads, room - 4, keep_end=True)})" if reads and room > 8 else ""
    tip = f"{operator.name}({reads}) -> {operator.type} {operator.location}"
    return (
        f'<g class="operator"><title>{escape(tip)}</title>'
        f'<text x="{left + 26}" y="{row.y + 4}">{escape(name)}<tspan class="reads">{escape(arguments)}</tspan> '
        f'<tspan class="faint">{escape(operator.type)}</tspan></text>'
        f'<text class="faint end" x="{left + _WIDTH - 10}" y="{row.y + 4}">{escape(location)}</text></g>'
    )


def _shorten(text: str, length: int, keep_end: bool = False) -> str:
    if len(text) <= length:
        return text
    return "…" + text[1 - length :] if keep_end else text[: length - 1] + "…"
