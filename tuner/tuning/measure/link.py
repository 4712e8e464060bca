"""Connections to workers. A transport is a way to start one."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from tuner.base.errors import DeviceError
from tuner.tuning.measure import protocol
from tuner.tuning.measure.outcome import Rejected
from tuner.tuning.measure.watchdog import Watchdog

Command = Sequence[Any]

_BROKEN = "the worker broke the protocol"


class Link(Protocol):
    def request(self, commands: Sequence[Command], timeout: float) -> list[Any]:
        """Return each command's result, or raise `Rejected`."""

    def close(self) -> None:
        """End the worker at once. May be called from any thread, and more than once."""


class Transport(Protocol):
    @property
    def host(self) -> str:
        """Names the machine whose devices the workers see. Empty for this one."""

    def connect(self) -> Link: ...


class LocalTransport:
    """Fresh interpreters, never forks: the caller may hold a context, or have no main guard."""

    host = ""

    def connect(self) -> Link:
        path = [str(Path(__file__).resolve().parents[3]), *filter(None, sys.path)]
        start = f"import sys; sys.path[:] = {path!r}; import {__package__}.worker as w; w.main()"
        # A worker has one queue. Told so, NVIDIA's driver makes its context in a third of the time.
        lean = {"OPENBLAS_NUM_THREADS": "1", "CUDA_DEVICE_MAX_CONNECTIONS": "1"}
        return ProcessLink([sys.executable, "-c", start], **lean)


class ProcessLink:
    """A worker that speaks the protocol on a command's standard input and output."""

    def __init__(self, command: Sequence[str], **environment: str) -> None:
        try:
            self._log = tempfile.TemporaryFile()  # noqa: SIM115
        except OSError as error:
            message = f"cannot make a temporary file: {error.strerror}. Is the disk full?"
            raise DeviceError(message) from error
        self._talking, self._watchdog = threading.RLock(), Watchdog()
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=os.environ | environment,
                # Ctrl-C is the tuner's to handle: a worker that got it would look crashed.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            self._log.close()
            raise DeviceError(f"cannot start {command[0]}: {error.strerror}") from error

    def request(self, commands: Sequence[Command], timeout: float) -> list[Any]:
        with self._talking:
            try:
                assert self._process.stdin and self._process.stdout
                with self._watchdog.limit(timeout, self._kill):
                    protocol.send(self._process.stdin, commands)
                    reply = protocol.receive(self._process.stdout)
            except protocol.ProtocolError as error:
                raise Rejected("crashed", f"{_BROKEN}: {error}") from None
            except (EOFError, OSError, ValueError):
                reply = None
            if self._watchdog.expired:
                raise Rejected("timeout", f"not finished after {timeout:.1f} s")
            if reply is None:
                raise Rejected("crashed", self._cause_of_death())
        return unpack_reply(commands, reply)

    def close(self) -> None:
        self._kill()
        self._process.wait()
        with self._talking:
            for stream in (self._process.stdin, self._process.stdout, self._log):
                with contextlib.suppress(OSError):
                    assert stream
                    stream.close()

    def _kill(self) -> None:
        if sys.platform == "win32":
            self._process.kill()
        elif self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)  # its children hold the pipes too

    def _cause_of_death(self) -> str:
        try:
            code = self._process.wait(2)
        except subprocess.TimeoutExpired:
            return _BROKEN
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        tail = ""
        if not self._log.closed:
            self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 600))
            tail = self._log.read().decode(errors="replace").strip()
        return f"the worker died ({cause})" + (f": {tail}" if tail else "")


def unpack_reply(commands: Sequence[Command], reply: Any) -> list[Any]:
    match reply:
        case [protocol.DONE, list(results)]:
            try:
                protocol.check_results(commands, results)
            except protocol.ProtocolError as error:
                raise Rejected("crashed", f"{_BROKEN}: {error}") from None
            return results
        case [protocol.BUILD_FAILED, bytes(log)]:
            raise Rejected("compile_error", log.decode(errors="replace")[:4000])
        case [protocol.FAILED, bytes(message)]:
            raise Rejected("launch_error", message.decode(errors="replace")[:4000])
    raise Rejected("crashed", f"{_BROKEN}: a reply cannot be {repr(reply)[:200]}")
