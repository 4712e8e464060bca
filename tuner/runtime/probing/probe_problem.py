"""Chooses the problem that a config is probed on: a small one that runs the same programs.

A built-in kernel's call is shrunk to a few hundred thousand elements, keeping its alignments and
its programs, so nothing more is compiled. The exception is a large problem whose sizes are macros.
A large call of a user's kernel is probed on one of its `check.problems` or `default_shapes` that
runs the same programs, or else as it is.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from tuner.base.errors import InputError
from tuner.spec.declare import Problem
from tuner.spec.expr import Undefined
from tuner.spec.given import is_checkable
from tuner.spec.plan import Plan, Program, Target

# Sizes, offsets and pitches keep their remainders by this, and so their alignments.
_ALIGNMENT = 16
_SMALL = 1 << 18  # elements, or as many hundreds of FLOP
_BEARABLE = 64 * _SMALL  # rather than compile another program
_MAX_FLOPS = 1 << 34  # of a problem that cannot be shrunk


def probe_problem(target: Target, plan: Plan) -> tuple[Target, Plan] | None:
    """Return None if every problem that may be used would cost too much, or cannot be judged.

    A user's source may rely on sizes that its declaration does not show, so none is made up for it.
    """
    if target.kernel.built_in:
        target, plan = _shrink(target, plan, same_programs=True)
        if _work(target) > _BEARABLE:  # its sizes are compiled into its programs
            return _shrink(target, plan, same_programs=False)
        return target, plan
    if _work(target) > _SMALL or not is_checkable(target):
        usable = [one for one in ((target, plan), *_listed(target, plan)) if is_checkable(one[0])]
        if not usable:
            return None
        target, plan = min(usable, key=_preference)
    flops = target.kernel.count_flops(target.problem) or 0
    return (target, plan) if _elements(target) <= _BEARABLE and flops <= _MAX_FLOPS else None


def probe_programs(target: Target, plan: Plan) -> list[Program]:
    """Return the programs that only a plan's probe runs."""
    large = target.kernel.built_in and _work(target) > _BEARABLE
    found = probe_problem(target, plan) if large else None
    return [one for one in found[1].programs if one not in plan.programs] if found else []


def _listed(target: Target, plan: Plan) -> Iterator[tuple[Target, Plan]]:
    """Yield the declaration's problems that run alike, with the call's choices and flags."""
    kernel = target.kernel
    kept = {n: target.problem[n] for n, key in kernel.keys.items() if key.choices or key.flag}
    for listed in kernel.listed_problems:
        with suppress(InputError, Undefined):
            problem = kernel.problem({**listed, **kept})
            other = replace(target, problem=problem, call=None if target.call is None else {})
            its_plan = other.plan(plan.config)
            alike = its_plan.programs == plan.programs and _kernels(its_plan) == _kernels(plan)
            if alike and all(layout.extent for layout in other.layouts.values()):
                yield other, its_plan


def _preference(candidate: tuple[Target, Plan]) -> int:
    """The largest of the small problems comes first, as it shows the most. Then the smallest."""
    work = _work(candidate[0])
    return -work if work <= _SMALL else work


def _shrink(target: Target, plan: Plan, same_programs: bool) -> tuple[Target, Plan]:
    attempts = _smaller(target.problem)
    changes: dict[str, int] | None = {}  # the first attempt only draws in offsets and pitches
    while changes is not None and _work(target) > _SMALL:
        try:
            smaller = _resized(target, target.kernel.problem({**target.problem, **changes}))
            its_plan = smaller.plan(plan.config)
            fits = its_plan.programs == plan.programs or not same_programs
            if fits and _kernels(its_plan) == _kernels(plan) and _work(smaller) < _work(target):
                target, plan = smaller, its_plan
                attempts = _smaller(target.problem)
        except (InputError, Undefined):
            pass
        changes = next(attempts, None)
    return target, plan


def _smaller(problem: Problem) -> Iterator[dict[str, int]]:
    """Yield ways to halve a size, the largest first. Equal sizes may have to stay equal."""
    sizes = {name: value for name, value in problem.items() if isinstance(value, int) and value > 3}
    for size in sorted(set(sizes.values()), reverse=True):
        names = [name for name, value in sizes.items() if value == size]
        aligned = size // (2 * _ALIGNMENT) * _ALIGNMENT + size % _ALIGNMENT
        for half in dict.fromkeys((aligned if size >= 2 * _ALIGNMENT else size // 2, size // 2)):
            yield dict.fromkeys(names, half)
            if len(names) > 1:
                yield from ({name: half} for name in names)


def _resized(target: Target, problem: Problem) -> Target:
    """Give each call value its default for the new problem, plus its old misalignment."""
    if not target.call:
        return replace(target, problem=problem)
    kernel, call = target.kernel, dict[str, int]()
    before = kernel.scope(target.problem, target.call)
    for name, default in kernel.call.items():
        excess = before[name] - before(default)
        if excess > 0 or default.names:  # else it is a flag that the call switches off
            excess %= _ALIGNMENT
        call[name] = kernel.scope(problem, call)(default) + excess
    return replace(target, problem=problem, call=call)


def _work(target: Target) -> int:
    return max(_elements(target), (target.kernel.count_flops(target.problem) or 0) // 100)


def _elements(target: Target) -> int:
    return sum(layout.extent for layout in target.layouts.values())


def _kernels(plan: Plan) -> list[str]:
    return [step.kernel for step in plan.steps]
