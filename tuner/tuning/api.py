"""`tuner.tune`, and the run that the command line shares with it."""

import time as clock
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tuner.declare import Kernel, Problem, load_kernel
from tuner.errors import InputTypeError, TunerError, TunerWarning
from tuner.measure.endpoint import Endpoint
from tuner.measure.rig import Rig
from tuner.paths import StrPath
from tuner.plan import Target
from tuner.reasons import pattern
from tuner.store.database import Store
from tuner.store.reader import read_entries
from tuner.table import changes
from tuner.table.lookup import Selector
from tuner.tuning.fleet import on_devices
from tuner.tuning.options import Options, duration
from tuner.tuning.run import Observer, Run
from tuner.tuning.task import Task
from tuner.workload import Layer, layers_for


def tune(
    kernel: Kernel | StrPath | None = None,
    shapes: Iterable[Mapping[str, object]] | None = None,
    *,
    workload: StrPath | None = None,
    dtype: object = None,
    math: str | None = None,
    dims: Mapping[str, int] | None = None,
    trials: int | None = None,
    time: str | float | None = None,
    seed: int | None = None,
    sampler: str = "model",
    device: str | int | None = None,
    db: StrPath | None = None,
    timeout: str | float | None = None,
    jobs: int | None = None,
    scratch_limit: int | None = None,
    cluster: Any = None,
    workers: int = 1,
) -> list[dict[str, Any]]:
    """Tune problems, store the winners and return them. The arguments are `tuner tune`'s options.

    Raises `TunerError` if no problem gets a winner, and warns of each that is left without one.
    """
    many = isinstance(shapes, Iterable) and not isinstance(shapes, Mapping)
    given: list[Any] = [] if shapes is None else [*shapes] if many else [shapes]
    if not all(isinstance(shape, Mapping) for shape in given):
        raise InputTypeError("shapes must be a list of dicts, such as [dict(m=64, n=64, k=64)]")
    started = clock.monotonic() if cluster is None else None  # waiting for workers does not count
    options = Options(
        trials, duration(time), seed, sampler, duration(timeout), jobs, scratch_limit, started
    )
    modes = {"dtype": dtype, "math": math}
    defaults = {key: value for key, value in modes.items() if value is not None}
    declared = None if kernel is None else load_kernel(kernel)
    layers = layers_for(declared, given, workload, defaults, dims)
    tasks, complaints = on_devices(
        cluster, device, workers, lambda endpoints: run(layers, endpoints, db, options, Observer())
    )
    complaints += [complaint(task) for task in tasks if task.result is None]
    if not any(task.result for task in tasks):
        raise TunerError("\n".join(complaints))
    for text in complaints:
        warnings.warn(text, TunerWarning, stacklevel=2)
    return winners(tasks)


def run(
    layers: Sequence[Layer],
    endpoints: Sequence[Endpoint],
    db: StrPath | None,
    options: Options,
    observer: Observer,
) -> list[Task]:
    """Tune layers on one device, or on several identical ones."""
    start = clock.monotonic()
    counts: Counter[tuple[Kernel, Problem]] = Counter()
    for layer in layers:
        counts[layer.kernel, layer.kernel.canonical(layer.problem)] += layer.count
    with Store(db) as store, Rig(endpoints, options.jobs) as rig:
        stored = Selector(read_entries(store.path))
        tasks = [
            Task(
                Target(kernel, problem, rig.device, None, options.scratch_limit), n, options, stored
            )
            for (kernel, problem), n in counts.items()
        ]
        try:
            Run(rig, store, observer).tune(tasks, options.deadline(len(tasks), start))
        finally:
            changes.announce()
    return tasks


def winners(tasks: Iterable[Task]) -> list[dict[str, Any]]:
    return [{**t.result.winner(), "trials": dict(t.trials)} for t in tasks if t.result]


def complaint(task: Task) -> str:
    """Say why a problem has no winner."""
    if task.failures:
        causes = Counter((status, pattern(text)) for status, text in task.failures.elements())
        (status, cause), count = causes.most_common(1)[0]
        reason = next(text for s, text in task.failures if (s, pattern(text)) == (status, cause))
        share = f"{count} of {causes.total()}"
        when = "" if task.trials.total() else " in an earlier run"
        return (
            f"{task.target}: every candidate failed{when}, most often with {status} ({share}):"
            f"\n{reason}"
        )
    if task.times:
        return f"{task.target}: every candidate failed in an earlier run, and no new one was tried"
    if task.exhausted and not task.asked:
        why = f" (for the default, {obstacle})" if (obstacle := task.target.obstacle()) else ""
        return (
            f"{task.target}: no config meets the constraints on {task.target.device.model}{why};"
            " `tuner space` shows what each removes"
        )
    return f"{task.target}: nothing was measured; allow more time or trials"
