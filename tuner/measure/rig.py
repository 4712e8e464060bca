"""All that measures for one run: compilers, benches, and the rules for sharing the machine."""

import os
import queue
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext

from tuner.measure.bench import Bench
from tuner.measure.builders import Builders
from tuner.measure.endpoint import Endpoint
from tuner.measure.locks import device_turn
from tuner.plan import Plan

_MAX_BUILDERS = 24
_MEMORY_PER_BUILDER = 2 << 30  # each holds a context on the device
_MAX_TEST_DATA = 4 << 30


class Rig:
    """Measures on one device, or on several identical ones.

    Where compilers and kernels would share processors the rig is `exclusive`: work then goes in
    waves that compile first and measure afterwards, and the device is held for the whole wave.
    """

    def __init__(self, endpoints: Sequence[Endpoint], jobs: int | None = None) -> None:
        first = endpoints[0]
        self.device = first.device
        self.exclusive = self.device.kind == "cpu" or bool(first.transport.host)
        self.memory_budget = min(self.device.global_mem_size // 4, _MAX_TEST_DATA)
        self.builders = Builders(first, jobs or self._builder_count(first))
        self.benches = [Bench(e, self.builders.binary, self.memory_budget) for e in endpoints]
        # Candidates in flight: enough to keep every compiler and every bench busy.
        self.width = max(self.builders.count, len(endpoints)) + (0 if self.exclusive else 4)
        self.threads = ThreadPoolExecutor(self.width, "tuner-measure")
        self._sessions = [*(bench.session for bench in self.benches), *self.builders.sessions]
        self._idle: queue.Queue[Bench] = queue.Queue()
        self._in_wave = threading.Event()
        for bench in self.benches:
            self._idle.put(bench)

    def __enter__(self) -> "Rig":
        return self

    def __exit__(self, *exception: object) -> None:
        for session in self._sessions:
            session.close()
        self.threads.shutdown(cancel_futures=True)
        self.builders.close()

    def set_deadline(self, deadline: float) -> None:
        """Set the time, by `time.monotonic`, at which work in flight is stopped."""
        for session in self._sessions:
            session.deadline = deadline

    @contextmanager
    def wave(self) -> Iterator[None]:
        """Enclose work that uses the host's processors: compiling, modelling and references."""
        if not self.exclusive or self._in_wave.is_set():
            yield
            return
        with device_turn(self.benches[0].endpoint):
            self._in_wave.set()
            try:
                yield
            finally:
                self._in_wave.clear()

    def compile(self, plans: Iterable[Plan]) -> None:
        """Compile plans side by side, and wait. Failures show when a plan is used."""
        wait(self.builders.start(program for plan in plans for program in plan.programs))

    @contextmanager
    def bench(self) -> Iterator[Bench]:
        """Hold a free bench, and with it its device."""
        if self.exclusive:
            self.builders.drain()
        bench = self._idle.get()
        held = self._in_wave.is_set() and bench is self.benches[0]
        turn: AbstractContextManager[None] = nullcontext() if held else device_turn(bench.endpoint)
        try:
            with turn:
                bench.get_ready()
                yield bench
        finally:
            self._idle.put(bench)

    def _builder_count(self, endpoint: Endpoint) -> int:
        if endpoint.transport.host:
            return 1
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        spare = (cores or 1) - (0 if self.exclusive else 2)
        return max(1, min(spare, self.device.global_mem_size // _MEMORY_PER_BUILDER, _MAX_BUILDERS))
