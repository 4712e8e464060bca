"""The README and docs/, taken apart into blocks, commands and links."""

import re
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str
    file: str | None  # a paragraph that ends in "`name.ext`:" makes the next block that file

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines() if self.language == "sh" else ()
        return [line for line in lines if line.strip() and not line.startswith("#")]


class Page:
    def __init__(self, path):
        self.path, self.name = path, path.relative_to(ROOT).as_posix()
        self.blocks, self.spans, self.links, self.anchors = [], [], [], set()
        tokens, prose = MarkdownIt().enable("table").parse(path.read_text("utf-8")), ""
        for index, token in enumerate(tokens):
            if token.type in ("fence", "code_block"):
                named = re.search(r"`(\w+\.\w+)`:$", prose)
                line, prose = token.map[0] + 1, ""
                self.blocks.append(
                    Block(self.name, line, token.info, token.content, named and named[1])
                )
            elif token.type == "heading_open":
                title = re.sub(r"[^\w\- ]", "", tokens[index + 1].content)
                self.anchors.add(title.lower().replace(" ", "-"))
            elif token.type == "inline":
                prose, parts = token.content, token.children
                self.spans += [part.content for part in parts if part.type == "code_inline"]
                self.links += [p.attrs[a] for p in parts for a in ("href", "src") if a in p.attrs]

    def __str__(self):
        return self.name

    def save_files(self, folder):
        for block in self.blocks:
            if block.file:
                (folder / block.file).write_text(block.text, "utf-8")


PAGES = {
    page.name: page for page in map(Page, [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])
}
BLOCKS = [block for page in PAGES.values() for block in page.blocks]


def blocks_in(*languages):
    return [block for block in BLOCKS if block.language in languages]
