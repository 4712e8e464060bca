"""The one worker that measures on a device."""

import math
import statistics
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tuner.runtime.table.estimate import OVERLAPPED
from tuner.spec.cases import Case
from tuner.spec.declare import Family
from tuner.spec.plan import Plan
from tuner.tuning.measure.endpoint import Endpoint, Session
from tuner.tuning.measure.heat import HeatGuard
from tuner.tuning.measure.memory import SETUP_TIMEOUT, Binaries, WorkerMemory
from tuner.tuning.measure.outcome import Outcome, Rejected
from tuner.tuning.measure.trial import Trial

# A candidate whose first run is this much slower than the best is checked, but timed no further.
PRUNE_FACTOR = 1.5
COLD_START_S = 2e-4  # what a first run may take on top, which would drown a short kernel

_LAZY_COMPILE_S = 10.0
_BASELINE_TIMEOUT_S = 60.0  # the default config may be far slower than the best
_MAX_REPEATS = 30
_QUEUED_REPEATS = 10  # or more make a short run, which a desktop GPU times queued
_BATCHES = 3


@dataclass(frozen=True)
class Clock:
    events_are_sound: bool
    launch_cost_s: float
    rounds: int  # of the calibration kernel, for a few milliseconds of work
    delay_rounds: int = 0  # that outlast the host's cost of one launch; 0 if runs are not queued


