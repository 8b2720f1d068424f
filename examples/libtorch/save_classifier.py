"""Saves a small classifier for serve.cpp, and prints eager's answers for the inputs that serve.cpp uses.

Run it with `python examples/libtorch/save_classifier.py classifier.fusee`.
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn

import fusee

FEATURES = 16


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(FEATURES, 32), nn.GELU(), nn.Linear(32, 3))

    def forward(self, x: Tensor, temperature: float) -> Tensor:
        return torch.softmax(self.layers(x) / temperature, dim=-1)


@torch.no_grad()
def save(model: Classifier, path: Path) -> None:
    # With dynamic=True one call is enough: the file takes any number of rows, and any temperature.
    compiled = fusee.compile(model, dynamic=True, strict=True)
    compiled(torch.randn(8, FEATURES), 1.0)
    fusee.save(compiled, path)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    model = Classifier().eval()
    save(model, parser.parse_args(argv).path)
    for rows, temperature in ((1, 0.5), (5, 2.0)):
        x = torch.linspace(-1, 1, rows * FEATURES).view(rows, FEATURES)
        print(f"{rows} row(s):", *(f"{probability:.6f}" for probability in model(x, temperature)[-1].tolist()))


if __name__ == "__main__":
    main()
