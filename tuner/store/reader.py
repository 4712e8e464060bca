"""Reads winners without SQLAlchemy, and without creating, migrating or changing the database."""

import json
import sqlite3
from contextlib import closing
from itertools import groupby
from pathlib import Path

from tuner.config import Config
from tuner.device import DeviceModel
from tuner.errors import StoreError
from tuner.store.versions import BUSY_TIMEOUT_S, VERSION_TABLE, refuse_unknown
from tuner.table import Entry, Ranked

_WINNERS = """
    SELECT d.vendor, d.name, d.compute_units, d.driver_kind, d.category,
           v.versions, p.kernel, p.problem, w.default_time_ns,
           w.family, w.params, w.source_hash, w.time_ns, w.device_time_ns, w.spread_ns, w.launches
    FROM winners w
    JOIN devices d ON d.id = w.device_id
    JOIN drivers v ON v.id = w.driver_id
    JOIN problems p ON p.id = w.problem_id
    ORDER BY w.device_id, w.problem_id, w.place
"""


def read_entries(path: Path) -> list[Entry]:
    """Return the stored table, which is empty if there is no database."""
    if not path.exists():
        return []
    # Not `mode=ro`, which fails on the journal that a killed writer left. `rw` creates nothing,
    # and falls back to reading only where the file cannot be written.
    uri = f"{path.resolve().as_uri()}?mode=rw"
    try:
        with closing(sqlite3.connect(uri, BUSY_TIMEOUT_S, uri=True)) as connection:
            connection.execute("BEGIN")
            tables = connection.execute(
                "SELECT 1 FROM sqlite_master WHERE name = ?", [VERSION_TABLE]
            )
            revision = (
                tables.fetchone()
                and connection.execute(f"SELECT * FROM {VERSION_TABLE}").fetchone()
            )
            if not revision:
                return []
            refuse_unknown(revision[0], path)
            rows = connection.execute(_WINNERS).fetchall()
    except sqlite3.Error as error:
        raise StoreError(f"cannot read the database {path}: {error}") from error
    return [
        Entry(
            DeviceModel(*head[:5]),
            driver=head[5],
            kernel=head[6],
            problem=json.loads(head[7]),
            configs=tuple(Ranked(Config.of(r[9], json.loads(r[10])), *r[11:]) for r in group),
            default_time_ns=head[8],
        )
        for head, group in groupby(rows, key=lambda row: row[:9])
    ]
