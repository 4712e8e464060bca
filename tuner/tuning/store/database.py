"""Writes and reads measurements and winners."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from tuner.base.paths import StrPath, database_path
from tuner.runtime.database.faults import RowCheck, check_pages
from tuner.runtime.table import Entry
from tuner.spec.config import Config
from tuner.spec.device import DeviceModel
from tuner.tuning.store.engine import begin, driver_of, migrate, open_engine
from tuner.tuning.store.schema import devices, drivers, measurements, problems, winners

STARTED = "started"  # the status of a candidate that is running, or during which the tuner died
BATCH = 5000  # rows that are held at a time


class Subject(NamedTuple):
    """What was measured where: a problem on a device model."""

    device: DeviceModel
    kernel: str
    problem: Mapping[str, int | str]

    @property
    def key(self) -> tuple[DeviceModel, str, str]:
        """A form that can be hashed."""
        return self.device, self.kernel, canonical_json(self.problem)


@dataclass(frozen=True)
class Measurement:
    config: Config
    source_hash: str
    driver: str
    stage: str = "search"
    status: str = STARTED
    reason: str = ""
    time_s: float | None = None
    device_time_s: float | None = None
    spread_s: float | None = None
    launches: int = 0


_RESULT = ("stage", "status", "reason", "time_s", "device_time_s", "spread_s", "launches")
_RANKED = ("time_ns", "device_time_ns", "spread_ns", "launches")
_SECONDS = float | None
_check_subject = RowCheck("problems", int, str, dict, str, str, int, str, str)
_check_measurement = RowCheck(
    "measurements", int, str, str, dict, str, str, str, str, *[_SECONDS] * 3, int, float
)


class Store:
    """Each method is one transaction. Threads and processes may share the file."""

    def __init__(self, path: StrPath | None = None) -> None:
        self.path = database_path(path)
        self._engine = open_engine(self.path)
        self._writing = threading.local()
        self._turn = threading.Lock()  # SQLite would have the threads sleep, and try again
        self._pages_checked = False
        try:
            migrate(self._engine, self.path)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()

    def shrink(self) -> None:
        """Give unused pages back, if the disk has room for the copy that this takes."""
        with closing(self._engine.raw_connection()) as raw, suppress(sqlite3.OperationalError):
            raw.cursor().execute("VACUUM")

    @contextmanager
    def transaction(self, reading: bool = False) -> Iterator[sa.Connection]:
        """Within a transaction that writes, the same thread's further ones become part of it."""
        if outer := getattr(self._writing, "connection", None):
            yield outer
            return
        turn = nullcontext() if reading else self._turn
        with turn, begin(self._engine, self.path, reading) as connection:
            if reading:
                yield connection
                return
            if not self._pages_checked:
                check_pages(driver_of(connection), self.path)
                self._pages_checked = True
            self._writing.connection = connection
            try:
                yield connection
            finally:
                self._writing.connection = None

    def add(self, subject: Subject, *added: Measurement) -> int:
        """Record measurements. Return the number of the last, for `update` and `discard`."""
        row = 0
        with self.transaction() as connection:
            ids = subject_ids(connection, subject)
            for one in added:
                values = {
                    **ids,
                    "driver_id": intern(connection, drivers, versions=one.driver),
                    **_config_columns(one.config, one.source_hash),
                    **{name: getattr(one, name) for name in _RESULT},
                    "measured_at": time.time(),
                }
                row = connection.execute(measurements.insert(), values).lastrowid
        return row

    def update(self, row: int, finished: Measurement) -> None:
        values = {name: getattr(finished, name) for name in _RESULT}
        with self.transaction() as connection:
            connection.execute(measurements.update().where(measurements.c.id == row), values)

    def discard(self, row: int) -> None:
        with self.transaction() as connection:
            connection.execute(measurements.delete().where(measurements.c.id == row))

    def history(self, subject: Subject, limit: int | None = None) -> list[Measurement]:
        """Return a subject's measurements, or the newest `limit` of them, oldest first."""
        found = []
        for row in self.rows(subject, limit, newest_first=True):
            _, driver, family, params, source_hash, *result, _ = row
            config = _check_measurement.config(row, family, params, self.path)
            found.append(Measurement(config, source_hash, driver, *result))
        return found[::-1]

    def rows(
        self, subject: Subject, limit: int | None = None, newest_first: bool = False
    ) -> Iterator[Sequence[Any]]:
        """Yield each measurement's number, driver, config columns, result and date."""
        m = measurements.c
        columns = ("family", "params", "source_hash", *_RESULT, "measured_at")
        query = (
            sa.select(m.id, drivers.c.versions, *(m[name] for name in columns))
            .select_from(measurements.join(devices).join(problems).outerjoin(drivers))
            .where(is_subject(subject))
            .order_by(m.id.desc() if newest_first else m.id)
            .limit(limit)
        )
        with self.transaction(reading=True) as connection, connection.execute(query) as result:
            for batch in result.partitions(BATCH):
                for row in map(tuple, batch):
                    _check_measurement(row, self.path)
                    yield row

    def subjects(self, kernel: str | None = None, category: str | None = None) -> list[Subject]:
        """Return everything that has measurements."""
        m = measurements.c
        measured = sa.exists().where(m.problem_id == problems.c.id, m.device_id == devices.c.id)
        query = (
            sa.select(
                *problems.c["id", "kernel", "problem"], *(devices.c[n] for n in DeviceModel._fields)
            )
            .select_from(problems.join(devices, measured))
            .where(sa.true() if kernel is None else problems.c.kernel == kernel)
            .where(sa.true() if category is None else devices.c.category == category)
            .order_by(problems.c.id, devices.c.id)
        )
        with self.transaction(reading=True) as connection:
            rows = connection.execute(query).all()
        for row in rows:
            _check_subject(row, self.path)
        return [Subject(DeviceModel(*row[3:]), row[1], json.loads(row[2])) for row in rows]

    def set_winner(self, entry: Entry) -> None:
        """Replace a subject's winner and runners-up. An entry without configs removes them."""
        with self.transaction() as connection:
            ids = subject_ids(connection, Subject(entry.device, entry.kernel, entry.problem))
            connection.execute(winners.delete().filter_by(**ids))
            for place, ranked in enumerate(entry.configs):
                values = {
                    **ids,
                    "place": place,
                    "driver_id": intern(connection, drivers, versions=entry.driver),
                    **_config_columns(ranked.config, ranked.source_hash),
                    **{name: getattr(ranked, name) for name in _RANKED},
                    "default_time_ns": entry.default_time_ns,
                }
                connection.execute(winners.insert(), values)


