"""A plan made ready to run: its kernels built, and every argument that never changes set."""

import numbers
import struct
from collections.abc import Callable, Sequence
from typing import Any

import pyopencl as cl

from tuner.declare.kernel import resolve_dtype
from tuner.dispatch.scratch import ScratchPool
from tuner.errors import InputTypeError
from tuner.opencl import programs
from tuner.plan import Plan, Program, Step, Target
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
        self.target = target
        self.choice = choice
        self.plan: Plan = target.plan(choice.config)
        self.scalar_types = [
            resolve_dtype(scalar.dtype, target.problem).type
            for scalar in target.kernel.scalars.values()
        ]
        self._queue = queue
        self._pool = pool
        # Where scalars and scratch go: a kernel, the index of its argument, and which one it is.
        self._scalar_slots: list[tuple[cl.Kernel, int, int]] = []
        self._scratch_slots: list[tuple[cl.Kernel, int, int]] = []
        self._scalars_set: Sequence[float] | None = None
        self._scratch_set: int | None = None
        self._steps = [
            self._bind(step, build(step.program))
            for step in self.plan.steps
            if once in (None, step.once)
        ]

    def launch(
        self, buffers: Sequence[Any], scalars: Sequence[float], wait_for: list[cl.Event] | None
    ) -> cl.Event:
        """Enqueue the plan. Buffers and scalars come in the order of the kernel's declaration."""
        try:
            changed = scalars != self._scalars_set
        except ValueError:  # an array in place of a number
            changed = True
        if changed:
            self._set_scalars(scalars)
        pool, queue = self._pool, self._queue
        if self._scratch_slots and self._scratch_set != pool.generation:
            self._set_scratch()
        for kernel, set_arg, slots, global_size, local_size in self._steps:
            for index, which in slots:
                set_arg(index, buffers[which])
            event = _enqueue(queue, kernel, global_size, local_size, None, wait_for)
            wait_for = None if pool.in_order else [event]
        return event

    def _bind(
        self, step: Step, program: programs.BuiltProgram
    ) -> tuple[Any, Any, list[tuple[int, int]], Any, Any]:
        device, limit = self._queue.device, self.plan.local_memory_limit
        kernel = programs.make_kernel(
            program, device, step.kernel, len(step.args), step.local_size, limit
        )
        declared, slots = self.target.kernel, []
        for index, arg in enumerate(step.args):
            if isinstance(arg, int):
                kernel.set_arg(index, struct.pack("i", arg))
            elif arg in declared.scalars:
                self._scalar_slots.append((kernel, index, list(declared.scalars).index(arg)))
            elif arg in self.plan.scratch:
                self._scratch_slots.append((kernel, index, list(self.plan.scratch).index(arg)))
            elif arg in self.target.layouts:
                slots.append((index, list(declared.arguments).index(arg)))
            else:
                kernel.set_arg(index, None)
        return kernel, kernel.set_arg, slots, step.global_size, step.local_size or None

    def _set_scalars(self, scalars: Sequence[float]) -> None:
        self._scalars_set = None
        for name, value in zip(self.target.kernel.scalars, scalars, strict=True):
            if type(value) is not float and not isinstance(value, numbers.Real):
                raise InputTypeError(f"{name} must be a real number, not {type(value).__name__}")
        for kernel, index, which in self._scalar_slots:
            kernel.set_arg(index, self.scalar_types[which](scalars[which]))
        self._scalars_set = scalars

    def _set_scratch(self) -> None:
        lent = self._pool.lend(list(self.plan.scratch.values()))
        for kernel, index, which in self._scratch_slots:
            kernel.set_arg(index, lent[which])
        self._scratch_set = self._pool.generation
