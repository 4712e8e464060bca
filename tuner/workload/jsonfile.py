"""Workloads as JSON: a list of layers, alone or under `layers`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuner.declare.kernel import Call
from tuner.declare.problem import MAX_DIMENSION
from tuner.errors import InputError, suggest
from tuner.files import read_text
from tuner.workload.layer import Layer
from tuner.workload.reading import MAX_BYTES, Reading
from tuner.workload.rows import RowReader, plain
from tuner.workload.writer import FORMAT, VERSION

_LISTS = ("layers", "problems", "shapes", "workload")
_NESTED = ("problem", "shape")


def read_json(path: Path, reading: Reading) -> list[Layer]:
    try:
        document = json.loads(read_text(path, MAX_BYTES), object_pairs_hook=_without_repeats)
        shared, items = _unwrap(document)
    except (ValueError, RecursionError) as error:
        is_ours = isinstance(error, InputError)
        if is_ours and str(path) in str(error):
            raise
        raise InputError(f"{path}{':' if is_ours else ' is not valid JSON:'} {error}") from None
    reader, layers = RowReader(reading), []
    for number, item in enumerate(items, 1):
        try:
            if not isinstance(item, dict):
                raise InputError(f'expected an object such as {{"m": 64, ...}}, not {item!r:.60}')
            calls = item.pop("calls") if isinstance(item.get("calls"), list) else []
            row = _flatten(item)
            given = {plain(heading) for heading, _ in row}
            layer = reader.layer([*row, *(pair for pair in shared if plain(pair[0]) not in given)])
            layers.append(replace(layer, calls=tuple(_call(layer, call) for call in calls)))
        except InputError as error:
            raise InputError(f"{path}, layer {number}: {error}") from None
    return layers


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values and values[key] != value:
            raise InputError(f"{key!r} is given twice in one object")
        values[key] = value
    return values


def _unwrap(document: Any) -> tuple[list[tuple[str, Any]], list[Any]]:
    """Return what holds for all layers, such as their kernel or dtype, and the layers."""
    if isinstance(document, list):
        return [], document
    if not isinstance(document, dict):
        raise InputError("expected a list of layers")
    if document.pop("format", FORMAT) != FORMAT:
        raise InputError(f"its format is not {FORMAT}")
    version = document.pop("version", VERSION)
    if isinstance(version, int | float) and version > VERSION:
        raise InputError(
            f"it has format version {version}, and this release reads up to {VERSION};"
            " upgrade opencl-tuner"
        )
    for key, value in document.items():
        if plain(key) in _LISTS and isinstance(value, list):
            return [
                pair for pair in document.items() if plain(pair[0]) not in (plain(key), "name")
            ], value
    return [], [document]


def _flatten(item: dict[str, Any]) -> list[tuple[str, Any]]:
    row: list[tuple[str, Any]] = []
    for key, value in item.items():
        row += (
            value.items() if plain(key) in _NESTED and isinstance(value, dict) else [(key, value)]
        )
    return row


def _call(layer: Layer, call: Any) -> Call:
    if not isinstance(call, dict):
        raise InputError(f"each of the calls must be an object, not {call!r:.60}")
    for name, value in call.items():
        if name not in layer.kernel.call:
            raise InputError(f"unknown call value {name!r}; {suggest(name, layer.kernel.call)}")
        if not isinstance(value, int) or abs(value) > MAX_DIMENSION:
            raise InputError(f"the call value {name} must be a 32-bit integer, not {value!r:.60}")
    return {name: int(value) for name, value in call.items()}
