"""Keeps a run's program binaries on disk: thousands of them would fill the tuner's memory."""

import itertools
from contextlib import ExitStack, suppress
from pathlib import Path

from tuner.staging import scratch_folder

Shelved = Path | bytes  # a binary itself where the disk takes no more


class Shelf:
    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._numbers = itertools.count()
        self._folder: Path | None = None
        with suppress(OSError):
            self._folder = self._cleanup.enter_context(scratch_folder())

    def put(self, binary: bytes) -> Shelved:
        if self._folder is None:
            return binary
        path = self._folder / str(next(self._numbers))
        try:
            path.write_bytes(binary)
        except OSError:
            self.discard(path)
            return binary
        return path

    def get(self, shelved: Shelved) -> bytes | None:
        """Return None for a binary that has been discarded."""
        try:
            return shelved.read_bytes() if isinstance(shelved, Path) else shelved
        except OSError:
            return None

    def discard(self, shelved: Shelved) -> None:
        if isinstance(shelved, Path):
            with suppress(OSError):
                shelved.unlink()

    def close(self) -> None:
        self._cleanup.close()
