"""Keeps the work on one queue in the order that the arrays' events ask for. Nothing waits."""

import threading
from collections.abc import Callable, Iterable

import pyopencl as cl
from pyopencl.array import Array

from tuner.base.errors import InputError
from tuner.runtime.scratch import ScratchPool
from tuner.spec.plan import Target

_STATUS = cl.event_info.COMMAND_EXECUTION_STATUS
_COMPLETE = cl.command_execution_status.COMPLETE
_OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


class OrderedQueue:
    """Its launches run one after another, also on an out-of-order queue, so they share scratch.

    Whoever launches holds `lock`, and leaves the launch's event in `latest`.
    """

    def __init__(
        self, queue: cl.CommandQueue, scratch_limit: int | None = None, events: bool = True
    ) -> None:
        """Without `events`, an output that lives on this queue gets none from a launch."""
        self.queue, self.context = queue, queue.context
        self.in_order = not queue.properties & _OUT_OF_ORDER
        if not (events or self.in_order):
            raise InputError("events=False needs an in-order queue")
        self.events = events
        self.lock = threading.Lock()
        self.latest: list[cl.Event] = []  # a list, to be compared with an array's events
        self.pool = ScratchPool(self.context, scratch_limit)
        self.listeners: tuple[Callable[[Target], None], ...] = ()  # told of every call

    def prerequisites(self, arrays: Iterable[Array]) -> list[cl.Event]:
        """Return the events that a launch must follow. The arrays lose their finished ones."""
        pending = [] if self.in_order else [*self.latest]
        for array in arrays:
            if array.context is not self.context:
                if array.context != self.context:
                    raise InputError(
                        "an array belongs to another context than the dispatcher's"
                        + ", and has no queue; pass `array.with_queue(queue)`" * (not array.queue)
                    )
                # pyopencl wraps one context many times. Our wrapper spares the next comparison.
                array.context = self.context
            if (events := array.events) and events != self.latest:
                events[:] = [event for event in events if event.get_info(_STATUS) != _COMPLETE]
                pending += events
                for event in events:  # OpenCL need never start work on a queue that is not flushed
                    if (producer := event.command_queue) is not None and producer != self.queue:
                        producer.flush()
        return pending

    def after_writing(self, array: Array) -> list[cl.Event]:
        """Return an output's events. The launch follows all that it replaces.

        `add_event` would block every few calls. The event of a transfer in flight stays, as to
        drop it is to wait for it.
        """
        return [*(e for e in array.events if isinstance(e, cl.NannyEvent)), *self.latest]
