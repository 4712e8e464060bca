"""Reads JSON files, plain or gzipped, and saves what it can of an interrupted cache file."""

import gzip
import json
import re
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from tuner.errors import InputError, TunerWarning
from tuner.files import decode_text

MAX_BYTES = 1 << 30  # after decompression

_CACHE = re.compile(r'"cache"\s*:\s*\{')
_ENTRY = re.compile(r'"((?:[^"\\\n]|\\.)*)"\s*:\s*(?=\{)')


def read_document(path: Path) -> Any:
    text = decode_text(_read_bytes(path), path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if (document := _salvage(text)) is None:
            raise InputError(f"{path} is not valid JSON: {error}") from None
    kept = len(document["cache"])
    message = f"{path} is cut off or damaged; its {kept} whole results are used"
    warnings.warn(message, TunerWarning, stacklevel=2)
    return document


def _read_bytes(path: Path) -> bytes:
    data = bytearray()
    try:
        with path.open("rb") as file, suppress(EOFError):  # a cut archive gives what it holds
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            while len(data) <= MAX_BYTES and (piece := stream.read1(1 << 20)):
                data += piece
    except (OSError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {reason}") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} holds more than the limit of {MAX_BYTES >> 20} MiB of text")
    return bytes(data)


def _salvage(text: str) -> dict[str, Any] | None:
    """Kernel Tuner writes a header, appends entries, and closes the file only at the end."""
    if not (start := _CACHE.search(text)):
        return None
    try:
        document: dict[str, Any] = json.loads(text[: start.end()] + "}}")
    except (ValueError, RecursionError):
        return None
    decoder, at = json.JSONDecoder(), start.end()
    while entry := _ENTRY.search(text, at):
        at = entry.end()
        with suppress(ValueError, RecursionError):
            document["cache"][entry[1]], at = decoder.raw_decode(text, at)
    return document
