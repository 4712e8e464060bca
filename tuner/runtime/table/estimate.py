"""Scales the time that a config took on one problem to another, within 63 bits.

A family's `cost` counts the padded work of the busiest compute unit. So a tile that wastes half its
area on the wanted shape, or leaves compute units idle, scores worse than a runner-up that fits. The
measured cost is the neighbour's, with the default call and its own device's compute units. Only the
device's part of the time is scaled, and the host's launching overlaps it.
"""

from tuner.runtime.table.entry import Ranked
from tuner.spec.expr import Expr, Scope, Undefined
from tuner.spec.expr.syntax import INT64_MAX

UNKNOWN = INT64_MAX
OVERLAPPED = 4  # of the host's time and the device's, the shorter counts one part in this many
TRUST = 128  # the distance at which an estimate counts double
MAX_TIME = 1 << 39

_MAX_COST = 1 << 23
_MAX_ESTIMATE = 1 << 46
_MAX_DISTANCE = 1 << 15


def cost_in(scope: Scope, cost: Expr | None) -> int:
    """Return a family's cost, or 0 where it has none."""
    try:
        return max(scope(cost), 0) if cost else 0
    except Undefined:
        return 0


def score(ranked: Ranked, wanted_cost: int, measured_cost: int, distance: int) -> int:
    """Return the expected time, marked up for the distance that it was carried. Less is better."""
    if wanted_cost == 0 or measured_cost == 0:
        return UNKNOWN
    while max(wanted_cost, measured_cost) >= _MAX_COST:
        wanted_cost, measured_cost = wanted_cost >> 1, measured_cost >> 1
    total = min(ranked.time_ns, MAX_TIME)
    working = ranked.device_time_ns if 0 < ranked.device_time_ns < total else total
    launching = min(OVERLAPPED * (total - working), total - working // OVERLAPPED)
    shorter, longer = sorted((launching, working * wanted_cost // max(measured_cost, 1)))
    estimate = longer + shorter // OVERLAPPED
    return min(estimate, _MAX_ESTIMATE) * (TRUST + min(distance, _MAX_DISTANCE))
