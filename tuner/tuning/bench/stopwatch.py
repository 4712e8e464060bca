"""Checks and times configs in a device's worker, as tuning does."""

import statistics
import time
from collections.abc import Iterable
from dataclasses import dataclass

from tuner.spec.cases import Case
from tuner.spec.config import Config
from tuner.spec.plan import IllegalConfig, Plan, Program, Target
from tuner.tuning.measure.outcome import Outcome, Rejected
from tuner.tuning.measure.runner import Runner

ROUNDS = 7
_FINAL_S = 2.0  # what the rounds of one problem may take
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
        self, runner: Runner, target: Target, case: Case, build_s: dict[Program, float]
    ) -> None:
        self._runner, self._target, self._case, self._build_s = runner, target, case, build_s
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

    def compare(self, configs: Iterable[Config], rounds: int = ROUNDS) -> dict[Config, Outcome]:
        """Time admitted configs in turns, so that all meet the same noise."""
        runner, times = self._runner, {config: list[float]() for config in configs}
        round_s = sum(runner.sample_cost(self.checked[config].look_s) for config in times)
        for _ in range(max(1, min(rounds, int(_FINAL_S / round_s))) if times else 0):
            for config, samples in times.items():
                one = self.checked[config]
                burst = runner.sample(one.plan, self._case, self._timeout, one.look_s)
                samples.append(statistics.median(burst))
        return {c: runner.summarise(self.checked[c].plan, samples) for c, samples in times.items()}

    def _check(self, plan: Plan) -> Checked:
        runner = self._runner
        runner.load([self._case])
        for program in plan.programs:
            start = time.perf_counter()
            runner.memory.program(program)
            self._build_s.setdefault(program, time.perf_counter() - start)
        with runner.trial(plan, self._case, self._timeout) as trial:
            start = time.perf_counter()
            trial.run(1, self._timeout)
            first_run_s = time.perf_counter() - start
            trial.inspect(self._target.families[plan.config.family].error_factor)
            wall_ns, _ = trial.run(1, self._timeout)
        return Checked(plan, first_run_s, max(wall_ns, 1) / 1e9)
