"""Runs all of PyTorch's operator samples in five dtypes and with gradients, and writes the table of the outcomes.

Run it as `python -m scripts.operator_table docs/operators.md`; it fails if any answer is wrong.
"""

import argparse
import collections
import sys
from collections.abc import Iterable
from pathlib import Path

import torch

from scripts.opinfo import Outcome, Verdict, outcomes, parse_options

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
INTRODUCTION = """\
# Operators

`make operators` writes this page from the OpInfo samples of PyTorch {version}. Each sample is traced on one set of
values and replayed on another, contiguous and not, and compared with eager. An operator gets its worst outcome:

- **generated**: compiled, with no call into ATen;
- **ATen**: compiled, but at least one sample calls an ATen kernel;
- **eager**: at least one sample runs eagerly, with a warning;
- **wrong**: some element is outside `torch.testing.assert_close`'s defaults, and further from float64 than eager's.

The gradient column is for float32, with the backward pass inside the compiled function and outside of it. The second
gradient is for float64 and up to 8 samples, with both passes inside, the first inside, and both outside.

A blank means that eager runs no such sample. Rounding alone can be counted as wrong, where a sample chains many
operators and its terms cancel: `multi_head_attention_forward` sums terms in the hundreds to results near 1.
"""


def survey(runs: list[str]) -> dict[str, Verdict]:
    worst: dict[str, Outcome] = {}
    for options in runs:
        print("Running", options, flush=True)
        for name, outcome in outcomes(parse_options(options.split())):
            worst[name] = max(outcome, worst.get(name, outcome))
            if outcome.verdict == Verdict.WRONG:
                print(f"  {name} is wrong: {outcome.detail}", flush=True)
    return {name: outcome.verdict for name, outcome in worst.items() if outcome.verdict in WORDS}


def table(title: str, rows: Iterable[list[str]]) -> str:
    lines = [[title, *COLUMNS], ["---"] * (len(COLUMNS) + 1), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def page(surveys: list[dict[str, Verdict]]) -> str:
    counts = [collections.Counter(verdicts.values()) for verdicts in surveys]
    totals = [[word, *(str(count[verdict]) for count in counts)] for verdict, word in WORDS.items()]
    names = sorted({name for verdicts in surveys for name in verdicts}, key=str.lower)
    rows = [[f"`{name}`", *(WORDS[each[name]] if name in each else "" for each in surveys)] for name in names]
    introduction = INTRODUCTION.format(version=torch.__version__.split("+")[0])
    return "\n".join([introduction, table("Outcome", totals), table("Operator", rows)])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    path = parser.parse_args().page
    surveys = [survey(runs) for runs in COLUMNS.values()]
    path.write_text(page(surveys))
    return 1 if any(Verdict.WRONG in verdicts.values() for verdicts in surveys) else 0


if __name__ == "__main__":
    sys.exit(main())
