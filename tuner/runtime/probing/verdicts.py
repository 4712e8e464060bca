"""Keeps the outcome of each probe beside the cached binaries, also of one that never finished.

A probe runs in the application's process, and may not finish. Its config is then:

  tried again   after Ctrl-C, or SIGTERM or SIGHUP during a probe on the main thread; and after a
                first crash or kill of the process
  suspended     after the second crash or kill in a row; when its kernels pass the time limit, and
                the call goes on with the next config; and for later processes, after twice that
                time, when the driver's compiler never returns, which OpenCL cannot interrupt

A process waits for another's probe for the same time limit, and then probes by itself.
"""

import contextlib
import faulthandler
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tuner.base.errors import DeviceError
from tuner.base.locks import file_lock
from tuner.runtime.opencl.cache import BinaryCache
from tuner.runtime.opencl.disk import DiskFull
from tuner.runtime.probing.waiting import Inconclusive, TimedOut, time_limit
from tuner.spec.plan import Plan

_PASSED = b"verdict 1: passed\n"
_FAILED = b"verdict 1: failed\n"  # followed by the reason
_STARTED = b"verdict 1: started\n"  # is only read, as one unfinished probe
# How many probes in a row did not finish, and when the last one began. Anything after the line
# means that the last one was ended from outside.
_UNFINISHED = b"verdict 2: %d unfinished at %d\n"
_UNFINISHED_PATTERN = re.compile(rb"verdict 2: (\d{1,9}) unfinished at (\d{1,18})\n(.)?", re.DOTALL)

_SUSPEND_AFTER = 2  # unfinished probes
_SUSPENSIONS_S = (3600, 24 * 3600, 30 * 24 * 3600)  # each further one takes the next
_RETRY = "`tuner cache clear` has it tried again"


class Suspended(DeviceError):
    """A config's last probes crashed or hung. For a while it only serves as a last resort."""


class Verdicts:
    """A probe is marked as unfinished under a lock that ends with its process.

    So whoever finds the mark while holding that lock knows that the probe is over.
    """

    def __init__(self, cache: BinaryCache) -> None:
        self._cache = cache
        self._folder = cache.folder
        self._limit = time_limit()
        self._passed: set[str] = set()  # serves where the folder cannot be written

    def has_passed(self, plan: Plan) -> bool:
        key = self._cache.key(plan.config, plan.programs)
        return key in self._passed or self._folder.read(f"{key}.verdict") == _PASSED

    def require(self, plan: Plan, probe: Callable[[], bool], last_resort: bool = False) -> None:
        """Raise `DeviceError` if a plan fails its probe, or has failed it before.

        `probe` says whether it could check anything.
        """
        if self.has_passed(plan):
            return
        key = self._cache.key(plan.config, plan.programs)
        name = f"{key}.verdict"
        with _turn(self._folder.path / f"{key[0]}.lock", self._limit) as alone:
            verdict = self._folder.read(name) or b""
            if verdict.startswith(_FAILED):
                raise DeviceError(f"{verdict[len(_FAILED) :].decode(errors='replace')}; {_RETRY}")
            count, began = _unfinished(verdict)
            if abs(time.time() - began) < _suspension(count) and not last_resort:
                raise Suspended(f"it crashed or hung when it was last tried; {_RETRY}")
            if verdict == _PASSED or (self._record(name, count, probe) if alone else probe()):
                self._passed.add(key)

    def _record(self, name: str, count: int, probe: Callable[[], bool]) -> bool:
        def mark(unfinished: int) -> bytes:
            return _UNFINISHED % (unfinished, int(time.time()))

        def mark_as_hung() -> None:  # for a driver's call that never returns, such as a build
            self._folder.write(name, mark(max(count + 1, _SUSPEND_AFTER)))

        outcome = _UNFINISHED % (count, 0) if count else None
        self._folder.write(name, mark(count + 1))
        try:
            with _noting_signals(self._folder.path / name), _after(2 * self._limit, mark_as_hung):
                checked = probe()
            outcome = _PASSED if checked else None
            return checked
        except TimedOut:
            outcome = mark(max(count + 1, _SUSPEND_AFTER))
            raise
        except (Inconclusive, DiskFull):
            raise
        except DeviceError as error:
            outcome = _FAILED + str(error).encode(errors="replace")
            raise
        finally:
            self._folder.remove(name)  # on a full disk nothing takes its place
            if outcome:
                self._folder.write(name, outcome, durable=outcome != _PASSED)


def _unfinished(verdict: bytes) -> tuple[int, int]:
    """Return how many probes ended for no known reason, and when the last of them began."""
    if not (found := _UNFINISHED_PATTERN.match(verdict)):
        return int(verdict == _STARTED), 0
    return (int(found[1]) - 1, 0) if found[3] else (int(found[1]), int(found[2]))


def _suspension(count: int) -> int:
    return max(_SUSPENSIONS_S[: max(count - _SUSPEND_AFTER + 1, 0)], default=0)


@contextlib.contextmanager
def _noting_signals(path: Path) -> Iterator[None]:
    """Have a request to terminate append to a file, and then end the process as it would have.

    A handler in Python would have to wait for the driver. The application's own are left alone.
    """
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32" and threading.current_thread() is threading.main_thread():
            with contextlib.suppress(OSError):
                file = stack.enter_context(path.open("r+b"))
                file.seek(0, 2)
                for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
                    if signal.getsignal(number) == signal.SIG_DFL:
                        faulthandler.register(number, file, all_threads=True, chain=True)
                        stack.callback(faulthandler.unregister, number)
        yield


@contextlib.contextmanager
def _after(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    try:
        timer.start()
    except RuntimeError:  # Python starts no thread while it exits
        yield
        return
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


@contextlib.contextmanager
def _turn(path: Path, timeout: float) -> Iterator[bool]:
    """Say whether it is this process's turn, which it is not while another is stuck in a probe."""
    with contextlib.ExitStack() as held:
        alone = True
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(file_lock(path, timeout))
        except TimeoutError:
            alone = False
        except OSError:
            pass  # a folder that takes no lock keeps no verdict either
        yield alone
