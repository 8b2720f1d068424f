"""Turns reports into one self-contained page. All text goes through `escape`, and none of it into the script."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from types import SimpleNamespace

from fusee._explain_graph import draw

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


def make_page(reports: Sequence[SimpleNamespace]) -> str:
    style, script = (Path(__file__).with_suffix(suffix).read_text(encoding="utf-8") for suffix in (".css", ".js"))
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{escape(reports[0].name)} · fusee</title><style>{style}</style></head>\n"
        f"<body>{''.join(map(_report, reports))}<script>{script}</script></body></html>\n"
    )


def _paragraphs(sentences: Iterable[str], kind: str) -> str:
    return "".join(f'<p class="{kind}">{escape(sentence)}</p>' for sentence in sentences if sentence)


def _report(report: SimpleNamespace) -> str:
    # A long page opens on the programs that are in use, which are most likely the last trace's.
    last = next((trace for trace in reversed(report.traces) if trace.programs), None)
    return (
        f"<article><h1>{escape(report.name)}</h1>{_paragraphs([report.summary, report.machine], 'faint')}"
        f"{_paragraphs(report.eager_calls, 'warning')}"
        f"{''.join(_trace(trace, is_open=trace is last) for trace in report.traces)}</article>\n"
    )


def _trace(trace: SimpleNamespace, is_open: bool) -> str:
    return (
        f'<section class="trace"><h2>{escape(trace.heading)}: <span class="reason">{escape(trace.reason)}</span></h2>'
        f"{_paragraphs(trace.notes, 'warning')}"
        f"{''.join(_program(program, is_open) for program in trace.programs)}</section>\n"
    )


def _program(program: SimpleNamespace, is_open: bool) -> str:
    longest = max((kernel.seconds for kernel in program.kernels), default=0) or 1
    kernels = [
        _kernel(kernel, index, kernel.seconds / longest, is_open=len(program.kernels) == 1)
        for index, kernel in enumerate(program.kernels)
    ]
    columns = "<span>kernel</span><span>runs</span><span>time</span><span>limit</span>" if kernels else ""
    return (
        f'<details class="program"{" open" * is_open}><summary>{escape(program.heading)}</summary>'
        f"{_paragraphs([program.reason and f'It was compiled because {program.reason}.'], 'faint')}"
        f'<div class="panes"><div class="pane">{draw(program)}</div>'
        f'<div class="pane kernels"><div class="columns faint">{columns}</div>{"".join(kernels)}</div>'
        "</div></details>\n"
    )


def _kernel(kernel: SimpleNamespace, index: int, length: float, is_open: bool) -> str:
    facts = {
        "Operators": ", ".join(kernel.operators),
        "Lines": kernel.locations,
        "Result": kernel.type,
        "One run": f"{kernel.time_of_run}, {_amount(kernel.bytes, 'B')}, {_amount(kernel.flops, 'FLOP')}",
    }
    rows = "".join(f"<dt>{name}</dt><dd>{escape(value)}</dd>" for name, value in facts.items() if value)
    return (
        f'<details class="kernel" data-kernel="{index}"{" open" * is_open}>'
        f'<summary class="columns" style="--length: {length:.1%}"><code>{escape(kernel.name)}</code>'
        f"<span>{kernel.runs}</span><span>{escape(kernel.time)}</span><span>{escape(kernel.limit)}</span></summary>"
        f'<dl>{rows}</dl><h3>Loops</h3><pre class="loops">{escape(kernel.loops)}</pre>'
        f'<h3>Assembly</h3><pre class="assembly">{escape(kernel.assembly)}</pre></details>\n'
    )


def _amount(number: float, unit: str) -> str:
    power = sum(number >= 999.5 * 1000**each for each in range(4))
    return f"{number / 1000**power:.3g} {['', 'k', 'M', 'G', 'T'][power]}{unit}"
