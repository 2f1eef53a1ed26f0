"""The project's Markdown pages, parsed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
FILE_NAME = re.compile(r"`([\w./-]+\.(?:yaml|csv))`:$")


@dataclass
class Block:
    language: str
    text: str
    line: int  # of the opening fence, from 1
    heading: str  # the nearest above it
    file_name: str | None  # where the paragraph before it ends with one, as in "Save this as `policy.yaml`:"


class Page:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = str(path.relative_to(ROOT))
        self.text = path.read_text()
        self._tokens = MarkdownIt().enable("table").parse(self.text)

    def __repr__(self) -> str:
        return self.name

    def blocks(self, *languages: str) -> Iterator[Block]:
        """All of them, if no language is given."""
        heading = paragraph = ""
        for index, token in enumerate(self._tokens):
            if token.type == "heading_open":
                heading = self._tokens[index + 1].content
            if token.type == "inline":
                paragraph = token.content
            if token.type != "fence":
                continue
            assert token.map
            named = FILE_NAME.search(paragraph)
            paragraph = ""
            if not languages or token.info in languages:
                yield Block(token.info, token.content, token.map[0] + 1, heading, named[1] if named else None)

    def links(self) -> list[str]:
        children = [child for token in self._tokens for child in token.children or []]
        return [str(target) for child in children if (target := child.attrGet("href") or child.attrGet("src"))]

    def headings(self) -> list[str]:
        return [self._tokens[index + 1].content for index, token in enumerate(self._tokens) if token.type == "heading_open"]

    def anchors(self) -> set[str]:
        """As GitHub makes them."""
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in self.headings()}

    def section(self, heading: str) -> str:
        """What stands under that second-level heading."""
        return self.text.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def page(name: str) -> Page:
    return Page(ROOT / name)


MANUAL = [page("README.md"), *map(Page, sorted((ROOT / "docs").rglob("*.md")))]
