"""The page of fusee.explain, checked by parsing it."""

from html.parser import HTMLParser
from types import SimpleNamespace

import pytest
import torch
from torch import ones

import fusee

HOSTILE = "</script><img src=x onerror='a'>&amp;\"é"


class Page(HTMLParser):
    """Has every element, with all the text inside it. Checks that they nest."""

    def __init__(self, text):
        super().__init__()
        self.elements, self.unclosed = [], []
        self.feed(text)
        assert not self.unclosed

    def handle_starttag(self, tag, attrs):
        self.elements.append(SimpleNamespace(tag=tag, attributes=dict(attrs), text=""))
        if tag != "meta":
            self.unclosed.append(self.elements[-1])

    def handle_endtag(self, tag):
        assert self.unclosed.pop().tag == tag

    def handle_data(self, data):
        for element in self.unclosed:
            element.text += data

    def find(self, name):
        """By tag or class."""
        return [each for each in self.elements if name in [each.tag, *each.attributes.get("class", "").split()]]


def page_of(compiled, folder):
    path = folder / "a page é.html"
    fusee.explain(compiled).save_html(path)
    return Page(path.read_text(encoding="utf-8"))


def test_the_page_draws_the_groups_and_has_each_kernel(tmp_path):
    compiled = fusee.compile(lambda x, bias: (x + bias).tanh().sort().values * x)
    compiled(ones(64), ones(64))
    page = page_of(compiled, tmp_path)
    assert [step.attributes["class"] for step in page.find("step")] == ["step fused", "step aten", "step fused"]
    assert [each.text.split(" -> ")[0] for each in page.find("operator")] == [
        "aten::add.Tensor(x, bias)",
        "aten::tanh()",
        "aten::sort()",
        "aten::mul.Tensor(x)",
    ]
    assert (len(page.find("path")), len(page.find("returned"))) == (3, 1)
    kernels = {kernel.attributes["data-kernel"]: kernel.text for kernel in page.find("kernel")}
    assert kernels[page.find("fused")[0].attributes["data-kernel"]].startswith("fusee::add_tanh")
    assert ["for " in loops.text and " = load " in loops.text for loops in page.find("loops")] == [True, True]
    assert ["\tret" in assembly.text for assembly in page.find("assembly")] == [True, True]
    assert not any({"src", "href"} & set(element.attributes) for element in page.elements)
    assert "url(" not in page.find("style")[0].text


def test_edges_that_find_no_lane_are_named(tmp_path):
    def run(x):
        parts = [x := x.sort().values for _ in range(15)]
        return torch.stack(parts)

    compiled = fusee.compile(run)
    compiled(ones(4))
    assert "(step 1, step 2, step 3, step 4)" in page_of(compiled, tmp_path).find("operator")[-1].text


def test_the_users_text_stays_text(tmp_path):
    names = {"torch": torch}
    exec(compile("def run(batch, word): return sum(batch.values()).sort()", "<b>&'\".py", "exec"), names)
    names["run"].__name__ = HOSTILE
    compiled = fusee.compile(names["run"])
    for word in ("", "</script><i>"):
        compiled({"<u>": ones(2)}, word)
    page = page_of(compiled, tmp_path)
    assert [len(page.find(tag)) for tag in ("script", "img", "b", "i", "u")] == [1, 0, 0, 0, 0]
    assert page.find("h1")[0].text == HOSTILE + "()"
    assert page.find("reason")[1].text == "word is '</script><i>', and was ''"
    assert page.find("operator")[0].text.startswith("aten::add.Tensor(batch['<u>']) -> f32[2] <b>&'\".py:1")


def test_a_notebook_gets_the_page_in_a_frame(tmp_path):
    explanation = fusee.explain(fusee.compile(torch.neg))
    cell = Page(explanation._repr_html_())
    assert [element.tag for element in cell.elements] == ["div", "iframe"]
    explanation.save_html(str(tmp_path / "page.html"))
    assert cell.find("iframe")[0].attributes["srcdoc"] == (tmp_path / "page.html").read_text(encoding="utf-8")
    with pytest.raises(FileNotFoundError, match="absent"):
        explanation.save_html(tmp_path / "absent" / "page.html")
