"""Turns a target into a plan that is ready to run, falling back from configs that are not."""

import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import pyopencl as cl

from tuner.base.errors import DeviceError, InputError, TunerWarning
from tuner.runtime.bound import BoundPlan
from tuner.runtime.opencl.cache import BinaryCache
from tuner.runtime.opencl.disk import DiskFull
from tuner.runtime.probing.verdicts import Suspended, Verdicts
from tuner.runtime.probing.waiting import Inconclusive
from tuner.runtime.table.lookup import Choice, Selector
from tuner.spec.config import Config
from tuner.spec.device import Device
from tuner.spec.plan import IllegalConfig, Program, Target

KEPT_PROGRAMS = 256
# After this many of a family's stored configs fail in a row, only its default is still tried.
_FAILURES_PER_FAMILY = 3


class Binder:
    """Not thread-safe, but for `choices`."""

    def __init__(self, queue: cl.CommandQueue, device: Device, probing: bool) -> None:
        self.selector = Selector(())
        self.cache = BinaryCache(device)
        self.build = lru_cache(KEPT_PROGRAMS)(
            partial(self.cache.build, queue.context, queue.device)
        )
        self._queue = queue
        self._verdicts = Verdicts(self.cache) if probing else None
        self._broken: dict[Hashable, str] = {}
        self._suspended: set[Hashable] = set()
        self._reported: set[Hashable] = set()

    def choices(self, target: Target) -> Iterator[Choice]:
        """Yield the legal configs that are not known to fail, the most promising first."""
        return (choice for choice, _ in self._attempts(target))

    def prefetch(self, targets: Iterable[Target]) -> None:
        """Compile side by side what the targets' first choices and their probes lack."""
        from tuner.runtime.opencl.prefetch import prefetch
        from tuner.runtime.probing.probe_problem import probe_programs

        programs: list[Program] = []
        for target in targets:
            with suppress(InputError):  # which `bind` reports
                if target.layouts and (choice := next(self.choices(target), None)):
                    programs += (plan := target.plan(choice.config)).programs
                    if self._verdicts and not self._verdicts.has_passed(plan):
                        programs += probe_programs(target, plan)
        prefetch(self.cache, programs, self.build)

    def bind(self, target: Target) -> BoundPlan:
        """Return the best config that works. What had to be passed over is reported once."""
        failures = dict(self._illegal_winner(target))
        failed: Counter[str] = Counter()
        illegal = ""
        for choice, last_resort in self._attempts(target):
            given_up = failed[choice.family] >= _FAILURES_PER_FAMILY
            if given_up and choice.match != "default" and not last_resort:
                continue
            try:
                bound = self._bind(target, choice, last_resort)
            except DiskFull:
                raise
            except IllegalConfig as error:
                illegal = str(error)
                continue
            except DeviceError as error:
                failures[choice.config] = str(error)
                failed[choice.family] += 1
                if isinstance(error, Suspended):
                    self._suspended.add(_identity(target, choice.config))
                elif not isinstance(error, Inconclusive):
                    self._broken[_identity(target, choice.config)] = str(error)
                continue
            failures.pop(choice.config, None)
            self._suspended.discard(_identity(target, choice.config))
            self._report(target, failures, choice.config)
            return bound
        raise self.refusal(target, illegal, *failures.values())

    def refusal(self, target: Target, *reasons: str) -> DeviceError:
        """Return the error for a target that no config is left for."""
        known = (self._broken.get(_identity(target, config)) for config in target.defaults())
        last = [f": {reason}" for reason in (target.obstacle(), *known, *reasons) if reason][-1:]
        return DeviceError("".join([f"no family can run {target} on {target.device.model}", *last]))

    def _attempts(self, target: Target) -> Iterator[tuple[Choice, bool]]:
        """Yield each choice, and whether it is a last resort.

        Suspended configs are that, the most general first, also those suspended along the way.
        """
        seen = []
        for choice in self.selector.choices(target):
            seen.append((identity := _identity(target, choice.config), choice))
            if identity not in self._broken and identity not in self._suspended:
                yield choice, False
        for identity, choice in reversed(seen):
            if identity not in self._broken and identity in self._suspended:
                yield choice, True

    def _bind(self, target: Target, choice: Choice, last_resort: bool) -> BoundPlan:
        if self._verdicts:
            probe = partial(self._probe, target, choice)
            self._verdicts.require(target.plan(choice.config), probe, last_resort)
        try:
            return BoundPlan(target, choice, self._queue.device, self.build)
        except cl.Error as error:
            raise DeviceError(f"its arguments cannot be set: {error}") from error

    def _probe(self, target: Target, choice: Choice) -> bool:
        from tuner.runtime.probing.probe import probe

        return probe(target, choice, self._queue.context, self._queue.device, self.build)

    def _illegal_winner(self, target: Target) -> Iterator[tuple[Config, str]]:
        """Yield the stored winner if the device or the declaration rules it out, not the call."""
        if entry := self.selector.exact(target):
            winner, problem = entry.configs[0].config, target.kernel.canonical(target.problem)
            as_tuned = replace(target, problem=problem, call=None, scratch_limit=None)
            if objection := as_tuned.objection(winner):
                yield winner, objection

    def _report(self, target: Target, failures: dict[Config, str], used: Config) -> None:
        new = [config for config in failures if _identity(target, config) not in self._reported]
        self._reported.update(_identity(target, config) for config in new)
        if new:
            others = f" (nor can {len(new) - 1} more)" if len(new) > 1 else ""
            message = (
                f"{new[0]} cannot run {target} on {target.device.model}{others},"
                f" so {used} is used: {failures[new[0]]}"
            )
            warn_caller(message)


def warn_caller(message: str) -> None:
    """Warn, naming the application's line that called into the package."""
    import inspect

    package, level, frame = Path(__file__).parents[1], 1, inspect.currentframe()
    while frame and Path(frame.f_code.co_filename).is_relative_to(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, TunerWarning, stacklevel=level)


def _identity(target: Target, config: Config) -> Hashable:
    """A config that fails may still serve other dtypes, and other sources under the same name."""
    words = (value for value in target.problem.values() if isinstance(value, str))
    family = target.kernel.families.get(config.family)
    sources = [one.source or family.source for one in family.launches] if family else []
    return target.kernel.name, config, *words, *(source.text for source in sources)
