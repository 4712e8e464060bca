"""The one path from a call to its launches: lookup, building and binding."""

import os
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol

import pyopencl as cl
from pyopencl.array import Array

from tuner.base.errors import DeviceError, InputError
from tuner.runtime.binder import Binder
from tuner.runtime.bound import BoundPlan
from tuner.runtime.launcher import Launcher, launcher
from tuner.runtime.opencl.drivers import describe
from tuner.runtime.opencl.forks import Refusal, refuse_if_forked, survives_fork
from tuner.runtime.opencl.programs import BuiltProgram
from tuner.runtime.ordered_queue import OrderedQueue
from tuner.runtime.prepared import Prepared, Slots, slots
from tuner.runtime.scratch import allocate
from tuner.runtime.table.loading import Tunings
from tuner.runtime.table.lookup import Choice, with_launches
from tuner.spec.call import Call
from tuner.spec.config import Config
from tuner.spec.declare import Kernel, Problem
from tuner.spec.declare.kernel import CallValues
from tuner.spec.plan import IllegalConfig, Plan, Program, Target

if TYPE_CHECKING:
    from tuner.runtime.replay.executable import Executable

KEPT_PLANS = 1024

# Is given a problem that has no winner, and says whether it has stored one.
OnMiss = Callable[[Target, cl.Device], bool]


