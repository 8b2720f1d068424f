"""The manual says what the code does.

- A page's `python` blocks run in order, as one module. Each must print the `text` block that directly follows it, or
  else nothing. There `...` matches anything, and white space is not compared. An `EagerWarning` or an exception counts
  as output.
- A `cpp` block is a quotation from a file that is built, in which a line `// ...` skips ahead.
- Signatures and fragments are fenced as `py` or `c++`, and are not checked.
"""

import contextlib
import functools
import io
import os
import re
import sys
import types
import warnings
from pathlib import Path
from unittest import mock

import pytest
import torch

import fusee
from pages import Page

ROOT = Path(__file__).parents[2]
each_page = pytest.mark.parametrize("path", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name)


@functools.cache
def sources(folder):
    return {path: path.read_text() for pattern in ("*.h", "*.cpp") for path in (ROOT / folder).rglob(pattern)}


def pattern_of(text, gap):
    return ".*".join(re.escape("".join(part.split())) for part in text.split(gap))


def show_eager_warning(message, category, *_):
    if category is fusee.EagerWarning:
        print(f"EagerWarning: {message}")


def output_of(code, module):
    with contextlib.redirect_stdout(io.StringIO()) as output, warnings.catch_warnings(action="always"):
        warnings.showwarning = show_eager_warning
        try:
            exec(code, vars(module))
        except Exception as error:
            print(f"{'fusee.' if isinstance(error, fusee.Error) else ''}{type(error).__name__}: {error}")
    return output.getvalue()


@each_page
def test_python_examples_print_what_the_page_says(path, tmp_path, monkeypatch):
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ), torch.enable_grad():
        for block in Page(path).blocks("python"):
            output = output_of(compile("\n" * block.offset + block.code, path, "exec"), module)
            is_as_stated = re.fullmatch(pattern_of(block.output, "..."), "".join(output.split()))
            assert is_as_stated, f"the block at {path.name}:{block.offset} prints:\n{output}"


@each_page
def test_cpp_examples_are_quoted_from_code_that_is_built(path):
    for block in Page(path).blocks("cpp"):
        quotation = re.compile(pattern_of(block.code, "// ..."))
        texts = (text for folder in ("examples", "src/ops/families") for text in sources(folder).values())
        assert any(quotation.search("".join(text.split())) for text in texts), (
            f"the block at {path.name}:{block.offset}"
        )


@each_page
def test_links_lead_somewhere(path):
    for link in Page(path).links():
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        assert target.exists(), link
        assert not anchor or anchor in Page(target).anchors(), link


@each_page
def test_named_paths_exist(path):
    folders = "bench|cmake|docs|examples|include|python|scripts|src|tests"
    named = re.findall(rf"`((?:{folders})/[\w./*-]+)`", Page(path).prose)
    assert [name for name in named if not any(ROOT.glob(name))] == []


def test_the_readme_lists_every_page():
    pages = {f"docs/{path.name}" for path in ROOT.glob("docs/*.md")}
    assert pages - set(Page(ROOT / "README.md").links()) == set()


def test_the_reference_has_every_public_name_and_variable():
    code = "".join(text for folder in ("src", "python") for text in sources(folder).values())
    names = [*(f"fusee.{name}" for name in fusee.__all__), *re.findall(r'"(FUSEE_[A-Z_]+)"', code)]
    reference = Page(ROOT / "docs/reference.md").text
    assert [name for name in names if not re.search(rf"{name}\b", reference)] == []


@pytest.mark.parametrize("folder", sorted(path.name for path in (ROOT / "src").iterdir()))
def test_a_folder_includes_only_what_the_architecture_allows(folder):
    (row,) = (row for row in Page(ROOT / "docs/architecture.md").rows() if row[0] == f"`src/{folder}`" and row[2:])
    allowed = {folder, "fusee", "scalar", "support", "sym", *row[-1].split(", ")}
    includes = [
        f"{path.name} includes {used}/"
        for path, text in sources(f"src/{folder}").items()
        for used in re.findall(r'#include "(\w+)/', text)
        if used not in allowed
    ]
    assert includes == []
