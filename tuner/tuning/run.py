"""The tuning loop: ask, compile, measure and tell, until the time or the trials are used up.

The time includes start-up and any wait for another tuner's device, and keeps back what the final
rounds are expected to take. It can be exceeded, by amounts that do not grow with the number of
problems. After a slow start-up the run still gets 3 s, or its whole time if that is less. Its first
correct config may come FIRST_RESULT_GRACE_S late. The first final round always runs, others start
up to FINAL_GRACE_S late, and one that has started is finished. After the run, `tuner tune` times
NumPy for 2 s and one more product, of at most 200 GFLOP.

The search remembers each candidate, and nothing else grows in a long run: binaries wait on disk,
and compiling workers are replaced. tests/soak checks that.
"""

import math
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ALL_COMPLETED, FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from tuner.spec.config import Config
from tuner.spec.plan import Plan, Program
from tuner.tuning import final, schedule
from tuner.tuning.builds import Builds
from tuner.tuning.history import subject_of
from tuner.tuning.measure.locks import DeviceBusy
from tuner.tuning.measure.measurer import Measurer
from tuner.tuning.measure.outcome import Lost, Outcome, Rejected, Stopped
from tuner.tuning.sharing import Sharing
from tuner.tuning.store.database import Store
from tuner.tuning.task import Task

_MOST_FOR_FINALS = 0.5  # of the time
_GRACE = 0.04  # of the time, by which a candidate in flight may overrun the search
_LEAST_GROUP_S = 10.0  # a smaller share would go on test data and compiling alone
_SHORT_RUN_S = 15.0
_REPLAN_S = 0.25
_FINALS_AT_ONCE = 3
_BATCH_GROWTH = 3  # more would leave the search too long without results
_VARIANT_BUILD_FACTOR = 1.5  # edge-case variants have more code than the mean program
# How far past the deadline a run may go to have a first correct config, and to store its winners.
FIRST_RESULT_GRACE_S = 5.0
FINAL_GRACE_S = 2.0

OUT_OF_TIME = "the time ran out; allow more time"


class Observer:
    """Receives a run's progress, on the thread that started it."""

    def started(self, tasks: Sequence[Task], deadline: float) -> None:
        """`deadline` is by `time.monotonic`, and infinite if only trials are limited."""

    def measured(self, task: Task, config: Config, outcome: Outcome) -> None: ...

    def confirming(self, task: Task) -> None: ...


class _Candidate(NamedTuple):
    task: Task
    plan: Plan
    searched: bool
    advance_s: float  # charged to the task while the true cost is not known


@dataclass
class _Group:
    """Problems whose test data is in memory together, and their part of the time."""

    waiting: deque[Task]
    started: list[Task]
    start: float
    end: float
    finals_s: float = 0.0  # what the started problems' final rounds are expected to take
    stop: float = math.inf  # of the search
    planned_at: float = -math.inf


