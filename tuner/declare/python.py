"""Declares a kernel in Python, with the keys that a TOML declaration has."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tuner.declare.kernel import Kernel
from tuner.declare.loader import read_kernel
from tuner.declare.section import Section


def define_kernel(name: str, **declaration: Any) -> Kernel:
    """Return a kernel for `tuner.tune` and `Dispatcher.run`. docs/declarations.md lists the keys.

    `source` is OpenCL text or a path, and `reference` and `inputs` may be functions. Relative
    paths start at the calling file's folder, or in an interactive session at the current one.
    """
    caller = Path(sys._getframe(1).f_globals.get("__file__", f"<{name}>"))
    return read_kernel(Section.of(_plain({"name": name, **declaration}), caller))


def _plain(value: Any) -> Any:
    """Turn what Python programs write into what TOML would have given."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    return os.fspath(value) if isinstance(value, os.PathLike) else value
