"""The JSON form of a table. docs/storage.md describes it."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from tuner.config import Config
from tuner.device import DeviceModel
from tuner.errors import InputError
from tuner.files import read_text
from tuner.table.entry import Entry, Ranked

FORMAT = "opencl-tuner-table"
VERSION = 1

T = TypeVar("T")

_TIMES = ("time_ns", "device_time_ns", "spread_ns", "launches")


def dumps(entries: Iterable[Entry]) -> str:
    """Return the same text for the same entries, whatever their order."""
    ordered = sorted(entries, key=lambda e: (e.device, e.kernel, _sortable(e)))
    devices = [
        {**model._asdict(), "entries": [_entry_to_json(entry) for entry in group]}
        for model, group in groupby(ordered, key=lambda entry: entry.device)
    ]
    return json.dumps({"format": FORMAT, "version": VERSION, "devices": devices}, indent=1) + "\n"


def load(path: Path) -> list[Entry]:
    try:
        document = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    return from_json(document, str(path))


def from_json(document: Any, name: str) -> list[Entry]:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{name} is not a table: `tuner export --format json` writes one")
    try:
        version = _field(document, "version", int)
        if version > VERSION:
            raise InputError(
                f"it has format version {version}, and this release reads up to {VERSION};"
                " upgrade opencl-tuner"
            )
        return [e for device in _field(document, "devices", list) for e in _entries(device)]
    except InputError as error:
        raise InputError(f"cannot use the table {name}: {error}") from None


def _sortable(entry: Entry) -> list[tuple[str, bool, int | str]]:
    return sorted((key, isinstance(value, str), value) for key, value in entry.problem.items())


def _entry_to_json(entry: Entry) -> dict[str, Any]:
    return {
        "kernel": entry.kernel,
        "problem": dict(sorted(entry.problem.items())),
        "driver": entry.driver,
        "default_time_ns": entry.default_time_ns,
        "configs": [
            {
                "family": ranked.config.family,
                "params": ranked.config.params,
                "source_hash": ranked.source_hash,
                **{name: getattr(ranked, name) for name in _TIMES},
            }
            for ranked in entry.configs
        ],
    }


def _entries(device: Any) -> Iterator[Entry]:
    model = DeviceModel._make(_field(device, n, t) for n, t in DeviceModel.__annotations__.items())
    for entry in _field(device, "entries", list):
        problem = _field(entry, "problem", dict)
        for key, value in problem.items():
            if not isinstance(value, str):
                _field(problem, key, int)
        configs = tuple(map(_ranked, _field(entry, "configs", list)))
        if not configs:
            raise InputError(f"the entry for {problem} has no configs")
        has_default = entry.get("default_time_ns") is not None
        default = _field(entry, "default_time_ns", int) if has_default else None
        driver, kernel = _field(entry, "driver", str), _field(entry, "kernel", str)
        yield Entry(model, driver, kernel, problem, configs, default)


def _ranked(item: Any) -> Ranked:
    params = _field(item, "params", dict)
    config = Config.of(_field(item, "family", str), {n: _field(params, n, int) for n in params})
    ranked = Ranked(
        config, _field(item, "source_hash", str), *(_field(item, n, int) for n in _TIMES)
    )
    if ranked.time_ns <= 0:
        raise InputError(f"'time_ns' of {config} must be above zero")
    return ranked


def _field(table: Any, name: str, kind: type[T]) -> T:
    if not isinstance(table, dict) or name not in table:
        raise InputError(f"{name!r} is missing from {str(table)[:80]}")
    value = table[name]
    if not isinstance(value, kind) or (isinstance(value, int) and abs(value) >= 2**63):
        raise InputError(f"{name!r} must be of type {kind.__name__}, not {str(value)[:80]!r}")
    return value
