"""Writes, for each bound call, a straight-line function that enqueues it.

A small problem takes less time on a GPU than its call takes on the host, so the loops over arrays,
launches and arguments are unrolled: on a Zen 5 a GEMM then takes 1.7 us instead of 2.7, the enqueue
aside. The source is made of fixed text and integers: no declared name gets into it.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import pyopencl as cl

from tuner.runtime.bound import BoundPlan
from tuner.runtime.images import passing_images
from tuner.runtime.opencl.raw import status_name, without_events  # noqa: F401 - for the source
from tuner.runtime.ordered_queue import OrderedQueue
from tuner.runtime.overlap import PLACE, refuse_overlap

# Takes the caller's arrays in the order of their names, and then a tuple of the scalars.
Launcher = Callable[..., None]

_enqueue = cl.enqueue_nd_range_kernel

_SOURCE = """
def make(ordered, plan, check_overlap):
    queue, context, pool = ordered.queue, ordered.context, ordered.pool
    {step_names} = plan.steps
    bare = without_events(queue, [(one[0], one[3], one[4]) for one in plan.steps])

    unset = [None] * {arrays}
    last = [*unset]  # the places of the buffers that the kernels' arguments are set to

    def launch({parameters} scalars):
        with ordered.lock:
            latest = ordered.latest
            wait_for = ordered.prerequisites([{used}]) if {unsettled} else None
            try:
                try:
                    changed = scalars != plan.scalars
                except ValueError:  # an array in place of a number
                    changed = True
                if changed:
                    plan.set_scalars(scalars)
                if {has_scratch} and plan.scratch_generation != pool.generation:
                    plan.set_scratch(pool)
                try:
                    moved = {moved}
                except AttributeError:  # a buffer that is seen for the first time
                    moved = True
                if moved:
                    {buffers}
                    try:
                        shared = {shared}
                    except AttributeError:
                        shared = True
                    if shared:
                        check_overlap({parameters})
                    last[:] = unset  # until all are set
                    {set_args}
                if {spares_event} and not wait_for:
                    {bare_steps}
                else:
                    {steps}
                    {written}
            except cl.Error as error:
                raise plan.launch_error(error) from error
        if {has_outputs} and ordered.listeners:
            for listener in ordered.listeners:
                listener(plan.target)

    return launch
"""
_STEP_NAMES = "(kernel{n}, set_arg{n}, _, global_size{n}, local_size{n}),"
_UNSETTLED = "a{i}.context is not context or (a{i}.events and a{i}.events != latest)"
_ENQUEUE = (
    "ordered.latest = latest = [_enqueue(queue, kernel{n}, global_size{n}, local_size{n}{on})]"
)
# An event doubles what a short launch costs a GPU, and the arrays only need the last one's.
_WAIT = "wait_for and cl.enqueue_barrier(queue, wait_for)"
_ENQUEUE_BARE = "(status := bare[{n}]()) and _fail(plan, status)"
_ON_THIS_QUEUE = "a{i}.queue is queue"
_WRITTEN = "a{i}.events[:] = ordered.after_writing(a{i}) if wait_for else latest"


class _Outline(NamedTuple):
    """All that the source depends on. Arrays go by their places among the parameters."""

    arrays: int
    outputs: tuple[int, ...]
    checked: tuple[int, ...]  # the outputs that may overlap other arrays
    slots: tuple[tuple[tuple[int, int], ...], ...]  # for each launch: (argument's index, array)
    has_scratch: bool
    in_order: bool
    events: bool


def launcher(
    ordered: OrderedQueue,
    plan: BoundPlan,
    names: Sequence[str],
    tensors: Mapping[str, str] | None = None,
    new_outputs: bool = False,
) -> Launcher:
    """Return what enqueues a plan after its arrays' events, and gives the outputs its own.

    `names` are the arrays that it takes, and `tensors` says which of them each argument of the
    kernel is, if not the one of its own name. Outputs are checked for overlap unless they are new.
    """
    arguments = plan.target.kernel.arguments
    used = {arg for _, _, slots, _, _ in plan.steps for _, arg in slots}
    places = {arg: names.index(tensors[arg] if tensors else arg) for arg in used}
    outputs = tuple(sorted({places[arg] for arg in used if arguments[arg].output}))

    def check_overlap(*arrays: Any) -> None:
        refuse_overlap({names[i]: arrays[i] for i in places.values()}, [names[i] for i in outputs])

    outline = _Outline(
        len(names),
        outputs,
        () if new_outputs else outputs,
        tuple(tuple((i, places[arg]) for i, arg in slots) for _, _, slots, _, _ in plan.steps),
        bool(plan.scratch_slots),
        ordered.in_order,
        ordered.events,
    )
    made: Launcher = _maker(outline)(ordered, plan, check_overlap)
    layouts = plan.target.layouts
    images = {places[arg]: layouts[arg] for arg in used if layouts[arg].image}
    return passing_images(made, ordered, names, images) if images else made


def _fail(plan: BoundPlan, status: int) -> None:
    raise plan.launch_error(status_name(status))


def compile_function(source: str, name: str, **names: object) -> Any:
    """Return the function that some generated source defines. It sees this module and `names`."""
    namespace: dict[str, Any] = globals() | names if names else globals()
    defined: dict[str, Any] = {}
    exec(compile(source, f"<{name}>", "exec"), namespace, defined)
    return defined[name]


@lru_cache(256)
def _maker(outline: _Outline) -> Any:
    used = sorted({i for slots in outline.slots for _, i in slots})
    steps, set_args = [], []
    for n, slots in enumerate(outline.slots):
        set_args += [f"set_arg{n}({index}, m{i})" for index, i in slots]
        on = ", None, wait_for" if n == 0 else "" if outline.in_order else ", None, latest"
        if outline.in_order and n + 1 < len(outline.slots):
            steps += [*[_WAIT][n:], _ENQUEUE_BARE.format(n=n)]
        else:
            steps.append(_ENQUEUE.format(n=n, on=on))
    moved = [f"a{i}.base_data.{PLACE} is not last[{i}]" for i in used if outline.checked]
    set_args += [f"last[{i}] = getattr(m{i}, '{PLACE}', 0)" for i in used if outline.checked]
    others = {i: "".join(f"m{j}.{PLACE}[0]," for j in used if j != i) for i in outline.checked}
    source = _SOURCE.format(
        step_names="[" + " ".join(_STEP_NAMES.format(n=n) for n in range(len(outline.slots))) + "]",
        parameters="".join(f"a{i}, " for i in range(outline.arrays)),
        arrays=outline.arrays,
        moved=" or ".join(moved) or True,
        set_args="; ".join(set_args),
        buffers="; ".join(f"m{i} = a{i}.base_data" for i in used),
        shared=" or ".join(f"m{i}.{PLACE}[0] in ({rest})" for i, rest in others.items()) or 0,
        used=", ".join(f"a{i}" for i in used),
        unsettled=" or ".join([str(not outline.in_order), *(_UNSETTLED.format(i=i) for i in used)]),
        has_scratch=outline.has_scratch,
        spares_event=" and ".join(
            [str(not outline.events), *(_ON_THIS_QUEUE.format(i=i) for i in outline.outputs)]
        ),
        bare_steps="; ".join(_ENQUEUE_BARE.format(n=n) for n in range(len(outline.slots))) or 0,
        steps="; ".join(steps) or "pass",
        written="; ".join(_WRITTEN.format(i=i) for i in outline.outputs),
        has_outputs=bool(outline.outputs),
    )
    return compile_function(source, "make")
