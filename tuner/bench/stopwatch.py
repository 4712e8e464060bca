"""Checks and times configs in a device's worker, as tuning does."""

import statistics
import time
from collections.abc import Iterable
from dataclasses import dataclass

from tuner.config import Config
from tuner.measure.bench import Bench
from tuner.measure.cases import Case
from tuner.measure.outcome import Outcome, Rejected
from tuner.measure.trial import Trial
from tuner.plan import IllegalConfig, Plan, Program, Target

_ROUNDS = 7
_RACE_S = 2.0  # what the rounds of one problem may take
_BASE_TIMEOUT_S = 30.0
_SLOWEST_FLOPS = 5e8


@dataclass(frozen=True)
class Checked:
    plan: Plan
    first_run_s: float  # by the wall clock; some drivers finish compiling in it
    look_s: float


class Stopwatch:
    """Times one problem. `build_s` gathers what each program took to compile."""

    def __init__(
        self, bench: Bench, target: Target, case: Case, build_s: dict[Program, float]
    ) -> None:
        self._bench, self._target, self._case, self._build_s = bench, target, case, build_s
        flops = target.kernel.count_flops(target.problem) or 0
        self._timeout = _BASE_TIMEOUT_S + flops / _SLOWEST_FLOPS
        self.checked: dict[Config, Checked] = {}
        self.failed: dict[Config, Outcome] = {}

    def admit(self, config: Config) -> bool:
        """Build, run and check a config, once. Say whether it works."""
        if config not in self.checked and config not in self.failed:
            try:
                self.checked[config] = self._check(self._target.plan(config))
            except IllegalConfig:
                return False
            except Rejected as error:
                self.failed[config] = error.outcome
        return config in self.checked

    def race(self, configs: Iterable[Config]) -> dict[Config, Outcome]:
        """Time admitted configs in turns, so that all meet the same noise."""
        bench, times = self._bench, {config: list[float]() for config in configs}
        lap = sum(bench.sample_cost(self.checked[config].look_s) for config in times)
        for _ in range(max(1, min(_ROUNDS, int(_RACE_S / lap))) if times else 0):
            for config, samples in times.items():
                one = self.checked[config]
                burst = bench.sample(one.plan, self._case, self._timeout, one.look_s)
                samples.append(statistics.median(burst))
        return {c: bench.summarise(self.checked[c].plan, samples) for c, samples in times.items()}

    def _check(self, plan: Plan) -> Checked:
        bench = self._bench
        bench.load([self._case])
        for program in plan.programs:
            start = time.perf_counter()
            bench.memory.program(program)
            self._build_s.setdefault(program, time.perf_counter() - start)
        with Trial(bench.session, bench.memory, plan, self._case) as trial:
            start = time.perf_counter()
            trial.run(1, self._timeout)
            first_run_s = time.perf_counter() - start
            trial.inspect(self._target.families[plan.config.family].error_factor)
            wall_ns, _ = trial.run(1, self._timeout)
        return Checked(plan, first_run_s, max(wall_ns, 1) / 1e9)
