"""Lets the tuners of one machine take turns on a physical device."""

import getpass
import hashlib
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from tuner.errors import DeviceError
from tuner.measure.endpoint import Endpoint

_POLL_S = 0.002


@contextmanager
def device_turn(endpoint: Endpoint) -> Iterator[None]:
    """Hold a device. The operating system frees it if the holder dies."""
    host = "" if endpoint.transport.host == socket.gethostname() else endpoint.transport.host
    name = _digest(f"{host}\n{endpoint.device.address}")
    folder = Path(tempfile.gettempdir(), f"opencl-tuner-{_digest(_user())}")
    lock = FileLock(folder / f"{name}.lock")
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        # Whoever waits holds the gate, so the holder cannot take the next turn as well.
        with FileLock(folder / f"{name}.gate").acquire(poll_interval=_POLL_S):
            lock.acquire(poll_interval=_POLL_S)
    except OSError as error:
        raise DeviceError(f"cannot lock the device in {folder}: {error.strerror}") from error
    try:
        yield
    finally:
        lock.release()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""