class Run:
    def __init__(self, measurer: Measurer, store: Store, observer: Observer) -> None:
        self._measurer, self._store, self._observer = measurer, store, observer
        self._builds = Builds(measurer.builders, store, measurer.device)
        self._sharing = Sharing(self._builds)
        self._finals: dict[Task, final.FinalRound] = {}
        self._deadline = math.inf
        self._has_measured = self._has_winner = False

    def tune(self, tasks: Sequence[Task], deadline: float) -> None:
        """Tune problems by the deadline. Each task gets a `result`, a failure or `unfinished`."""
        self._observer.started(tasks, deadline)
        self._deadline, remaining = deadline, schedule.by_work(tasks)
        for task in tasks:
            task.unfinished = OUT_OF_TIME
        try:
            while remaining:
                remaining = remaining[self._tune_group(remaining) :]
                if time.monotonic() + schedule.LEAST_PROBLEM_S + self._builds.mean_s > deadline:
                    break
        except DeviceBusy as error:
            for task in tasks:
                task.unfinished = task.unfinished and str(error)

    def _tune_group(self, remaining: list[Task]) -> int:
        """Tune the first few problems, and return their number."""
        tasks, now = schedule.next_group(remaining, self._measurer.memory_budget), time.monotonic()
        share = (self._deadline - now) * schedule.share_of(tasks, remaining)
        group = _Group(deque(tasks), [], now, min(self._deadline, now + max(share, _LEAST_GROUP_S)))
        self._measurer.set_lock_deadline(self._deadline)
        try:
            self._search(group)
        except DeviceBusy:
            if not any(task.best for task in group.started):
                raise
        self._measurer.set_deadline(math.inf)
        self._measurer.set_lock_deadline(max(self._deadline, time.monotonic()) + FINAL_GRACE_S)
        self._finish(group.started, group.end)
        for task in group.started:
            task.close()
        self._finals.clear()
        return len(group.started)

    def _search(self, group: _Group) -> None:
        measurer = self._measurer
        pending: dict[Future[tuple[Outcome, float]], _Candidate] = {}
        while True:
            with measurer.batch():
                batch: list[_Candidate] = []
                # A short run's first result does not wait for other candidates' builds.
                hurried = not self._has_measured and group.end - group.start < _SHORT_RUN_S
                room = 1 if hurried and measurer.exclusive else measurer.max_pending
                while len(pending) + len(batch) < room and (candidate := self._ask(group)):
                    if measurer.exclusive:
                        batch.append(candidate)
                    else:
                        self._set_deadline(group)
                        pending[self._launch(candidate)] = candidate
                self._set_deadline(group)
                self._prepare(batch, group, room if hurried else _BATCH_GROWTH * room)
                pending |= {self._launch(candidate): candidate for candidate in batch}
                if not pending:
                    break
                done, _ = wait(pending, return_when=ALL_COMPLETED if batch else FIRST_COMPLETED)
                for future in [future for future in pending if future in done]:
                    self._tell(pending.pop(future), future)
                for task in group.started:
                    if task not in {candidate.task for candidate in pending.values()}:
                        self._finals[task].reject_outdated()

    def _plan(self, group: _Group) -> None:
        """Keep back the time for the final rounds."""
        if math.isinf(group.end) or time.monotonic() < group.planned_at + _REPLAN_S:
            return
        finals = [self._finals[task] for task in group.started]
        costs = [one.expected_seconds() for one in finals]
        programs: list[Program] = [program for one in finals for program in one.programs()]
        building = _VARIANT_BUILD_FACTOR * self._builds.seconds_for(programs)
        group.planned_at, group.finals_s = time.monotonic(), sum(costs) + building
        # One slow problem does not take the search's time, but many problems need their sum.
        most = max(_MOST_FOR_FINALS * (group.end - group.start), sum(sorted(costs)[:-1]) + building)
        group.stop = group.end - min(group.finals_s, most)

    def _set_deadline(self, group: _Group) -> None:
        """Set the time at which work in flight is stopped."""
        # A GPU's workers take seconds to end and start, so they get longer.
        grace = max(_GRACE * (group.end - group.start), 0 if self._measurer.exclusive else 1.5)
        deadline = group.stop + grace
        if not self._has_measured:
            deadline = self._deadline + FIRST_RESULT_GRACE_S
        elif any(task.asked and not task.times for task in group.started):
            deadline = max(deadline, self._deadline - group.finals_s)
        self._measurer.set_deadline(deadline)

    def _prepare(self, batch: list[_Candidate], group: _Group, most: int) -> None:
        """Compile a batch, while its test data is made and the measuring worker starts.

        Compile times differ tenfold, so a compiler that is done early adds to the batch.
        """
        running = {b for one in batch for b in self._builds.start(one.task, [one.plan], "search")}
        for candidate in batch:
            candidate.task.cases()
        if batch:
            with suppress(Stopped, Rejected, Lost):  # a failure will recur where it is handled
                self._measurer.runners[0].start()
        while running := {build for build in running if not build.done()}:
            has_room = len(batch) < most and len(running) < self._measurer.builders.count
            if has_room and (extra := self._ask(group)):
                batch.append(extra)
                self._set_deadline(group)
                running.update(self._builds.start(extra.task, [extra.plan], "search"))
                extra.task.cases()
            else:
                wait(running, return_when=FIRST_COMPLETED)

    def _ask(self, group: _Group) -> _Candidate | None:
        while True:
            self._plan(group)
            now = time.monotonic()
            if group.waiting and self._may_start(group, group.end - now - group.finals_s):
                self._start(group)
                continue
            left, build_s = group.stop - now, self._builds.mean_s
            ready = [
                task
                for task in group.started
                if task.wants_more
                if (not task.asked and not task.best)
                or left > (build_s + 3 * task.best_s if task.best else 0)
            ]
            if not ready:
                return None
            task = schedule.next_task(ready)
            self._sharing.offer(task)
            if asked := task.ask():
                plan, searched = asked
                advance = 0.01 + (3 * task.best_s if task.best else 0)
                task.spent_s += self._builds.seconds_for(plan.programs) + advance
                return _Candidate(task, plan, searched, advance)

    def _may_start(self, group: _Group, spare_s: float) -> bool:
        started, task = group.started, group.waiting[0]
        if not task.in_model_s:
            return schedule.may_start(started, len(group.waiting), spare_s)
        fixed_s = group.finals_s + sum(one.preparing_s for one in started)
        build_s = self._builds.mean_s / self._measurer.builders.count
        return schedule.is_due(task, started, fixed_s / max(len(started), 1) + build_s, spare_s)

    def _start(self, group: _Group) -> None:
        task = group.waiting.popleft()
        task.open(self._store)
        self._finals[task] = final.FinalRound(task, self._measurer, self._builds, self._store)
        self._has_measured |= task.best is not None
        group.started.append(task)
        self._sharing.add(task)
        group.finals_s += schedule.LEAST_PROBLEM_S

    def _launch(self, candidate: _Candidate) -> Future[tuple[Outcome, float]]:
        return self._measurer.threads.submit(self._measurer.with_failover, self._measure, candidate)

    def _measure(self, candidate: _Candidate) -> tuple[Outcome, float]:
        """Runs on a thread of the measurer. Return the outcome, and how long it held the device."""
        task, plan = candidate.task, candidate.plan
        subject, family = subject_of(task.target), task.target.families[plan.config.family]
        cases = task.cases()
        try:
            self._builds.require(task, plan, "search")
        except Rejected as error:
            if not self._builds.has_recorded(task, plan.config):
                self._store.add(subject, task.measurement(plan.config, "search", error.outcome))
            return error.outcome, 0.0
        with self._measurer.runner() as runner:
            runner.load(cases)
            start = time.monotonic()
            row = self._store.add(subject, task.measurement(plan.config, "search"))
            try:
                self._builds.refuse_marked(plan)  # since it waited for the runner
                outcome = runner.measure(plan, family, cases, task.timeout, task.best_s)
                if task.ranges and outcome.time_s:
                    task.ranges.check(runner, plan, task.timeout, outcome.time_s)
            except Rejected as error:
                outcome = error.outcome
            except Lost as error:  # not tried elsewhere: it may be what took the machine down
                outcome = Outcome("crashed", str(error))
            except Exception:
                self._store.discard(row)
                raise
            self._builds.note(outcome)
            held_s = time.monotonic() - start
        self._store.update(row, task.measurement(plan.config, "search", outcome))
        return outcome, held_s

    def _tell(self, candidate: _Candidate, future: Future[tuple[Outcome, float]]) -> None:
        with suppress(Stopped):
            outcome, seconds = future.result()
            self._has_measured |= outcome.status == "ok"
            candidate.task.spent_s += seconds - candidate.advance_s
            candidate.task.tell(candidate.plan.config, outcome, candidate.searched)
            self._observer.measured(candidate.task, candidate.plan.config, outcome)

    def _finish(self, tasks: list[Task], end: float) -> None:
        """Run the final rounds, the heaviest first, as far as the time goes."""
        measurer, finals = self._measurer, [self._finals[task] for task in tasks]
        costs = [one.expected_seconds() + 1e-3 for one in finals]
        for one in () if measurer.exclusive else finals:
            one.prepare()
        # While one problem has the GPU, the next ones make their test data.
        at_once, running = 1 if measurer.exclusive else _FINALS_AT_ONCE, deque[Future[None]]()
        for index, task in enumerate(tasks):
            if self._has_winner and time.monotonic() > self._deadline + FINAL_GRACE_S:
                break
            self._observer.confirming(task)
            with measurer.batch():
                # Compile for the likely winners ahead, but only on cores that would be idle.
                spare = measurer.builders.count // 2 - 1
                for ahead in finals[index : index + spare + 1] if spare > 0 else ():
                    ahead.prepare()
                now = time.monotonic()
                share = 0.8 * (end - now) * min(1, at_once * costs[index] / sum(costs[index:]))
                running.append(measurer.threads.submit(self._confirm, task, now + share))
                if len(running) == at_once:
                    running.popleft().result()
        for future in running:
            future.result()

    def _confirm(self, task: Task, deadline: float) -> None:
        task.result = self._measurer.with_failover(self._finals[task].select_winner, deadline)
        if task.result:
            self._has_winner = True
        if task.times or task.exhausted or task.options.trials == 0:
            task.unfinished = ""
