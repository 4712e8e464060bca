"""Reads a file of recorded times: CSV or another tuner's JSON, plain or gzipped."""

import codecs
import csv
import gzip
import io
import math
import warnings
import zlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from tuner.errors import InputError, TunerWarning
from tuner.foreign import read_document, read_results

Value = float | str

MAX_BYTES = 128 << 20  # after decompression
_TIME = "time_ms"


@dataclass(frozen=True)
class Recording:
    """The parameters' columns, and each row's time: None where the config failed."""

    path: Path
    columns: dict[str, list[Value]]
    times_ms: list[float | None]


def read_recording(path: Path) -> Recording:
    """Read the columns up to `time_ms` as parameters. Any after it are other results: ignored."""
    if path.name.lower().endswith((".json", ".json.gz")):
        return _read_results(path)
    text = _read_text(path)
    first_line = text.lstrip()[:65536].partition("\n")[0]
    delimiter = max(",;\t", key=first_line.count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    lines = (cells for cells in reader if "".join(cells).strip())
    try:
        header = [name.strip() for name in next(lines, [])]
        names = _parameter_names(path, header)
        recording = Recording(path, {name: [] for name in names}, [])
        for cells in lines:
            if len(cells) < len(header) or "".join(cells[len(header) :]).strip():
                raise csv.Error(f"{len(cells)} cells, but the header has {len(header)}")
            for column, cell in zip(recording.columns.values(), cells, strict=False):
                column.append(_value(cell))
            recording.times_ms.append(_time(cells[len(names)], delimiter))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from None
    if not recording.times_ms:
        raise InputError(f"{path} has a header but no configs")
    return recording


def _read_results(path: Path) -> Recording:
    """Read another tuner's file. One that holds several spaces gives its largest."""
    sets = read_results(read_document(path), path)
    chosen = max(sets, key=lambda found: len(found.results))
    if len(sets) > 1:
        which = f"{chosen.family} {dict(chosen.problem)} on {chosen.device}"
        warnings.warn(f"{path} holds {len(sets)} spaces; using {which}", TunerWarning, stacklevel=2)
    names = dict.fromkeys(name for result in chosen.results for name in result.params)
    columns = {n: [_value(str(r.params.get(n, ""))) for r in chosen.results] for n in names}
    return Recording(path, columns, [r.time_s and 1000 * r.time_s for r in chosen.results])


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            compressed = file.peek(2).startswith(b"\x1f\x8b")
            data = (gzip.GzipFile(fileobj=file) if compressed else file).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {reason}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} holds more than the limit of {MAX_BYTES >> 20} MiB of text")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (at byte {error.start})") from None


def _parameter_names(path: Path, header: list[str]) -> list[str]:
    if not header:
        raise InputError(f"{path} is empty")
    folded = [name.lower() for name in header]
    if _TIME not in folded:
        raise InputError(f"{path} has no {_TIME!r} column; its header is {', '.join(header):.200}")
    names = header[: folded.index(_TIME)]
    if not names:
        raise InputError(f"{path} has no parameter columns before {_TIME!r}")
    if "" in names:
        raise InputError(f"{path}: column {names.index('') + 1} has no name")
    if len(set(names)) < len(names):
        raise InputError(f"{path} has two columns named {max(names, key=names.count)!r}")
    return names


@lru_cache(maxsize=4096)
def _value(cell: str) -> Value:
    try:
        number = float(cell)
    except ValueError:
        return cell.strip()
    return number if math.isfinite(number) else cell.strip()


def _time(cell: str, delimiter: str) -> float | None:
    text = cell.replace(",", ".") if delimiter == ";" else cell  # as European spreadsheets save
    try:
        ms = float(text.strip() or "nan")
    except ValueError:
        raise csv.Error(f"{_TIME} is {cell[:40]!r}; expected a number, or nothing") from None
    return ms if 0 < ms < math.inf else None
