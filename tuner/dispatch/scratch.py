"""The scratch memory that all plans of a dispatcher share."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import pyopencl as cl

from tuner.opencl.programs import make_image
from tuner.plan import Memory

_KEPT_IMAGES = 16


class ScratchPool:
    """Sharing is safe because a dispatcher's plans run one after another on its queue."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        out_of_order = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        self.in_order = not queue.properties & out_of_order
        context = self._context = queue.context
        self._buffers: dict[int, tuple[int, cl.Buffer]] = {}
        self._image = lru_cache(_KEPT_IMAGES)(lambda _slot, *size: make_image(context, *size))

    def lend(self, wanted: Sequence[Memory]) -> list[Any]:
        """Return distinct memory objects. Each slot's buffer grows to the largest request."""
        lent: list[Any] = []
        for slot, memory in enumerate(wanted):
            if memory.image:
                lent.append(self._image(slot, *memory.image, memory.element_size))
                continue
            held = self._buffers.get(slot)
            if held is None or held[0] < memory.bytes:
                buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, memory.bytes)
                held = self._buffers[slot] = (memory.bytes, buffer)
            lent.append(held[1])
        return lent
