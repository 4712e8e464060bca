"""How unlike two problems are. Integers only, so that every language gets the same answer."""

from collections.abc import Mapping

from tuner.declare import Kernel

DOUBLING = 16  # the distance between a size and its double


def log_scale(value: int) -> int:
    """Return about `DOUBLING * log2(value + 1)`, linear between powers of two."""
    value = max(value, 0) + 1
    whole = value.bit_length() - 1
    return DOUBLING * whole + (DOUBLING * value >> whole) - DOUBLING


def distance(kernel: Kernel, a: Mapping[str, int | str], b: Mapping[str, int | str]) -> int | None:
    """Return None for problems that differ in a choice such as dtype, and so are not comparable."""
    total = 0
    for name, key in kernel.keys.items():
        x, y = a.get(name, key.default), b.get(name, key.default)
        if isinstance(x, int) and isinstance(y, int):
            total += abs(log_scale(x) - log_scale(y))
        elif x != y:
            return None
    return total
