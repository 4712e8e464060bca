"""Measurements in bulk, as they are stored: for merging, exporting and reporting."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import sqlalchemy as sa

from tuner.store.database import Store, Subject, canonical_json, intern, subject_ids
from tuner.store.schema import devices, drivers, measurements, problems

_BATCH = 5000


class Row(NamedTuple):
    driver: str
    family: str
    params: str  # JSON
    source_hash: str
    stage: str
    status: str
    reason: str
    time_s: float | None
    device_time_s: float | None
    spread_s: float | None
    launches: int
    measured_at: float


def stream(store: Store, subject: Subject, limit: int | None = None) -> Iterator[Row]:
    """Yield a subject's rows, oldest first, without holding them all."""
    with store.transaction(reading=True) as connection:
        yield from _stream(connection, subject, limit)


def absorb(store: Store, subject: Subject, rows: Iterable[Row]) -> int:
    """Add those rows that the store does not hold yet, all or none. Return how many."""
    added = 0
    with store.transaction() as connection:
        known = {hash(row) for row in _stream(connection, subject)}
        ids = subject_ids(connection, subject)
        driver_ids: dict[str, int] = {}
        waiting = iter(rows)
        while batch := list(islice(waiting, _BATCH)):
            new = []
            for row in batch:
                if (mark := hash(row)) in known:
                    continue
                known.add(mark)
                values = row._asdict()
                if (driver := values.pop("driver")) not in driver_ids:
                    driver_ids[driver] = intern(connection, drivers, versions=driver)
                new.append({**ids, **values, "driver_id": driver_ids[driver]})
            if new:
                connection.execute(measurements.insert(), new)
            added += len(new)
    return added


def is_subject(subject: Subject) -> sa.ColumnElement[bool]:
    """Select a subject in a join with the devices and the problems."""
    return sa.and_(
        *(devices.c[name] == value for name, value in subject.device._asdict().items()),
        problems.c.kernel == subject.kernel,
        problems.c.problem == canonical_json(subject.problem),
    )


def _stream(connection: sa.Connection, subject: Subject, limit: int | None = None) -> Iterator[Row]:
    query = (
        sa.select(drivers.c.versions, *(measurements.c[name] for name in Row._fields[1:]))
        .select_from(measurements.join(devices).join(problems).join(drivers))
        .where(is_subject(subject))
        .order_by(measurements.c.id)
        .limit(limit)
    )
    with connection.execute(query) as result:
        for batch in result.partitions(_BATCH):
            yield from map(Row._make, batch)
