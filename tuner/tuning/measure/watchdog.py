"""Ends a request that takes too long."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PERIOD_S = 0.05


class Watchdog:
    """One thread watches a whole run of requests, as to start a timer takes longer than most do."""

    def __init__(self) -> None:
        self.expired = False  # of the latest request
        self._lock = threading.Lock()
        self._due, self._watching = math.inf, False

    @contextmanager
    def limit(self, seconds: float, expire: Callable[[], None]) -> Iterator[None]:
        """`expire` ends the request. It is the same for all of them."""
        with self._lock:
            self._due, self.expired = time.monotonic() + seconds, False
            if not self._watching:
                threading.Thread(target=self._watch, args=(expire,), daemon=True).start()
                self._watching = True
        try:
            yield
        finally:
            with self._lock:
                self._due = math.inf

    def _watch(self, expire: Callable[[], None]) -> None:
        while True:
            time.sleep(max(0, min(_PERIOD_S, self._due - time.monotonic())))
            with self._lock:
                if time.monotonic() >= self._due:
                    self._due, self.expired = math.inf, True
                    expire()
                if self._due == math.inf:
                    self._watching = False
                    return
