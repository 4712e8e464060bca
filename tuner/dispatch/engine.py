"""The part of the dispatcher that every kernel shares: lookup, building and launching."""

import threading
import warnings
from collections.abc import Hashable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pyopencl as cl
from pyopencl.array import Array

from tuner.declare import Kernel, Problem, load_kernel
from tuner.declare.kernel import Call
from tuner.dispatch.bound import BoundPlan
from tuner.dispatch.queues import open_queue
from tuner.dispatch.scratch import ScratchPool
from tuner.errors import DeviceError, InputError, InputTypeError, TunerWarning
from tuner.opencl.cache import BinaryCache
from tuner.opencl.drivers import describe
from tuner.paths import StrPath, database_path
from tuner.plan import IllegalConfig, Target
from tuner.store.reader import read_entries
from tuner.table import jsonfile
from tuner.table.lookup import Choice, Selector

_KEPT_PLANS = 1024
_KEPT_PROGRAMS = 256


class Engine:
    def __init__(
        self,
        queue: cl.CommandQueue | None = None,
        device: str | int | cl.Device | None = None,
        db: StrPath | None = None,
        table: StrPath | None = None,
        *,
        scratch_limit: int | None = None,
    ) -> None:
        """Run on `queue`, or on a new queue of `device`. Winners come from `table` or `db`."""
        if queue is not None and not isinstance(queue, cl.CommandQueue):
            raise InputTypeError(
                f"queue must be a pyopencl.CommandQueue, not {type(queue).__name__}"
            )
        if queue is not None and device is not None:
            raise InputError("give a queue or a device, not both")
        if db is not None and table is not None:
            raise InputError("give a database or a table, not both")
        entries = read_entries(database_path(db)) if table is None else jsonfile.load(Path(table))
        self.queue = open_queue(device) if queue is None else queue
        self.device = describe(self.queue.device)
        self._context = self.queue.context
        self._selector = Selector(entries)
        self._scratch_limit = scratch_limit
        self._pool = ScratchPool(self.queue)
        build = partial(BinaryCache(self.device).build, self._context, self.queue.device)
        self._build = lru_cache(_KEPT_PROGRAMS)(build)
        self._calls: dict[Hashable, Any] = {}  # what each kernel's method works out for a call
        self._broken: set[object] = set()
        self._building = threading.RLock()
        self._launching = threading.Lock()
        self._last: cl.Event | None = None

    def lookup(self, kernel: Kernel | StrPath, /, **problem: object) -> Choice:
        """Return the config that a problem would run with, and how it was matched."""
        declared = load_kernel(kernel)
        target = self._target(declared, declared.problem(problem))
        for choice in self._selector.choices(target):
            if choice.config not in self._broken:
                return choice
        raise DeviceError(f"no family can run {target} on {self.device.model}")

    def _target(self, kernel: Kernel, problem: Problem, call: Call | None = None) -> Target:
        return Target(kernel, problem, self.device, call, self._scratch_limit)

    def _bind(self, kernel: Kernel, problem: Problem, call: Call | None = None) -> BoundPlan:
        """Build the best config that works. One that does not is reported once, and passed over."""
        target, failure = self._target(kernel, problem, call), ""
        target.layouts  # noqa: B018 - refuses arrays past a limit before anything is built
        with self._building:
            for choice in self._selector.choices(target):
                if choice.config in self._broken:
                    continue
                try:
                    return BoundPlan(target, choice, self.queue, self._build, self._pool)
                except IllegalConfig:
                    continue
                except DeviceError as error:
                    self._broken.add(choice.config)
                    failure = f": {error}"
                    message = f"{choice.config} cannot run on {self.device.model}{failure}"
                    warnings.warn(message, TunerWarning, stacklevel=4)
        raise DeviceError(f"no family can run {target} on {self.device.model}{failure}")

    def _remember(self, key: Hashable, call: Any) -> None:
        with self._building:
            if len(self._calls) >= _KEPT_PLANS:
                del self._calls[next(iter(self._calls))]
            self._calls[key] = call

    def _launch(
        self,
        plan: BoundPlan,
        arrays: Sequence[Array | None],
        scalars: Sequence[float],
        outputs: Sequence[Array],
    ) -> None:
        """Enqueue a plan after the arrays' events, and give the outputs its own. Nothing waits."""
        buffers: list[Any] = []
        wait_for: list[cl.Event] = []
        with self._launching:
            last = self._last
            for array in arrays:
                if array is None:
                    buffers.append(None)
                    continue
                if array.context is not self._context and array.context != self._context:
                    raise InputError("an array belongs to another context than the dispatcher's")
                buffers.append(array.base_data)
                for event in array.events:
                    if event is not last:
                        wait_for.append(event)
            if last is not None and not self._pool.in_order:
                wait_for.append(last)
            try:
                last = self._last = plan.launch(buffers, scalars, wait_for or None)
            except cl.Error as error:
                raise DeviceError(f"{plan.choice.config} could not be launched: {error}") from error
            for array in outputs:
                # The launch follows all that it replaces. `add_event` would block every few calls.
                array.events[:] = (last,)
