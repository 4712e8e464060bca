"""Chooses a config for a problem: a pure function of a table and a target.

The C runtime follows the same rule, so change them together. All arithmetic is on integers of at
most 63 bits, so both choose alike. The first of these candidates that is legal is taken:

  exact           The winner and then the runners-up of this problem on this device.
  nearest         The configs of this device's NEIGHBOURS nearest problems (distance.py), by rising
                  score (estimate.py). One from beyond REACH must also meet its family's
                  `search_constraints`. `_suits_less` passes over problems of another kind, and
                  `_fits_worse` over configs that would lose to the default on a CPU.
  similar-device  The same for each similar device in turn, where every config must meet the
                  `search_constraints`.
  default         Each family's default config, by falling `priority` and then by family name.

Where a choice declares a fallback, as math=strict does to default, `nearest` starts with the
configs of the same problem under that other choice, and the neighbours of both problems are scored
together.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from tuner.base.errors import InputError
from tuner.runtime.table.distance import DOUBLING, is_similar, unlikeness
from tuner.runtime.table.entry import Entry, Ranked
from tuner.runtime.table.estimate import cost_in, score
from tuner.runtime.table.index import Index
from tuner.runtime.table.launch import Launch
from tuner.spec.config import Config, Value
from tuner.spec.declare import Kernel, Problem
from tuner.spec.declare.source_hash import is_current
from tuner.spec.device import DeviceModel
from tuner.spec.expr import Scope, Undefined
from tuner.spec.plan import Plan, Target

NEIGHBOURS = 16
REACH = 5 * DOUBLING  # from further away, only configs that the search would try are taken


@dataclass(frozen=True)
class Choice:
    """A legal config, and how it was matched.

    A config with a single launch has that launch's `global_size`, `local_size` and `options`.
    """

    config: Config
    match: str  # "exact", "nearest", "similar-device" or "default"
    stale: bool = False  # measured with another driver or another version of the source
    launches: tuple[Launch, ...] = field(default=(), compare=False, repr=False)
    scratch: Mapping[str, int] = field(default_factory=dict, compare=False, repr=False)  # bytes

    @property
    def family(self) -> str:
        return self.config.family

    @property
    def params(self) -> dict[str, Value]:
        return self.config.params

    @property
    def global_size(self) -> tuple[int, ...]:
        return self._only_launch().global_size

    @property
    def local_size(self) -> tuple[int, ...] | None:
        return self._only_launch().local_size

    @property
    def options(self) -> list[str]:
        return self._only_launch().options

    def _only_launch(self) -> Launch:
        if len(self.launches) != 1:
            raise InputError(f"{self.config} has {len(self.launches)} launches; see `launches`")
        return self.launches[0]


def with_launches(choice: Choice, plan: Plan) -> Choice:
    scratch = {name: memory.bytes for name, memory in plan.scratch.items()}
    return replace(choice, launches=tuple(map(Launch.of, plan.steps)), scratch=scratch)


class Selector:
    """Of two entries for one problem on one device, the first counts."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries: dict[str, dict[DeviceModel, list[Entry]]] = {}
        for entry in entries:
            self._entries.setdefault(entry.kernel, defaultdict(list))[entry.device].append(entry)
        self._indexes: dict[Hashable, Index] = {}

    def index(self, kernel: Kernel, model: DeviceModel) -> Index:
        key = (kernel.name, model, *kernel.keys.values())  # a file gives a new kernel at each load
        if (index := self._indexes.get(key)) is None:
            entries = self._entries.get(kernel.name, {}).get(model, ())
            index = self._indexes[key] = Index(kernel, entries)
        return index

    def similar(self, kernel: Kernel, model: DeviceModel) -> list[DeviceModel]:
        """Return the other devices whose entries may be used, the most alike first."""
        others = (other for other in self._entries.get(kernel.name, ()) if is_similar(model, other))
        return sorted(others, key=lambda other: unlikeness(model, other))

    def exact(self, target: Target) -> Entry | None:
        problem = target.kernel.canonical(target.problem)
        return self.index(target.kernel, target.device.model).exact(problem)

    def choices(self, target: Target) -> Iterator[Choice]:
        """Yield legal configs, the most promising first, each once."""
        seen = set()
        for choice in self._candidates(target):
            if choice.config not in seen and target.objection(choice.config) is None:
                yield choice
            seen.add(choice.config)

    def _candidates(self, target: Target) -> Iterator[Choice]:
        kernel, own = target.kernel, target.device.model
        problems = kernel.lookup_forms(target.problem)
        for problem, match in zip(problems, ("exact", "nearest"), strict=False):
            if entry := self.index(kernel, own).exact(problem):
                yield from (_choice(target, entry, ranked, match) for ranked in entry.configs)
        defaults = target.defaults()
        first = next(defaults, None)
        for model in (own, *self.similar(kernel, own)):
            index = self.index(kernel, model)
            neighbours = [near for one in problems for near in index.nearest(one, NEIGHBOURS)]
            for distance, entry, ranked in _by_score(target, neighbours, first):
                if (model == own and distance <= REACH) or worth_trying(target, ranked.config):
                    match = "nearest" if model == own else "similar-device"
                    yield _choice(target, entry, ranked, match)
        yield from (Choice(config, "default") for config in filter(None, (first, *defaults)))


