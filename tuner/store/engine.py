"""Opens and migrates the database."""

import threading
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from tuner.errors import StoreError
from tuner.store.versions import BUSY_TIMEOUT_S, REVISIONS, VERSION_TABLE, refuse_unknown

_alembic = threading.Lock()  # Alembic keeps its state in module globals


def open_engine(path: Path) -> sa.Engine:
    """Return an engine whose transactions take the write lock first, and so never deadlock.

    The journal is SQLite's default one. Unlike WAL, it leaves a single file that can be copied,
    and read in a read-only folder.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"cannot create the folder of {path}: {error.strerror}") from error
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)),
        connect_args={"timeout": BUSY_TIMEOUT_S, "isolation_level": None},
        max_overflow=-1,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        reading = connection.get_execution_options().get("reading")
        connection.exec_driver_sql("BEGIN" if reading else "BEGIN IMMEDIATE")

    return engine


def migrate(connection: sa.Connection, path: Path) -> None:
    """Bring the schema up to date within the caller's transaction: wholly, or not at all."""
    revision = None
    if sa.inspect(connection).has_table(VERSION_TABLE):
        revision = connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}"))
    refuse_unknown(revision, path)
    if revision == REVISIONS[-1]:
        return
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    scripts = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", scripts.replace("%", "%%"))
    with _alembic:
        command.upgrade(config, "head")