class Engine:
    """Serves one queue, and may be shared by threads."""

    def __init__(
        self,
        queue: cl.CommandQueue,
        tunings: Tunings,
        probe: bool = True,
        scratch_limit: int | None = None,
        on_miss: OnMiss | None = None,
        events: bool = True,
    ) -> None:
        self.queue = queue
        self.device = describe(queue.device)
        refuse_if_forked(self.device)
        self.ordered = OrderedQueue(queue, scratch_limit, events)
        self.binder = Binder(queue, self.device, probe)
        self.binder.selector = tunings.selector(self.device.model)
        self.calls = slots(KEPT_PLANS)  # the bound calls, by their arguments' layouts
        self.tunings, self._on_miss, self.scratch_limit = tunings, on_miss, scratch_limit
        self.seen: dict[tuple[str, Problem], Target] = {}  # the latest calls outside of models
        self.untried: dict[tuple[str, Problem], list[Config]] = {}  # what `refine` has yet to time
        self._models: weakref.WeakSet[Executable] = weakref.WeakSet()
        self._prepared = weakref.WeakSet[Prepared]()
        self._building = threading.RLock()
        _engines.add(self)

    def target(
        self,
        kernel: Kernel,
        problem: Problem,
        values: CallValues | None = None,
        kind: type[Target] = Target,
    ) -> Target:
        return kind(kernel, problem, self.device, values, self.scratch_limit)

    def lookup(self, target: Target) -> Choice:
        for choice in self.binder.choices(target):
            with suppress(IllegalConfig):  # an overflow, which `plan` passes over too
                return with_launches(choice, target.plan(choice.config))
        raise self.binder.refusal(target)

    def build(self, program: Program) -> BuiltProgram:
        with self._building:
            return self.binder.build(program)

    def prefetch(self, targets: Iterable[Target]) -> None:
        """Compile ahead of `plan`, unless that may still tune and so choose other configs."""
        with self._building:
            exact = self.binder.selector.exact
            self.binder.prefetch(one for one in targets if not self._on_miss or exact(one))

    def plan(self, target: Target) -> BoundPlan:
        """Return the best config that works, built and checked."""
        target.layouts  # noqa: B018 - refuses arrays past a limit before anything is built
        with self._building:
            missing = self._on_miss and not self.binder.selector.exact(target)
            if missing and self._on_miss and self._on_miss(target, self.queue.device):
                self._read_winners()
            return self.binder.bind(target)

    def bind(
        self,
        call: Call,
        names: Sequence[str],
        prepared: tuple[str, Prepared] | None = None,
        new_outputs: bool = False,
    ) -> Launcher:
        """Return what launches a call, given the arrays that `names` lists and the scalars.

        `prepared` names the array that is prepared weights. These are packed now, unless an
        earlier call has packed them alike.
        """
        call = call.with_prepared(prepared[0]) if prepared else call
        with self._building:
            plan = self.plan(self.target(call.kernel, call.problem, call.values))
            self.seen[call.kernel.name, call.kernel.canonical(call.problem)] = plan.target
            if len(self.seen) > KEPT_PLANS:
                del self.seen[next(iter(self.seen))]
            if prepared:
                self._prepared.add(prepared[1])
            if prepared and (key := self.packs(plan.plan, call, prepared[0])):
                name, weights = prepared
                if not (packed := weights._packings(key)):
                    packed += self.pack(plan, call, name, weights._array)
                plan = self.after_packing(plan, packed)
            return launcher(self.ordered, plan, names, call.tensors, new_outputs)

    def calls_with(self, weights: Prepared) -> Slots:
        if weights._engine is not self:
            raise InputError("the weights were prepared by another dispatcher")
        return weights._calls

    def add_model(self, model: "Executable") -> None:
        with self._building:
            self._models.add(model)

    def models(self) -> "list[Executable]":
        with self._building:
            return [*self._models]

    def reload(self) -> None:
        """Read the winners again. Calls are bound anew when they are next made, and models now."""
        with self._building:
            self._read_winners()
            self.calls = slots(KEPT_PLANS)
            for weights in self._prepared:
                weights._forget_calls()
            for model in self.models():
                model.rebind()

    def _read_winners(self) -> None:
        self.tunings.reload()
        self.binder.selector = self.tunings.selector(self.device.model)

    def release(self) -> None:
        with self._building, self.ordered.lock:
            self.calls = slots(KEPT_PLANS)
            self.binder.build.cache_clear()
            self.ordered.pool.release()

    def packs(self, plan: Plan, call: Call, name: str) -> Hashable:
        """Return what identifies a plan's packing of some weights, or None if it has none.

        Launches marked `once` that read more than the weights have to run with every call.
        """
        args = {arg for step in plan.steps if step.once for arg in step.args}
        read = args & {*call.kernel.arguments, *call.kernel.scalars}
        if {call.tensors.get(str(arg)) for arg in read} != {name}:
            return None
        memory = tuple((name, memory) for name, memory in plan.scratch.items() if memory.prepared)
        return memory, tuple(step for step in plan.steps if step.once)

    def pack(self, whole: BoundPlan, call: Call, name: str, weights: Array) -> list[Any]:
        """Enqueue a plan's `once` launches, and return the memory that they fill."""
        packed = self._allocate_packed(whole.plan)
        first = BoundPlan(whole.target, whole.choice, self.queue.device, self.build, packed, True)
        defaults = [scalar.default for scalar in call.kernel.scalars.values()]
        launcher(self.ordered, first, [name], call.tensors)(weights, defaults)
        return packed

    def after_packing(self, whole: BoundPlan, packed: Sequence[Any]) -> BoundPlan:
        """Return a plan without its `once` launches."""
        return BoundPlan(whole.target, whole.choice, self.queue.device, self.build, packed, False)

    def _allocate_packed(self, plan: Plan) -> list[Any]:
        try:
            return [allocate(self.queue.context, m) for m in plan.scratch.values() if m.prepared]
        except cl.Error as error:
            raise DeviceError(f"no memory is left for prepared weights: {error}") from error


_engines: weakref.WeakSet[Engine] = weakref.WeakSet()
_inherited: list[object] = []  # kept, as to release them would call the driver


def _disable_after_fork() -> None:
    """Every warm call on device arrays begins at one of the attributes that are replaced here."""
    for engine in _engines:
        if survives_fork(engine.device):
            continue
        _inherited.append(dict(vars(engine)))
        vars(engine).update(dict.fromkeys(("calls", "calls_with", "_building"), Refusal()))
        vars(engine.ordered).update(lock=Refusal())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disable_after_fork)


class HasEngine(Protocol):
    """The `self` of an operation's public call, which is a `Dispatcher`."""

    _engine: Engine
