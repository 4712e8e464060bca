"""The state of one problem during a run."""

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import zip_longest

from tuner.base.errors import InputError
from tuner.runtime.table import Entry
from tuner.runtime.table.lookup import Selector
from tuner.runtime.table.shipped import untuned
from tuner.spec.cases import Case, bytes_of, make_cases
from tuner.spec.config import Config
from tuner.spec.plan import IllegalConfig, Plan, Target
from tuner.tuning.history import Times, load_history
from tuner.tuning.integer_ranges import IntegerRanges
from tuner.tuning.measure.outcome import STATUSES, Outcome
from tuner.tuning.options import Options
from tuner.tuning.search import Search
from tuner.tuning.spaces import cheapest, search_spaces
from tuner.tuning.store.database import Measurement, Store

_BASE_TIMEOUT_S = 3.0
_SLOWEST_FLOPS = 5e8  # bounds a first run, before there is a best time to go by
_TIMEOUT_FACTOR = 10  # times the best
_CHEAPEST = 4  # configs of each family that a search on a desktop GPU starts from


class Task:
    """Only `cases` and `ranges` may be used from other threads than the run's own."""

    def __init__(
        self,
        target: Target,
        count: int,
        options: Options,
        stored: Selector,
        seeds: Sequence[Config] = (),
        in_model_s: float = 0.0,
    ) -> None:
        """`seeds` are measured first, and do not count as trials."""
        self.target = target
        self.count = count
        self.in_model_s = in_model_s  # of all its calls in a run of a model, if that was measured
        self.options = options
        self.flops = target.kernel.count_flops(target.problem)
        self.bytes = sum(
            2 * (1 + layout.output) * bytes_of(layout) for layout in target.layouts.values()
        )
        if self.flops == 0 or self.bytes == 0:
            raise InputError(f"{target} is empty, so there is nothing to tune")
        if not target.families:
            raise InputError(f"no family applies to {target} on {target.device.model}")
        self.stored: Entry | None = stored.exact(target)
        self.result: Entry | None = None
        self.unfinished = ""  # why the run ended before this problem did
        self.ranges: IntegerRanges | None = None  # set with the cases

        self.times: Times = {}
        self.outcomes: dict[Config, Outcome] = {}
        self.trials = Counter(dict.fromkeys(STATUSES, 0))
        self.failures: Counter[tuple[str, str]] = Counter()
        self.best: Config | None = None
        self.best_s = math.inf
        self.asked = 0
        self.since_gain = 0  # candidates since the best last improved by more than noise
        self.spent_s = 0.0
        self.exhausted = False
        self.preparing_s = 0.0  # what making the test data took

        self._seeds = seeds
        self._measured: set[Config] = set()  # counted as `ok` in `trials`
        self._free_trials = 0
        self._search: Search | None = None
        self._first: deque[Config] = deque()
        self._cases: list[Case] = []
        self._cases_lock = threading.Lock()

    @cached_property
    def default(self) -> Config | None:
        return next((choice.config for choice in untuned().choices(self.target)), None)

    @property
    def incumbent(self) -> Config | None:
        """The stored winner, if it is still legal."""
        config = self.stored and self.stored.configs[0].config
        return config if config and self.target.objection(config) is None else None

    @property
    def wants_more(self) -> bool:
        return not self.exhausted and self.asked - self._free_trials != self.options.trials

    @property
    def timeout(self) -> float:
        """The limit on one run of a candidate."""
        if self.options.timeout is not None:
            return self.options.timeout
        patient = (self.flops or 0) / _SLOWEST_FLOPS
        return _BASE_TIMEOUT_S + (patient if self.best is None else _TIMEOUT_FACTOR * self.best_s)

    def open(self, store: Store) -> None:
        """Start from what is stored: the old winner and the default are measured first."""
        history = load_history(store, self.target)
        self.times = {c: t for c, t in history.own.items() if self.target.objection(c) is None}
        self.outcomes = {config: history.outcomes[config] for config in self.times}
        self.failures.update(history.failures)
        self._update_best()
        self._search = Search(
            spaces := search_spaces(self.target),
            sampler=self.options.sampler,
            seed=self.options.seed,
            history=history.own,
            related=history.related,
        )
        seeds = [config for config in self._seeds if self.target.objection(config) is None]
        first = dict.fromkeys(filter(None, (self.incumbent, *seeds[:1], self.default, *seeds)))
        self._free_trials = len(first) if self._seeds else 0
        for config in first:
            if config not in history.own and not self._search.enqueue(config):
                self._first.append(config)  # legal, but outside what the search would try
        if self.target.device.model.category == "gpu":  # where the costs follow times closely
            for rank in zip_longest(*(cheapest(self.target, one, _CHEAPEST) for one in spaces)):
                for config in filter(None, rank):
                    self.offer(config)

    def close(self) -> None:
        self._search, self._cases = None, []
        if self.ranges:
            self.ranges.close()

    def cases(self) -> list[Case]:
        with self._cases_lock:
            if not self._cases:
                start = time.monotonic()
                self._cases = make_cases(self.target, self.options.seed)
                self.ranges = IntegerRanges(self.target, self._cases[0])
                self.preparing_s = time.monotonic() - start
            return self._cases

    def offer(self, config: Config) -> None:
        """Suggest a config that does well on a similar problem."""
        if self._search and self.options.sampler == "model":
            self._search.enqueue(config)

    def ask(self) -> tuple[Plan, bool] | None:
        """Return the next candidate, and whether the search is to be told of it."""
        assert self._search
        while config := self._first[0] if self._first else self._search.ask():
            searched = not self._first
            if not searched:
                self._first.popleft()
            try:
                plan = self.target.plan(config)
            except IllegalConfig:  # an overflow in a macro or an argument
                if searched:
                    self._search.tell(config, None)
                continue
            self.asked += 1
            return plan, searched
        self.exhausted = True
        return None

    def tell(self, config: Config, outcome: Outcome, searched: bool) -> None:
        assert self._search
        if searched:
            self._search.tell(config, outcome.time_s)
        before = self.best_s
        self.trials[outcome.status] += 1
        if outcome.status == "ok":
            self._measured.add(config)
        self.note(config, outcome)
        self.since_gain = 0 if self.best_s < 0.98 * before else self.since_gain + 1

    def reject(self, config: Config, outcome: Outcome) -> None:
        """Take back a config's `ok`."""
        self.note(config, outcome)
        if config in self._measured:
            self._measured.remove(config)
            self.trials.update({"ok": -1, outcome.status: 1})

    def note(self, config: Config, outcome: Outcome) -> None:
        self.times[config], self.outcomes[config] = outcome.time_s, outcome
        if outcome.status != "ok":
            self.failures[outcome.status, outcome.reason] += 1
        self._update_best()

    def measurement(
        self, config: Config, stage: str, outcome: Outcome | None = None
    ) -> Measurement:
        family = self.target.families[config.family]
        unbuilt = outcome is not None and outcome.status == "compile_error"
        if family.tuned_as and outcome and outcome.status == "ok":  # a failure stays its own
            family = family.tuned_as
        source_hash = family.build_hash if unbuilt else family.source_hash
        result = asdict(outcome) if outcome else {}
        return Measurement(config, source_hash, self.target.device.driver, stage, **result)

    def ranking(self) -> list[tuple[float, Config]]:
        return sorted((seconds, config) for config, seconds in self.times.items() if seconds)

    def _update_best(self) -> None:
        self.best_s, self.best = next(iter(self.ranking()), (math.inf, None))
