"""Runs PyTorch's operator samples in five dtypes and with gradients, and writes the table of the outcomes.

Run it as `python -m scripts.operator_table docs/operators.md`; it fails if any answer is wrong.
With --match or --columns it runs only those cells, and keeps the others as the page has them.
"""

import argparse
import collections
import re
import sys
from collections.abc import Iterable
from pathlib import Path

import torch

from scripts.opinfo import Outcome, Verdict, outcomes, parse_options

#: For each column, the word for each operator.
Cells = dict[str, dict[str, str]]

DTYPES = ["float32", "float64", "bfloat16", "int64", "bool"]
# For each column, the options of its runs.
COLUMNS = {
    **{dtype: [f"--dtype {dtype}", f"--dtype {dtype} --noncontiguous"] for dtype in DTYPES},
    "gradient": ["--gradients inside --noncontiguous", "--gradients outside"],
    "second gradient": [
        f"--dtype float64 --samples 8 --gradients {places}"
        for places in ("inside,inside", "inside,outside", "outside,outside")
    ],
}
WORDS = {Verdict.GENERATED: "generated", Verdict.COMPILED: "ATen", Verdict.EAGER: "eager", Verdict.WRONG: "wrong"}
NOT_RUN = "?"
INTRODUCTION = """\
# Operators

This table comes from PyTorch {version}'s own samples of each operator (OpInfo). Each sample is traced on one set of
values and replayed on another, contiguous and not, and compared with eager. The foreach operators and the fused
optimisers are not among these samples; `make test` covers them. An operator gets its worst outcome:

- **generated**: compiled, with no call into ATen;
- **ATen**: compiled, but at least one sample calls an ATen kernel;
- **eager**: at least one sample runs eagerly, with a warning;
- **wrong**: some element is outside `torch.testing.assert_close`'s defaults, and further from float64 than eager's.

A blank means that eager runs no such sample, and `?` that the cell has not been run. Rounding alone can be counted as
wrong, where a sample chains many operators and its terms cancel: `multi_head_attention_forward` sums terms in the
hundreds to results near 1.

The gradient is for float32, with the backward pass inside the compiled function and outside of it. The second gradient
is for float64 and up to 8 samples, with both passes inside, the first inside, and both outside. Either column appears
once it has been run.

`make operators` writes the whole page, in half an hour. After a change to a few operators, refresh just their cells.
The others keep the outcome of the last run that covered them, and so may be older than the code.

```sh
.venv/bin/python -m scripts.operator_table docs/operators.md --match 'softmax|^gelu' --columns float32 gradient
```
"""


def survey(runs: list[str], match: str) -> dict[str, str]:
    worst: dict[str, Outcome] = {}
    for options in runs:
        print("Running", options, flush=True)
        for name, outcome in outcomes(parse_options([*options.split(), f"--match={match}"])):
            worst[name] = max(outcome, worst.get(name, outcome))
            if outcome.verdict == Verdict.WRONG:
                print(f"  {name} is wrong: {outcome.detail}", flush=True)
    return {name: WORDS[outcome.verdict] for name, outcome in worst.items() if outcome.verdict in WORDS}


def read_cells(text: str) -> Cells:
    lines = text[text.index("| Operator |") :].splitlines()
    titles, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines)
    return {title: {row[0]: row[index] for row in rows} for index, title in enumerate(titles) if index > 0}


def names_in(cells: Cells) -> list[str]:
    return sorted(
        {name for words in cells.values() for name, word in words.items() if word}, key=lambda n: (n.lower(), n)
    )


def update(cells: Cells, column: str, match: str, words: dict[str, str]) -> None:
    """`words` takes the place of the column's cells whose operators match."""
    old = cells.get(column, dict.fromkeys(names_in(cells), NOT_RUN))
    cells[column] = {name: word for name, word in old.items() if not re.search(match, name)} | words


def table(titles: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in [titles, ["---"] * len(titles), *rows])


def page(cells: Cells) -> str:
    columns = [column for column in COLUMNS if column in cells]
    counts = [collections.Counter(cells[column].values()) for column in columns]
    words = [*WORDS.values(), *([NOT_RUN] if any(count[NOT_RUN] for count in counts) else [])]
    totals = [[word, *(str(count[word]) for count in counts)] for word in words]
    rows = [[f"`{name}`", *(cells[column].get(name, "") for column in columns)] for name in names_in(cells)]
    introduction = INTRODUCTION.format(version=torch.__version__.split("+")[0])
    return "\n".join([introduction, table(["Outcome", *columns], totals), table(["Operator", *columns], rows)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("--match", default="", help="only the operators whose name matches this pattern")
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=COLUMNS)
    options = parser.parse_args()
    cells = read_cells(options.page.read_text()) if options.page.exists() else {}
    is_wrong = False
    for column in options.columns:
        words = survey(COLUMNS[column], options.match)
        is_wrong |= WORDS[Verdict.WRONG] in words.values()
        update(cells, column, options.match, words)
        options.page.write_text(page(cells))
    return int(is_wrong)


if __name__ == "__main__":
    sys.exit(main())
