"""The parts of a Markdown page that tests hold to account: its code blocks, links, anchors and tables."""

import dataclasses
import re
from pathlib import Path

_FENCE = re.compile(r"^( *)```(\S*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


@dataclasses.dataclass(frozen=True)
class Block:
    language: str
    code: str
    #: How many lines of the page come before the code.
    offset: int
    #: The text block that directly follows it, if any.
    output: str


class Page:
    def __init__(self, path: Path) -> None:
        self.text = path.read_text()
        self.prose = _FENCE.sub("", self.text)

    def blocks(self, language: str) -> list[Block]:
        return [self._block(fence) for fence in _FENCE.finditer(self.text) if fence[2] == language]

    def links(self) -> list[str]:
        """Those within the repository."""
        without_code = re.sub(r"`[^`]*`", "", self.prose)
        return [link for link in re.findall(r"\]\(([^)]+)\)", without_code) if "://" not in link]

    def anchors(self) -> set[str]:
        """As GitHub makes them of headings."""
        headings = re.findall(r"^#+ (.*)", self.prose, re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    def rows(self) -> list[list[str]]:
        """The cells of all its tables."""
        return [
            [cell.strip() for cell in row.split("|")] for row in re.findall(r"^\|(.*)\|$", self.prose, re.MULTILINE)
        ]

    def _block(self, fence: re.Match[str]) -> Block:
        following = _FENCE.search(self.text, fence.end())
        is_output = following and following[2] == "text" and self.text[fence.end() : following.start()].isspace()
        code = re.sub(f"^{fence[1]}", "", fence[3], flags=re.MULTILINE)
        return Block(fence[2], code, self.text.count("\n", 0, fence.start(3)), following[3] if is_output else "")
