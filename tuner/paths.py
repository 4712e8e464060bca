"""Where the package's data, the database and the caches are."""

import os
from functools import cache
from pathlib import Path

import platformdirs

StrPath = str | os.PathLike[str]

_APP = "opencl-tuner"


@cache
def data_dir(name: str) -> Path:
    """Return `kernels`, `search_spaces` or another data folder, in a wheel or a checkout."""
    package = Path(__file__).resolve().parent
    installed = package / "data"
    return (installed if installed.is_dir() else package.parent) / name


def database_path(path: StrPath | None = None) -> Path:
    """Return the database named by the caller, else by TUNER_DB, else the user's own."""
    chosen = path or os.environ.get("TUNER_DB")
    if chosen:
        return Path(chosen).expanduser()
    return platformdirs.user_data_path(_APP, appauthor=False) / "tunings.db"


def cache_dir() -> Path:
    """Return the folder of compiled programs."""
    chosen = os.environ.get("TUNER_CACHE_DIR")
    if chosen:
        return Path(chosen).expanduser()
    return platformdirs.user_cache_path(_APP, appauthor=False)
