"""Enqueues work on one queue, in the order that the arrays' events ask for. Nothing waits."""

import threading
from collections.abc import Iterable, Sequence

import pyopencl as cl
from pyopencl.array import Array

from tuner.dispatch.bound import BoundPlan
from tuner.dispatch.recording import Recording
from tuner.dispatch.scratch import ScratchPool
from tuner.errors import DeviceError, InputError

_enqueue = cl.enqueue_nd_range_kernel
_STATUS = cl.event_info.COMMAND_EXECUTION_STATUS
_COMPLETE = cl.command_execution_status.COMPLETE
_OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


class Lane:
    """Its launches run one after another, also on an out-of-order queue, so they share scratch."""

    def __init__(self, queue: cl.CommandQueue, scratch_limit: int | None = None) -> None:
        self.lock = threading.Lock()  # kernels hold their arguments, so launches take turns
        self.pool = ScratchPool(queue.context, scratch_limit)
        self.recordings: tuple[Recording, ...] = ()
        self._queue, self._context = queue, queue.context
        self._in_order = not queue.properties & _OUT_OF_ORDER
        self._latest: list[cl.Event] = []  # the last launch's, in a list as arrays keep theirs

    def launch(
        self,
        plan: BoundPlan,
        arrays: Sequence[Array | None],
        scalars: Sequence[float],
        outputs: Sequence[Array],
    ) -> None:
        """Enqueue a plan. Arrays and scalars come in the order of the kernel's declaration.

        Small problems take less time on a GPU than this takes on the host, where every call of
        a helper shows in `benchmarks/dispatch.py`. The usual launch makes none.
        """
        with self.lock:
            latest, in_order, pending = self._latest, self._in_order, None
            for array in arrays:
                if array is not None and (
                    array.context is not self._context or (array.events and array.events != latest)
                ):
                    pending = self._pending(arrays)
                    break
            wait_for = pending if in_order else [*(pending or ()), *latest]
            try:
                try:
                    changed = scalars != plan.scalars
                except ValueError:  # an array in place of a number
                    changed = True
                if changed:
                    plan.set_scalars(scalars)
                if plan.scratch_slots and plan.scratch_generation != self.pool.generation:
                    plan.set_scratch(self.pool)
                for kernel, set_arg, slots, global_size, local_size in plan.steps:
                    for index, which in slots:
                        set_arg(index, arrays[which].base_data)  # type: ignore[union-attr]
                    event = _enqueue(self._queue, kernel, global_size, local_size, None, wait_for)
                    latest = self._latest = [event]
                    wait_for = None if in_order else latest
            except cl.Error as error:
                raise DeviceError(f"{plan.choice.config} could not be launched: {error}") from error
            for array in outputs:
                array.events[:] = _after_writing(array, latest) if pending else latest
        if self.recordings and outputs:
            for recording in self.recordings:
                recording.add(plan.target)

    def enqueue(self, kernel: cl.Kernel, size: Sequence[int], read: Array, written: Array) -> None:
        """Enqueue a kernel whose arguments are set."""
        with self.lock:
            wait_for = [*self._pending((read, written)), *self._latest]
            self._latest = [_enqueue(self._queue, kernel, tuple(size), None, None, wait_for)]
            written.events[:] = _after_writing(written, self._latest)

    def _pending(self, arrays: Iterable[Array | None]) -> list[cl.Event]:
        """Return the arrays' unfinished events, and drop the others."""
        pending: list[cl.Event] = []
        for array in arrays:
            if array is None:
                continue
            if array.context is not self._context:
                if array.context != self._context:
                    raise InputError("an array belongs to another context than the dispatcher's")
                # pyopencl wraps one context many times. Our wrapper spares the next comparison.
                array.context = self._context
            if (events := array.events) and events != self._latest:
                events[:] = [event for event in events if event.get_info(_STATUS) != _COMPLETE]
                pending += events
        return pending


def _after_writing(array: Array, latest: list[cl.Event]) -> list[cl.Event]:
    """The launch follows every event that it replaces; `add_event` would block every few calls.

    The event of a transfer in flight stays, as to drop it is to wait for it.
    """
    return [*(event for event in array.events if isinstance(event, cl.NannyEvent)), *latest]
