"""Writes what the store holds in other formats. A format is one module and one line here."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tuner.declare import Kernel
from tuner.errors import InputError, suggest
from tuner.table import Entry
from tuner.workload import Layer

_FORMATS = {
    "c": "tuner.export.c",
    "csv": "tuner.export.csv_table",
    "json": "tuner.export.json_table",
    "optuna": "tuner.export.optuna_studies",
    "t4": "tuner.export.t4_results",
}


@dataclass(frozen=True)
class Request:
    output: Path
    database: Path
    entries: list[Entry]  # the winners that the user's filters leave
    kernel: Kernel | None = None  # the one that the user named, where the format needs it
    layers: list[Layer] | None = None  # the workload that the user named
    max_programs: int | None = None
    report: Callable[[str], None] = print


def export(file_format: str, request: Request) -> None:
    if file_format not in _FORMATS:
        raise InputError(f"unknown format {file_format!r}; {suggest(file_format, _FORMATS)}")
    if request.output.resolve() == request.database.resolve():
        raise InputError(f"{request.output} is the database itself; choose another output")
    importlib.import_module(_FORMATS[file_format]).write(request)