class Runner:
    def __init__(self, endpoint: Endpoint, binaries: Binaries, memory_budget: int) -> None:
        self.endpoint = endpoint
        self.session = Session(endpoint)
        self.memory = WorkerMemory(self.session, binaries, memory_budget)
        # How long one sample runs. A CPU shares its time, so it needs longer to average that out.
        self._sample_s = 0.01 if endpoint.device.kind == "cpu" else 0.002
        self._heat = HeatGuard(lambda: self.spin(self.clock.rounds, 3)[0])

    def get_ready(self) -> None:
        """Reconnect, calibrate and cool down, before any candidate can be blamed for it."""
        self.session.drop_if_lost()
        self._with_retry(lambda: self.clock)
        if self.endpoint.device.model.category == "mobile":
            self._with_retry(self._heat.wait_until_cool)

    def start(self) -> None:
        """Start the worker and build its own kernels, which times nothing."""
        self.memory.open()
        self.memory.utility("spin")

    def load(self, cases: Sequence[Case]) -> None:
        """Put test data on the device ahead of its use."""

        def upload() -> None:
            self.memory.open()
            for case in cases:
                self.memory.case(case)

        self._with_retry(upload)

    def measure(
        self, plan: Plan, family: Family, cases: Sequence[Case], timeout: float, best_s: float
    ) -> Outcome:
        """Check a plan on each case, and time it on the first. `timeout` limits one run."""
        try:
            firsts = self.check(plan, family, cases[1:], timeout)
            with self.trial(plan, cases[0], timeout) as trial:
                samples = [first := min([*firsts, self._run_checked(trial, family, timeout)])]
                if self.rank(plan, first) <= PRUNE_FACTOR * best_s + COLD_START_S:
                    burst = self._burst(trial, plan, self._repeats(first), timeout)
                    samples = burst if len(burst) > 1 else [min(first, *burst)]
        except Rejected as error:
            return error.outcome
        return self.summarise(plan, samples)

    def verify(
        self, plan: Plan, family: Family, cases: Sequence[Case], timeout: float
    ) -> list[float]:
        """Like `check`, for cases that are used once. Raises `Rejected`."""
        try:
            return self.check(plan, family, cases, timeout)
        finally:
            for case in cases:
                self.memory.release(case)

    def sample(
        self, plan: Plan, case: Case, timeout: float, expected_s: float, runs: int | None = None
    ) -> list[float]:
        """Return the device times of a short burst of runs, or of so many."""
        with Trial(self.session, self.memory, plan, case) as trial:
            if (repeats := self._repeats(expected_s)) > 1:
                self._run(trial, 1, timeout)
            if runs:
                return self._run(trial, runs, timeout)
            return self._burst(trial, plan, repeats, timeout)

    def sample_cost(self, expected_s: float) -> float:
        """Estimate the wall time of `sample`."""
        repeats = self._repeats(expected_s)
        return 0.005 + 1.1 * expected_s * (repeats + (repeats > 1))

    def rank(self, plan: Plan, device_time_s: float) -> float:
        """Return the time by which configs are compared.

        The host's launching overlaps the device's work, so the longer of the two sets the pace.
        A share of the shorter is added, which still tells kernels apart that the host outlasts.
        """
        shorter, longer = sorted((device_time_s, plan.launches * self.clock.launch_cost_s))
        return longer + shorter / OVERLAPPED

    def summarise(self, plan: Plan, samples: Sequence[float]) -> Outcome:
        middle = statistics.median(samples)
        spread = statistics.median(abs(sample - middle) for sample in samples)
        return Outcome("ok", "", middle, spread, plan.launches, self.rank(plan, middle))

    @cached_property
    def clock(self) -> Clock:
        """Test the device's timer against the wall clock, and measure what a launch costs."""
        rounds = 1000
        while min(self.spin(rounds)[0] for _ in range(2)) < 4e6 and rounds < 2**28:
            rounds *= 4
        tries = [self.spin(rounds) for _ in range(5)]
        sound = any(0.5 * wall <= device[0] <= 1.05 * wall for wall, device in tries)
        if sound and self.endpoint.device.model.category == "gpu":
            with suppress(Rejected):  # not every worker has the command
                return self._queued_clock(rounds, min(wall for wall, _ in tries))
        return Clock(sound, min(self.spin(0, 100)[0] for _ in range(5)) / 100e9, rounds)

    def _queued_clock(self, rounds: int, wall_ns: int) -> Clock:
        empty = self.memory.utility("spin", self.memory.verdicts, np.uint32(0))[0]
        commands = [empty, *[("queue", empty[1], [empty[1]], 100)] * 9]
        cost_ns = min(host for host, _ in self.session.request(commands, SETUP_TIMEOUT)[1:]) / 100
        return Clock(True, cost_ns / 1e9, rounds, math.ceil(3 * cost_ns * rounds / wall_ns))

    def spin(self, rounds: int, repeats: int = 1) -> Any:
        """Run the calibration kernel. Return its wall time and device times, in nanoseconds."""
        self.memory.open()
        commands = self.memory.utility(
            "spin", self.memory.verdicts, np.uint32(rounds), repeats=repeats
        )
        return self.memory.setup(commands)[-1]

    def _with_retry(self, step: Callable[[], object]) -> None:
        """A worker that is lost during setup costs no candidate."""
        try:
            step()
        except Rejected:
            step()

    def _repeats(self, expected_s: float) -> int:
        """A long run is its own warm-up and its own average."""
        if expected_s >= 5 * self._sample_s:
            return 1
        return max(3, min(_MAX_REPEATS, math.ceil(self._sample_s / expected_s)))

    def check(
        self, plan: Plan, family: Family, cases: Sequence[Case], timeout: float
    ) -> list[float]:
        """Run and check a plan on each case that applies to it. Return the device times."""
        firsts = []
        for case in cases:
            if family.exact or not case.exact:
                with self.trial(plan, case, timeout) as trial:
                    firsts.append(self._run_checked(trial, family, timeout))
        return firsts

    def trial(self, plan: Plan, case: Case, timeout: float) -> Trial:
        """Return a trial to inspect. Where the default config says what is right, it runs first."""
        if baseline := case.baseline:
            outputs, runs = [n for n, array in case.arrays.items() if array.layout.output], []
            try:
                with Trial(self.session, self.memory, baseline, case) as trial:
                    for _ in range(1 if case.is_in_place else 2):
                        self._run(trial, 1, max(timeout, _BASELINE_TIMEOUT_S))
                        trial.inspect(1)
                        runs.append(trial.read(outputs))
            except Rejected as error:
                raise case.baseline_error(f"fails with {error.status}: {error}") from None
            self.memory.release(case)
            case.agree_with(runs[0], runs[-1])
        return Trial(self.session, self.memory, plan, case)

    def _run_checked(self, trial: Trial, family: Family, timeout: float) -> float:
        """Run a plan once and inspect the result. Return the device time."""
        (seconds,) = self._run(trial, 1, timeout)
        trial.inspect(family.error_factor)
        return seconds

    def _burst(self, trial: Trial, plan: Plan, repeats: int, timeout: float) -> list[float]:
        """Return times for one run of a plan that has run before.

        An event adds microseconds to each launch on a GPU, and more when that has stood idle. So
        short runs are queued behind a delay, with events only at the ends of a batch.
        """
        if self.clock.delay_rounds and plan.launches and repeats >= _QUEUED_REPEATS:
            runs = repeats // 2
            rounds = self.clock.delay_rounds * (runs * plan.launches + 4)
            if min(batches := trial.run_queued(rounds, runs, _BATCHES, timeout)) > 0:
                return [nanoseconds / runs / 1e9 for nanoseconds in batches]
        return self._run(trial, repeats, timeout)

    def _run(self, trial: Trial, repeats: int, timeout: float) -> list[float]:
        sound = self.clock.events_are_sound
        if self.endpoint.device.compiles_at_launch:
            timeout += _LAZY_COMPILE_S
        wall, device = trial.run(repeats, timeout)
        if sound and min(device) > 0 and sum(device) <= 1.05 * wall:
            return [nanoseconds / 1e9 for nanoseconds in device]
        if wall <= 0:
            raise Rejected("launch_error", "neither the device nor the wall clock gave a time")
        return [wall / repeats / 1e9]