def _by_score(
    target: Target, neighbours: list[tuple[int, Entry]], default: Config | None
) -> list[tuple[int, Entry, Ranked]]:
    """Order the neighbours' configs. Equal scores keep the order of neighbours and of places."""
    kernel, scored, costs = target.kernel, [], dict[Config, int]()
    defaults = {name: key.default for name, key in kernel.keys.items() if key.default is not None}
    limits = {name: value for name, value in target.numbers.items() if name not in kernel.call}
    usual = 0
    if default and target.device.model.category == "cpu":
        usual = cost_in(target.scope(default), target.families[default.family].cost)
    for distance, entry in neighbours:
        measured_on = limits | kernel.numbers(Problem({**defaults, **entry.problem}))
        measured_on["device.compute_units"] = entry.device.compute_units
        if default and _suits_less(target, default, measured_on):
            continue
        for ranked in entry.configs:
            family, params = target.families.get(ranked.config.family), ranked.config.numbers
            if family is None or params.keys() != family.parameters.keys():
                continue
            if (wanted := costs.get(ranked.config)) is None:
                wanted = costs[ranked.config] = cost_in(target.scope(ranked.config), family.cost)
            if default and default.family == family.name and _fits_worse(wanted, usual):
                continue
            measured = cost_in(Scope(measured_on | params, family.definitions), family.cost)
            scored.append((score(ranked, wanted, measured, distance), (distance, entry, ranked)))
    return [candidate for _, candidate in sorted(scored, key=lambda pair: pair[0])]


def _fits_worse(cost: int, default_cost: int) -> bool:
    """Say whether a config costs a quarter more than its family's default, if that has a cost.

    A CPU's register tiles run at about one speed, so nothing makes up for so much padding or so
    many idle cores. On a GPU a larger tile often does.
    """
    return 0 < default_cost < cost - cost // 5


def _suits_less(target: Target, default: Config, measured_on: dict[str, int]) -> bool:
    """Say whether the target's default family has a lower priority for a neighbour.

    Such a neighbour is another kind of problem, as a square product is to a thin one: its winner
    beat that family only where the family is weak.
    """
    family = target.families[default.family]
    there = Scope(measured_on | default.numbers, family.definitions)
    try:
        return there(family.priority) < target.scope(default)(family.priority)
    except Undefined:
        return False


def worth_trying(target: Target, config: Config) -> bool:
    """Say whether the search would try a config that is legal."""
    return all(map(target.scope(config).holds, target.families[config.family].search_constraints))


def _choice(target: Target, entry: Entry, ranked: Ranked, match: str) -> Choice:
    family = target.kernel.families.get(ranked.config.family)
    new_source = not is_current(family, ranked.source_hash)
    new_driver = entry.device == target.device.model and entry.driver != target.device.driver
    return Choice(ranked.config, match, new_source or new_driver)
