"""Tunes a device for shapes that it has not seen, with a few configs that cover many layers.

The search runs on a few typical layers. Their winners are then timed on as many layers as the time
allows, and those that are worth keeping become the portfolio. The result is an ordinary table, so
the usual lookup picks among them, in Python and in C.
"""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product, zip_longest
from typing import NamedTuple

import numpy as np

from tuner.base.errors import InputError, TunerError
from tuner.base.staging import scratch_folder
from tuner.runtime.table import Entry
from tuner.runtime.table.distance import DOUBLING, distance
from tuner.runtime.table.lookup import REACH, worth_trying
from tuner.runtime.table.shipped import untuned
from tuner.spec.cases import make_case
from tuner.spec.config import Config
from tuner.spec.declare import Kernel, Problem
from tuner.spec.device import Device
from tuner.spec.layer import Layer, merged
from tuner.spec.plan import IllegalConfig, Plan, Target
from tuner.tuning import driver
from tuner.tuning.bench.stopwatch import ROUNDS, Stopwatch
from tuner.tuning.final import ranked
from tuner.tuning.measure.endpoint import Endpoint
from tuner.tuning.measure.measurer import Measurer, is_exclusive
from tuner.tuning.measure.runner import COLD_START_S
from tuner.tuning.options import Options
from tuner.tuning.run import Observer
from tuner.tuning.spaces import cheapest, search_spaces

_SEARCH_SHARE = 0.5  # of the time
_MOST_FLOPS = 4e9  # of a layer, on other devices than desktop GPUs
_OTHER_CHOICE = 4 * DOUBLING  # the distance between two dtypes or layouts
_HOPELESS = 2.0  # times the fastest. It is also the loss of a config that cannot run a layer.


class _Effort(NamedTuple):
    search_s: float  # for each layer that is searched
    candidates: int  # winners that are timed on one layer
    cheapest: int  # configs of each family that are timed beside them, by its `cost`
    rounds: int
    layers_at_once: int
    ranked: int  # configs in a row
    within: float  # of a row's best time
    least_gain: float  # of the mean speed, for which the portfolio takes one more config


_TAKING_TURNS = _Effort(6.0, 10, 0, ROUNDS, 1, 4, 1.25, 0.003)
# A GPU's times are steady, and it measures while the host compiles and makes test data. Its best
# tile changes with the last wave of work-groups, so lookup gets more to choose from.
_OVERLAPPED = _Effort(4.0, 20, 2, 1, 4, 8, 1.5, 0.0005)


def tune_portfolio(
    layers: Sequence[Layer],
    endpoint: Endpoint,
    options: Options,
    observer: Observer,
    timed: Callable[[int, int], None],
) -> list[Entry]:
    """Return rows for as many layers as `options.time` reaches, which `timed` counts."""
    assert options.time
    device, deadline = endpoint.device, options.deadline(1, time.monotonic())
    layers, search_s = sample(layers, device), _SEARCH_SHARE * options.time
    effort = _TAKING_TURNS if is_exclusive([endpoint]) else _OVERLAPPED
    searched = layers[: math.ceil(search_s / effort.search_s)]
    with scratch_folder() as folder:
        search = replace(options, time=search_s)
        tasks = driver.run(searched, [endpoint], folder / "portfolio.db", search, observer)
    if not (winners := [task.result for task in tasks if task.result]):
        raise TunerError("\n".join(driver.why_untuned(tasks)))
    rows: list[Entry] = []

    def time_on(layer: Layer) -> None:
        if not rows or time.monotonic() <= deadline:
            target = Target(layer.kernel, layer.problem, device)
            rows.extend(filter(None, [_time_on(target, winners, measurer, effort)]))
            timed(len(rows), len(layers))

    threads = ThreadPoolExecutor(effort.layers_at_once)
    try:
        with Measurer([endpoint], options.jobs) as measurer:
            list(threads.map(time_on, layers))
    finally:  # after the measurer, whose end stops the work in flight
        threads.shutdown(cancel_futures=True)
    if not rows:
        raise TunerError(f"every config failed when it was checked again on {device.model}")
    return keep_portfolio(rows, effort)


def cover(loss: np.ndarray) -> Iterator[tuple[int, float]]:
    """Yield columns greedily, each with the mean of the rows' least losses once it is taken."""
    least, left = np.full(len(loss), math.inf), list(range(loss.shape[1]))
    while left:
        column = left.pop(int(np.minimum(loss[:, left], least[:, None]).sum(axis=0).argmin()))
        least = np.minimum(least, loss[:, column])
        yield column, float(least.mean())


def sample(layers: Sequence[Layer], device: Device) -> list[Layer]:
    """Order layers so that the first few are typical of all, in each kernel, dtype and layout."""
    most = math.inf if device.model.category == "gpu" else _MOST_FLOPS
    groups: dict[object, list[Layer]] = defaultdict(list)
    for layer in merged(replace(one, problem=one.kernel.canonical(one.problem)) for one in layers):
        if (flops := layer.kernel.count_flops(layer.problem)) is None or 0 < flops <= most:
            groups[layer.kernel, *_choices(layer.kernel, layer.problem).values()].append(
                replace(layer, count=1)
            )
    if not groups:
        raise InputError(f"every layer is empty, or has more than {most:.0e} FLOP")
    turns = zip_longest(*map(_most_typical_first, groups.values()))
    return [layer for turn in turns for layer in turn if layer]