def canonical_json(values: Mapping[str, float | str]) -> str:
    return json.dumps(dict(values), sort_keys=True, separators=(",", ":"))


def _config_columns(config: Config, source_hash: str) -> dict[str, str]:
    return {
        "family": config.family,
        "params": canonical_json(config.params),
        "source_hash": source_hash,
    }


def is_subject(subject: Subject) -> sa.ColumnElement[bool]:
    """Select a subject in a join with the devices and the problems."""
    return sa.and_(
        *(devices.c[name] == value for name, value in subject.device._asdict().items()),
        problems.c.kernel == subject.kernel,
        problems.c.problem == canonical_json(subject.problem),
    )


def subject_ids(connection: sa.Connection, subject: Subject) -> dict[str, int]:
    problem = canonical_json(subject.problem)
    return {
        "device_id": intern(connection, devices, **subject.device._asdict()),
        "problem_id": intern(connection, problems, kernel=subject.kernel, problem=problem),
    }


@cache
def _finder(table: sa.Table, *columns: str) -> sa.Select[Any]:
    return sa.select(table.c.id).filter_by(**{name: sa.bindparam(name) for name in columns})


def intern(connection: sa.Connection, table: sa.Table, **values: Any) -> int:
    """Return the id of the row that holds these values, adding it if there is none."""
    found: int | None = connection.scalar(_finder(table, *values), values)
    return found or connection.execute(table.insert(), values).lastrowid
