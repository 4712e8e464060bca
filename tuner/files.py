"""Reading text as people save it, and writing files all at once or not at all."""

import codecs
import os
from pathlib import Path

from tuner.errors import InputError, TunerError
from tuner.staging import staged

MAX_TEXT_BYTES = 256 << 20

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Return a file's text with `\\n` line ends, from UTF-8, UTF-16 or Windows-1252."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit >> 20} MiB")
    return decode_text(data, path)


def decode_text(data: bytes, path: Path) -> str:
    try:
        text = _decode(data)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not a text file") from error
    if "\0" in text:
        raise InputError(f"{path} is not a text file")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding)
    if data[:2].count(0) == 1:
        return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252")


def write_atomically(path: Path, data: bytes) -> None:
    """Replace a file so that readers, and a crash, see the old content or the new.

    A link is followed, and the old file's permissions stay. A pipe or a device is written to.
    """
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)
            return
        target = Path(os.path.realpath(path))
        if target.exists() and not os.access(target, os.W_OK):
            raise TunerError(f"cannot write {path}: it is read-only")
        target.parent.mkdir(parents=True, exist_ok=True)
        with staged(target.parent) as partial:
            write_durably(partial, data)
            if target.exists():
                partial.chmod(target.stat().st_mode)
            partial.replace(target)
    except OSError as error:
        raise TunerError(f"cannot write {path}: {error.strerror}") from error


def write_durably(path: Path, data: bytes) -> None:
    """Return once the disk has the data, so that no later renaming can get there first."""
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
