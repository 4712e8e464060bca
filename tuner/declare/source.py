"""OpenCL sources, with their includes written out and their comments removed."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tuner.errors import InputError
from tuner.files import read_text
from tuner.paths import data_dir

MAX_SOURCE_BYTES = 16 << 20

_STRING_OR_COMMENT = re.compile(
    r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|//(?:\\\n|[^\n])*|/\*.*?\*/""", re.DOTALL
)
_BLANK_BY_PUNCTUATION = re.compile(r'("(?:\\.|[^"\\\n])*")|[ \t]+(?=[;,)])|(?<=[;,(])[ \t]+')
_INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)"')
_ONCE = re.compile(r"\s*#\s*pragma\s+once\b")


@dataclass(frozen=True, eq=False)
class Source:
    """A self-contained program text. `#line` directives keep compiler messages readable."""

    text: str

    @classmethod
    def read(cls, path: Path) -> "Source":
        return cls.of(read_text(path, MAX_SOURCE_BYTES), path)

    @classmethod
    def of(cls, text: str, path: Path) -> "Source":
        """Expand a text whose includes are beside `path`, or among the built-in kernels."""
        return cls("\n".join(_expand(text, path.resolve(), set())) + "\n")

    @cached_property
    def tokens(self) -> str:
        """The text without what cannot matter to the compiler."""
        text = _BLANK_BY_PUNCTUATION.sub(lambda match: match[1] or "", self.text)
        lines = (" ".join(line.split()) for line in text.splitlines())
        return "\n".join(line for line in lines if line and not line.startswith("#line "))

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(r"[A-Za-z_]\w*", self.text))


def _expand(text: str, path: Path, closed: set[Path]) -> list[str]:
    """`closed` holds the files that are being expanded, and those marked `#pragma once`."""
    name = re.sub(r"[^\w.-]", "_", path.name, flags=re.ASCII)
    lines, once = [f'#line 1 "{name}"'], False
    closed.add(path)
    for number, line in enumerate(_STRING_OR_COMMENT.sub(_blank, text).split("\n"), 1):
        if _ONCE.match(line):
            once = True
            lines.append("")
        elif include := _INCLUDE.match(line):
            found = _locate(include[1], path, number)
            if found not in closed:
                lines += _expand(read_text(found, MAX_SOURCE_BYTES), found, closed)
            lines.append(f'#line {number + 1} "{name}"')
        else:
            lines.append(line.rstrip())
    if not once:
        closed.discard(path)
    return lines


def _blank(match: re.Match[str]) -> str:
    if match[0][0] != "/":
        return match[0]
    return " " + "\\\n" * match[0].count("\n")  # keeps line numbers, also inside a macro


def _locate(name: str, includer: Path, line: int) -> Path:
    for folder in (includer.parent, data_dir("kernels")):
        if (folder / name).is_file():
            return (folder / name).resolve()
    raise InputError(f"{includer}, line {line}: cannot find the included file {name!r}")
