"""A plan made ready to run: its kernels built, and every argument that never changes set."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import pyopencl as cl

from tuner.declare.kernel import resolve_dtype
from tuner.dispatch.scratch import ScratchPool
from tuner.opencl import programs
from tuner.plan import Plan, Program, Target
from tuner.table.lookup import Choice

_enqueue = cl.enqueue_nd_range_kernel


class BoundPlan:
    """Not thread-safe: kernels hold their arguments. The dispatcher's lock covers `launch`."""

    def __init__(
        self,
        target: Target,
        choice: Choice,
        queue: cl.CommandQueue,
        build: Callable[[Program], programs.BuiltProgram],
        pool: ScratchPool,
        once: bool | None = None,
    ) -> None:
        """`once` keeps only the launches that prepare weights, or only the others."""
        self.choice = choice
        self.plan: Plan = target.plan(choice.config)
        self._queue = queue
        self._pool = pool
        self._scratch = list(self.plan.scratch.values())
        self._scalar_types = [
            resolve_dtype(scalar.dtype, target.problem).type
            for scalar in target.kernel.scalars.values()
        ]
        self._scalar_values: Sequence[float] | None = None
        self._scalar_slots: list[tuple[cl.Kernel, int, int]] = []
        self._steps: list[tuple[Any, Any, list[tuple[int, int]], Any, Any]] = []
        memory = [*target.kernel.arguments, *self.plan.scratch]
        scalars = list(target.kernel.scalars)
        for step in (s for s in self.plan.steps if once in (None, s.once)):
            kernel = programs.make_kernel(
                build(step.program),
                queue.device,
                step.kernel,
                len(step.args),
                step.local_size,
                self.plan.local_memory_limit,
            )
            slots = []
            for index, arg in enumerate(step.args):
                if isinstance(arg, int):
                    kernel.set_arg(index, struct.pack("i", arg))
                elif arg in scalars:
                    self._scalar_slots.append((kernel, index, scalars.index(arg)))
                elif arg in target.layouts or arg in self.plan.scratch:
                    slots.append((index, memory.index(arg)))
                else:
                    kernel.set_arg(index, None)
            sizes = (step.global_size, step.local_size or None)
            self._steps.append((kernel, kernel.set_arg, slots, *sizes))

    def launch(
        self, buffers: Sequence[Any], scalars: Sequence[float], wait_for: list[cl.Event] | None
    ) -> cl.Event:
        """Enqueue the plan. Buffers and scalars come in the order of the kernel's declaration."""
        if scalars != self._scalar_values:
            self._scalar_values = None
            for kernel, index, which in self._scalar_slots:
                kernel.set_arg(index, self._scalar_types[which](scalars[which]))
            self._scalar_values = scalars
        if self._scratch:
            buffers = (*buffers, *self._pool.lend(self._scratch))
        queue, ordered = self._queue, self._pool.in_order
        for kernel, set_arg, slots, global_size, local_size in self._steps:
            for index, which in slots:
                set_arg(index, buffers[which])
            event = _enqueue(queue, kernel, global_size, local_size, None, wait_for)
            wait_for = None if ordered else [event]
        return event
