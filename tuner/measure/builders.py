"""A pool of workers that compile programs side by side, each program once."""

import queue
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from tuner.measure.endpoint import BUILD_TIMEOUT, Endpoint, Session
from tuner.measure.link import Command
from tuner.measure.outcome import Rejected, Stopped
from tuner.plan import Program

_KEPT_BINARIES = 2000
_BUILDS_PER_WORKER = 400  # compilers leak


class Built(NamedTuple):
    binary: bytes | None  # None where the driver's own cache is the faster way to share it
    seconds: float


class Builders:
    def __init__(self, endpoint: Endpoint, count: int) -> None:
        self.count = count
        self.sessions = [Session(endpoint) for _ in range(count)]
        self._wants_binary = not endpoint.device.compiles_at_launch
        self._idle: queue.LifoQueue[Session] = queue.LifoQueue()
        for session in self.sessions:
            self._idle.put(session)
        self._threads = ThreadPoolExecutor(count, "tuner-build")
        self._builds: OrderedDict[Program, Future[Built]] = OrderedDict()
        self._lock = threading.Lock()

    def start(self, programs: Iterable[Program]) -> list[Future[Built]]:
        """Have programs built. A future raises `Rejected` if its program does not compile."""
        futures = []
        with self._lock:
            for program in programs:
                known = self._builds.get(program)
                if known is None or (known.done() and isinstance(known.exception(), Stopped)):
                    self._builds[program] = self._threads.submit(self._build, program)
                self._builds.move_to_end(program)
                futures.append(self._builds[program])
            while len(self._builds) > _KEPT_BINARIES:
                self._builds.popitem(last=False)
        return futures

    def drain(self) -> None:
        """Wait until nothing compiles."""
        with self._lock:
            running = [future for future in self._builds.values() if not future.done()]
        wait(running)

    def has(self, program: Program) -> bool:
        return program in self._builds

    def binary(self, program: Program) -> bytes | None:
        """Return a program's binary if it has been built."""
        future = self._builds.get(program)
        return (
            future.result().binary if future and future.done() and not future.exception() else None
        )

    def close(self) -> None:
        """Call this after the sessions have been closed."""
        self._threads.shutdown()

    def _build(self, program: Program) -> Built:
        session = self._idle.get()
        try:
            key = next(session.keys)
            if key % _BUILDS_PER_WORKER == 0:
                session.restart()
            session.drop_if_lost()
            session.start()
            commands: list[Command] = [("build", key, *program), ("free", [key])]
            if self._wants_binary:
                commands.insert(1, ("binary", key))
            start = time.monotonic()
            results = session.request(commands, BUILD_TIMEOUT)
            return Built(results[1] if self._wants_binary else None, time.monotonic() - start)
        except Rejected as error:
            if error.status in ("crashed", "timeout"):
                raise Rejected(error.status, f"while compiling: {error}") from None
            raise
        finally:
            self._idle.put(session)