def in_every_layout(layers: Iterable[Layer]) -> Iterator[Layer]:
    for layer in layers:
        key = layer.kernel.keys.get("layout")
        for change in [{"layout": layout} for layout in key.choices] if key else [{}]:
            yield replace(layer, problem=layer.kernel.problem({**layer.problem, **change}))


def by_kind(rows: Iterable[Entry]) -> dict[tuple[str, ...], list[Entry]]:
    """Group rows by their kernel and their choices, such as the dtype and the layout."""
    groups = defaultdict(list)
    for row in rows:
        groups[row.kernel, *(v for v in row.problem.values() if isinstance(v, str))].append(row)
    return groups


def keep_portfolio(rows: Sequence[Entry], effort: _Effort = _TAKING_TURNS) -> list[Entry]:
    """Drop the configs that gain too little over the others. A row may keep its own winner."""
    kept = []
    for group in by_kind(rows).values():
        portfolio = _portfolio(group, effort.least_gain)
        for row in group:
            limit = effort.within * row.configs[0].time_ns
            good = [one for one in row.configs if one.config in portfolio and one.time_ns <= limit]
            kept.append(row._replace(configs=tuple(good[: effort.ranked] or row.configs[:1])))
    return kept


def _portfolio(rows: Sequence[Entry], least_gain: float) -> set[Config]:
    configs = sorted({one.config for row in rows for one in row.configs})
    slowdown = np.full((len(rows), len(configs)), _HOPELESS)
    for cells, row in zip(slowdown, rows, strict=True):
        for one in row.configs:
            cells[configs.index(one.config)] = min(one.time_ns / row.configs[0].time_ns, _HOPELESS)
    portfolio, before = set(), math.inf
    for column, loss in cover(np.log(slowdown)):
        if before - loss < least_gain:
            break
        portfolio.add(configs[column])
        before = loss
    return portfolio


def _most_typical_first(layers: Sequence[Layer]) -> list[Layer]:
    gaps = [distance(a.kernel, a.problem, b.problem) for a, b in product(layers, repeat=2)]
    return [layers[column] for column, _ in cover(np.array(gaps).reshape(len(layers), -1))]


def _choices(kernel: Kernel, problem: Problem) -> dict[str, int | str]:
    return {name: problem[name] for name, key in kernel.keys.items() if key.choices}


def _candidates(target: Target, winners: Sequence[Entry]) -> Iterator[Plan]:
    """Yield the winners that suit a problem, from the nearest problem on; then the runners-up."""
    kernel, own = target.kernel, _choices(target.kernel, target.problem)

    def gap(entry: Entry) -> int:
        others = sum(entry.problem[name] != value for name, value in own.items())
        sizes = distance(kernel, target.problem, {**entry.problem, **own})
        return (sizes or 0) + _OTHER_CHOICE * others

    nearest = sorted((entry for entry in winners if entry.kernel == kernel.name), key=gap)
    near = {one.config for entry in nearest if gap(entry) <= REACH for one in entry.configs}
    places = zip_longest(*(entry.configs for entry in nearest))
    for config in dict.fromkeys(one.config for place in places for one in place if one):
        with suppress(IllegalConfig):
            plan = target.plan(config)
            if config in near or worth_trying(target, config):  # as in lookup
                yield plan


def _time_on(
    target: Target, winners: Sequence[Entry], measurer: Measurer, effort: _Effort
) -> Entry | None:
    """Check and time the defaults and the candidates on one problem."""
    default = next((choice.config for choice in untuned().choices(target)), None)
    plans = [*islice(_candidates(target, winners), effort.candidates)]
    others = [default, next(target.defaults(), None)]
    for space in search_spaces(target) if effort.cheapest else ():
        others += cheapest(target, space, effort.cheapest)
    for config in filter(None, others):
        with suppress(IllegalConfig):
            plans.append(target.plan(config))
    with measurer.batch():
        measurer.compile(plans)
        case = make_case(target)
        with measurer.runner() as runner:
            watch = Stopwatch(runner, target, case, {})
            looks = {
                p.config: watch.checked[p.config].look_s for p in plans if watch.admit(p.config)
            }
            limit = _HOPELESS * min(looks.values(), default=0.0) + COLD_START_S
            hopeful = (c for c in looks if looks[c] <= limit or c == default)
            outcomes = watch.compare(hopeful, effort.rounds)
            runner.memory.release(case)
    if not outcomes:
        return None
    configs = sorted((ranked(target, *pair) for pair in outcomes.items()), key=lambda r: r.time_ns)
    default_ns = next((one.time_ns for one in configs if one.config == default), None)
    device = target.device
    return Entry(
        device.model, device.driver, target.kernel.name, target.problem, tuple(configs), default_ns
    )
