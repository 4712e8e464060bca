"""Workloads as CSV: a column per problem key, and optionally `kernel`, `name` and `count`."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path

from tuner.errors import InputError
from tuner.files import read_text
from tuner.workload.layer import Layer
from tuner.workload.reading import MAX_BYTES, Reading
from tuner.workload.rows import RowReader, lacking, meaning, plain

_DELIMITERS = ",;\t| "
_TITLE_LINES = 50  # how far down the header may be
_WIDEST = 1000  # columns
# What spreadsheets make of a whole number: ="1024", '1024 and, with a decimal comma, 1024,0.
_DRESSED = re.compile(r"""="(\d+)"|'(\d+)|(\d+),00?""")
_POWER = re.compile(r"\d\.(\d{1,12})[eE]\+?(\d\d?)")


def read_csv(path: Path, reading: Reading) -> list[Layer]:
    lines = io.StringIO(read_text(path, MAX_BYTES)).readlines()
    reader = RowReader(reading)
    start, delimiter, header = _find_header(path, lines, reader)
    keyed = [
        any(meaning(k, h) in (*k.keys, *k.shorthands) for k in reading.kernels.values())
        for h in header
    ]
    layers = []
    for number, cells in _rows(path, lines, start + 1, delimiter):
        if not any(cells) or re.match(r"#(?!\d)", cells[0]):
            continue
        if all(plain(cell) == plain(heading) for cell, heading in zip(cells, header, strict=False)):
            continue  # the header again, where files were joined
        if _is_remark(cells, keyed):
            reading.skipped(f"line {number}, which holds no problem")
            continue
        try:
            _check_width(cells, header, delimiter)
            layers.append(reader.layer(list(zip_longest(header, map(_bare, cells), fillvalue=""))))
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    return layers


def _find_header(path: Path, lines: list[str], reader: RowReader) -> tuple[int, str, list[str]]:
    """Return the first line that names a kernel's keys: its index, its delimiter and its cells."""
    best = (0, "")
    for index, line in enumerate(islice(lines, _TITLE_LINES)):
        for delimiter in _DELIMITERS:
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            except csv.Error:
                continue
            cells = [cell.strip() for cell in cells[:_WIDEST]]
            kernel = reader.likeliest(cells)
            missing = lacking(kernel, cells)
            is_prose = delimiter == " " and not all(meaning(kernel, c) for c in cells if plain(c))
            if not missing and not is_prose:
                return index, delimiter, cells
            if missing and (found := sum(bool(meaning(kernel, c)) for c in cells)) > best[0]:
                lacks = f"lacks a column for {', '.join(missing)}, which {kernel.name} needs"
                best = (found, f"{path}, line {index + 1}: the header {lacks}")
    raise InputError(best[1] or f"{path} has no header that names a kernel's keys, such as m,n,k")


def _rows(
    path: Path, lines: list[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    number = start + 1
    try:
        for cells in reader:
            quotes = sum(line.count('"') for line in lines[number - 1 : start + reader.line_num])
            if quotes % 2 and any("\n" in cell for cell in cells):
                raise csv.Error("a quote is not closed")
            yield number, [cell.strip() for cell in cells]
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: {error}") from None


def _is_remark(cells: list[str], keyed: list[bool]) -> bool:
    """Tell a section's title, a footnote or a row of totals from a row with a mistake in it."""
    filled = [cell for cell in cells if cell]
    if plain(filled[0]) in ("total", "totals", "sum", "grandtotal"):
        return True
    if len(filled) > 1 or re.search(r"\d[,;\t|]\s*\d", filled[0]):
        return False
    in_key_column = any(cell and is_key for cell, is_key in zip(cells, keyed, strict=False))
    return not in_key_column or (sum(keyed) > 1 and filled[0][0].isalpha())


def _check_width(cells: list[str], header: list[str], delimiter: str) -> None:
    """An unquoted 1,024 moves every later value into the wrong column."""
    named = max(index for index, heading in enumerate(header) if heading) + 1
    split = delimiter == "," and any(re.fullmatch(r"\d{3}", cell) for cell in cells)
    spilt = any(cells[len(header) :]) or (split and any(cells[named:]))
    if spilt or (
        split and len(cells) > len(header) and any(re.fullmatch(r"0\d\d", c) for c in cells)
    ):
        hint = '; write 1,024 as 1024 or "1,024"' if split else ""
        raise InputError(f"it has {len(cells)} values, and the header {named} names{hint}")


def _bare(cell: str) -> str:
    # 1.024E+03 is exact, while 1.10E+04 may be any of a hundred numbers.
    if (power := _POWER.fullmatch(cell)) and len(power[1]) >= int(power[2]):
        return str(float(cell))
    dressed = _DRESSED.fullmatch(cell)
    return "".join(dressed.groups("")) if dressed else cell
