"""The database's format versions, which are its Alembic revisions."""

from pathlib import Path

from tuner.errors import StoreError

VERSION_TABLE = "tuner_alembic_version"  # Optuna claims `alembic_version`
REVISIONS = ("0001",)
BUSY_TIMEOUT_S = 120.0


def refuse_unknown(revision: str | None, path: Path) -> None:
    if revision is not None and revision not in REVISIONS:
        raise StoreError(
            f"{path} has format version {revision}, and this release reads up to {REVISIONS[-1]};"
            " upgrade opencl-tuner. The file was left as it is."
        )
