"""All that measures for one run: compilers, runners, and the rules for sharing the machine."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from typing import TypeVar, TypeVarTuple

from tuner.base.cores import core_count
from tuner.spec.plan import Plan
from tuner.tuning.measure.builders import Builders
from tuner.tuning.measure.endpoint import Endpoint, Session
from tuner.tuning.measure.locks import device_turn
from tuner.tuning.measure.outcome import Lost
from tuner.tuning.measure.pool import Pool
from tuner.tuning.measure.runner import Runner

T = TypeVar("T")
Args = TypeVarTuple("Args")

_MAX_BUILDERS = 24
_MEMORY_PER_BUILDER = 2 << 30  # each holds a context on the device
_MAX_TEST_DATA = 4 << 30
# After every reply a measuring thread waits this long for the interpreter while the search thinks.
# At Python's own 5 ms the device would mostly stand idle.
_SWITCH_INTERVAL_S = 0.0002


def is_exclusive(endpoints: Sequence[Endpoint]) -> bool:
    first, *others = endpoints
    return not others and (first.device.kind == "cpu" or bool(first.transport.host))


class Measurer:
    """Measures on one device, or on several identical ones.

    Where compilers and kernels would share processors it is `exclusive`: work then goes in
    batches that compile first and measure afterwards, and the device is held for the whole batch.
    Several devices never wait for one another: there a compiler holds only its own CPU.
    """

    def __init__(
        self,
        endpoints: Sequence[Endpoint],
        jobs: int | None = None,
        lock_deadline: float | None = None,
    ) -> None:
        first = endpoints[0]
        self.device = first.device
        is_cpu, alone = self.device.kind == "cpu", len(endpoints) == 1
        self.exclusive = is_exclusive(endpoints)
        self.memory_budget = min(self.device.global_mem_size // 4, _MAX_TEST_DATA)
        compilers = [*endpoints] * (jobs or self._builder_count(first))
        self.builders = Builders(compilers, take_turns=is_cpu and not alone)
        self.runners = [Runner(e, self.builders.binary, self.memory_budget) for e in endpoints]
        # Candidates in flight: enough to keep every compiler and every runner busy.
        self.max_pending = self.builders.count + (0 if self.exclusive else max(8, len(endpoints)))
        self.threads = ThreadPoolExecutor(self.max_pending, "tuner-measure")
        self._sessions = [*(runner.session for runner in self.runners), *self.builders.sessions]
        self._idle = Pool(self.runners, in_turn=True)
        self._in_batch = threading.Event()
        self.set_lock_deadline(lock_deadline)

    def __enter__(self) -> "Measurer":
        self._switch_interval = sys.getswitchinterval()
        if not self.exclusive:
            sys.setswitchinterval(_SWITCH_INTERVAL_S)
        if not self.exclusive and len(self.runners) == 1:
            self.threads.submit(self._warm_up)  # ahead of the compilers; a failure will recur
        return self

    def __exit__(self, *exception: object) -> None:
        if self._switch_interval > 2 * _SWITCH_INTERVAL_S:  # else another measurer will put it back
            sys.setswitchinterval(self._switch_interval)
        with ThreadPoolExecutor(len(self._sessions)) as closers:  # a GPU's workers are slow to end
            list(closers.map(Session.close, self._sessions))
        self.threads.shutdown(cancel_futures=True)
        self.builders.close()

    def set_deadline(self, deadline: float) -> None:
        """Set the time, by `time.monotonic`, at which work in flight is stopped."""
        for session in self._sessions:
            session.deadline = deadline

    def set_lock_deadline(self, deadline: float | None) -> None:
        """Set the time at which a wait for another tuner's device raises `DeviceBusy`."""
        self._lock_deadline = self.builders.lock_deadline = deadline

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Enclose work that uses the host's processors: compiling, modelling and references."""
        if not self.exclusive or self._in_batch.is_set():
            yield
            return
        with device_turn(self.runners[0].endpoint, self._lock_deadline):
            self._in_batch.set()
            try:
                yield
            finally:
                self._in_batch.clear()

    def compile(self, plans: Iterable[Plan]) -> None:
        """Compile plans side by side, and wait. Failures show when a plan is used."""
        wait(self.builders.start(program for plan in plans for program in plan.programs))

    @contextmanager
    def runner(self) -> Iterator[Runner]:
        """Hold a free runner, and with it its device."""
        if self.exclusive:
            self.builders.drain()
        with (
            self._idle.acquire() as runner,
            nullcontext()
            if self._in_batch.is_set()
            else device_turn(runner.endpoint, self._lock_deadline),
        ):
            runner.get_ready()
            yield runner

    def with_failover(self, work: Callable[[*Args], T], *args: *Args) -> T:
        """Do some work, and start it again on another device whenever its own is lost."""
        while True:
            with suppress(Lost):
                return work(*args)

    def _warm_up(self) -> None:
        with self.runner():
            pass

    def _builder_count(self, endpoint: Endpoint) -> int:
        if endpoint.transport.host:
            return 1
        spare = core_count() - (0 if self.exclusive else 1)
        return max(1, min(spare, self.device.global_mem_size // _MEMORY_PER_BUILDER, _MAX_BUILDERS))
