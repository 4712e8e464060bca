"""Lets the tuners of one machine, whoever runs them, take turns on a physical device."""

import hashlib
import socket
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tuner.errors import DeviceError, TunerWarning
from tuner.measure.endpoint import Endpoint

_POLL_S = 0.002
_PATIENCE_S = 120.0
_EVERY_USER = 0o666


@contextmanager
def device_turn(endpoint: Endpoint) -> Iterator[None]:
    """Hold a device. The operating system frees it if the holder dies."""
    host = "" if endpoint.transport.host == socket.gethostname() else endpoint.transport.host
    digest = hashlib.sha256(f"{host}\n{endpoint.device.address}".encode()).hexdigest()[:16]
    with ExitStack() as turn:
        try:
            stem = Path(tempfile.gettempdir(), f"opencl-tuner-{digest}")
            # Whoever waits holds the gate, so the holder cannot take the next turn as well.
            with _held(stem.with_suffix(".gate"), endpoint):
                turn.enter_context(_held(stem.with_suffix(".lock"), endpoint))
        except OSError as error:
            raise DeviceError(f"cannot lock {endpoint.device.model}: {error}") from error
        yield


@contextmanager
def _held(path: Path, endpoint: Endpoint) -> Iterator[None]:
    lock = FileLock(path, mode=_EVERY_USER)
    try:
        lock.acquire(_PATIENCE_S, _POLL_S)
    except Timeout:
        message = f"still waiting for {endpoint.device.model}: another tuner holds {path}"
        warnings.warn(message, TunerWarning, stacklevel=1)
        lock.acquire(poll_interval=_POLL_S)
    try:
        yield
    finally:
        lock.release()
