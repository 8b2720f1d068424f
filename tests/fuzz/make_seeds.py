"""Writes the fuzzers' dictionaries, and small saved functions as their seeds: make_seeds.py FOLDER."""

import math
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

import fusee

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tests/python"))
import envelope  # noqa: E402


def shapes(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    if x.size(0) % 2 == 0 and x.size(0) != 10:
        x = x.view(-1, 2 * x.size(1))[1:]
    return torch.cat([x.flatten(), y[: x.size(0) // 2]])


def numbers(x: torch.Tensor, rate: float, options: dict[str, Any]) -> tuple[torch.Tensor, float]:
    return x * math.sqrt(rate) if rate < 1 else x, rate + options["steps"]


def data(x: torch.Tensor) -> torch.Tensor:
    rows = x.nonzero()
    return rows * x.sum().item() if bool((x > -9).all()) else rows


def writes(x: torch.Tensor, index: torch.Tensor) -> list[torch.Tensor]:
    x[1:, 0] += torch.tensor([1.5, math.nan])
    return [x.t(), F.gelu(x[:, index], approximate="tanh").to(torch.bfloat16), torch.rand_like(x)]


def training_step() -> Callable[[torch.Tensor], torch.Tensor]:
    model = torch.nn.Linear(2, 1)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, foreach=True)

    def step(x: torch.Tensor) -> torch.Tensor:
        optimiser.zero_grad()
        loss: torch.Tensor = model(x).sum()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        return loss.detach()

    return step


def saved_files() -> Iterator[bytes]:
    shared = torch.ones(6)
    calls: list[tuple[Callable[..., Any], tuple[Any, ...], bool]] = [
        (shapes, (torch.ones(6, 5), torch.ones(7)), True),
        (numbers, (torch.ones(3), 0.5, {"steps": 2, "name": "a", "dtype": torch.int8}), True),
        (data, (torch.ones(5),), True),
        (writes, (torch.ones(3, 2), torch.tensor([1])), False),
        (lambda a, b: a.add_(1) * b, (shared[:4], shared[2:]), False),
        (
            torch.nn.Sequential(torch.nn.Conv1d(1, 2, 2), torch.nn.BatchNorm1d(2)).requires_grad_(False),
            (torch.ones(2, 1, 3),),
            False,
        ),
        (training_step(), (torch.ones(3, 2),), False),
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "seed"
        for function, args, dynamic in calls:
            compiled = fusee.compile(function, dynamic=dynamic, strict=True)
            for _ in range(3):
                compiled(*args)
            fusee.save(compiled, path)
            yield path.read_bytes()


def write_corpus(folder: Path, seeds: Iterable[bytes], sources: Iterable[Path]) -> None:
    """The dictionary has the short string literals of the readers' sources."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / f"seed-{number}").write_bytes(seed)
    words = {word for source in sources for word in re.findall(r'"[^"\\\s/]{2,24}"', source.read_text())}
    words |= {f'"{number}"' for number in (-(2**63), -1, 2**31, 2**48, 2**62, 2**63 - 1)}
    folder.with_suffix(".dict").write_text("\n".join(sorted(words)) + "\n")


def main(folder: Path) -> None:
    files = list(saved_files())
    archives = [envelope.unpack(file) for file in files]
    graphs = [block for _, blocks in archives for block in blocks if b"\nreturn" in block]
    # Those of the tests have the kinds of node that only lowering makes.
    graphs += re.findall(rb'R"\((.*?)\)";', (ROOT / "tests/cpp/graph_text_test.cpp").read_bytes(), re.DOTALL)
    write_corpus(folder / "graph", graphs, [*ROOT.glob("src/graph/*.cpp"), *ROOT.glob("src/sym/*.cpp")])
    parts = [b"\0".join(part.replace(b"\0", b" ") for part in (manifest, *blocks)) for manifest, blocks in archives]
    write_corpus(folder / "file", [files[0], *parts], ROOT.glob("src/store/*"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
