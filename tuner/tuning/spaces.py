"""Turns a target's families into the spaces that the search walks."""

from functools import partial
from itertools import islice

from tuner.runtime.table.estimate import cost_in
from tuner.spec.config import Config, Value
from tuner.spec.declare import Family
from tuner.spec.expr import Expr, columns
from tuner.spec.expr.fold import Folder
from tuner.spec.plan import Target
from tuner.spec.space import Constraint, Space

_RATED = 1500  # configs of a family that are drawn; a fifth as many costs are worked out


def search_spaces(target: Target) -> list[Space]:
    """Return the configs worth measuring, or all legal ones if the families' advice leaves none."""
    spaces = [search_space(target, family) for family in target.families.values()]
    if any(space.sample(1, 0) for space in spaces):
        return spaces
    return [search_space(target, family, searched=False) for family in target.families.values()]


def cheapest(target: Target, space: Space, count: int) -> list[Config]:
    """Return the configs that a family's `cost` rates best, each with another cost.

    Parameters that the cost does not read stay as near to their defaults as they can.
    """
    family = target.families[space.family]
    if not (family.cost and (drawn := space.sample(_RATED, 0))):
        return []
    if not (default := next((c for c in target.defaults() if c.family == family.name), None)):
        return []
    read, usual = sorted(family.reads(family.cost) & default.params.keys()), default.params

    def steps_from_default(config: Config) -> int:
        places = ((family.parameters[n].values.index, n, v) for n, v in config.params.items())
        return sum(abs(place(value) - place(usual[name])) for place, name, value in places)

    tiles: dict[tuple[Value, ...], Config] = {}
    for config in sorted(drawn, key=steps_from_default):
        tiles.setdefault(tuple(map(config.params.__getitem__, read)), config)
    rated: dict[int, Config] = {}
    for config in islice(tiles.values(), _RATED // 5):
        rated.setdefault(cost_in(target.scope(config), family.cost), config)
    return [rated[cost] for cost in sorted(rated) if cost][:count]


def search_space(target: Target, family: Family, searched: bool = True) -> Space:
    """Return the configs worth measuring, or without `searched` all the legal ones."""
    fold = Folder(target.numbers, family.definitions)

    def constraint(rule: Expr) -> Constraint:
        folded = fold(rule)
        names = family.reads(folded).intersection(family.parameters)
        return Constraint(
            rule.text, names, partial(columns.holds, folded, definitions=fold.definitions)
        )

    parameters = {name: parameter.values for name, parameter in family.parameters.items()}
    rules = (*family.rules, *(family.search_constraints if searched else ()))
    return Space(family.name, parameters, [constraint(rule) for rule in rules])
