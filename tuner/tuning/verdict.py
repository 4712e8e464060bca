"""Decides a final round from its samples."""

import math
import statistics
from collections.abc import Mapping, Sequence

from tuner.config import Config

_LEAST_GAIN = 0.005
# Turns a median absolute deviation into two standard errors of a median, given 1 / sqrt(n).
_TWO_STANDARD_ERRORS = 2 * 1.4826 * 1.2533

Samples = Mapping[Config, Sequence[float]]


def beats(challenger: Sequence[float], holder: Sequence[float]) -> bool:
    """Say whether times taken in turns show a gain that is larger than their noise."""
    gains = [math.log(old / new) for new, old in zip(challenger, holder, strict=False)]
    gain = statistics.median(gains)
    deviation = statistics.median(abs(one - gain) for one in gains)
    noise = _TWO_STANDARD_ERRORS * deviation / math.sqrt(len(gains))
    if len(gains) < 3:  # too few to show their own noise
        noise = max(noise, 0.1)
    faster = statistics.median(challenger) < statistics.median(holder)
    return faster and gain > max(noise, _LEAST_GAIN)


def order(samples: Samples, holders: Sequence[Config]) -> list[Config]:
    """Return the winner and then the rest by time.

    `holders` are the stored winner and the default. Each keeps its place unless it is beaten.
    """
    by_time = sorted(samples, key=lambda config: (statistics.median(samples[config]), config))
    standing = [config for config in holders if config in samples]
    for config in (*by_time, *standing):
        rivals = standing[: standing.index(config)] if config in standing else standing
        if all(beats(samples[config], samples[rival]) for rival in rivals):
            return [config, *(other for other in by_time if other != config)]
    return by_time
