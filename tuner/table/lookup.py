"""Chooses a config for a problem: a pure function of a table and a target."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tuner.config import Config
from tuner.device import DeviceModel
from tuner.plan import Target
from tuner.table.distance import distance
from tuner.table.entry import Entry

_NEIGHBOURS = 4


@dataclass(frozen=True)
class Choice:
    """A legal config, and how it was matched."""

    config: Config
    match: str  # "exact", "nearest", "similar-device" or "default"
    stale: bool = False  # measured with another driver or another version of the source

    @property
    def family(self) -> str:
        return self.config.family

    @property
    def params(self) -> dict[str, int]:
        return self.config.params


class Selector:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries: dict[tuple[DeviceModel, str], list[Entry]] = defaultdict(list)
        for entry in entries:
            self._entries[entry.device, entry.kernel].append(entry)

    def exact(self, target: Target) -> Entry | None:
        problem = target.kernel.canonical(target.problem)
        entries = self._entries.get((target.device.model, target.kernel.name), [])
        return next((entry for entry in entries if problem == entry.problem), None)

    def choices(self, target: Target) -> Iterator[Choice]:
        """Yield legal configs, the most promising first, each once."""
        seen = set()
        for choice in self._candidates(target):
            if choice.config not in seen and target.objection(choice.config) is None:
                yield choice
            seen.add(choice.config)

    def _candidates(self, target: Target) -> Iterator[Choice]:
        kernel, problem = target.kernel, target.kernel.canonical(target.problem)
        entries = self._entries.get((target.device.model, kernel.name), [])
        gaps = ((distance(kernel, problem, e.problem), i) for i, e in enumerate(entries))
        for _, index in sorted(pair for pair in gaps if pair[0] is not None)[:_NEIGHBOURS]:
            entry = entries[index]
            for ranked in entry.configs:
                family = kernel.families.get(ranked.config.family)
                same_source = family is not None and family.source_hash == ranked.source_hash
                stale = not same_source or entry.driver != target.device.driver
                yield Choice(
                    ranked.config, "exact" if problem == entry.problem else "nearest", stale
                )
        for config in target.defaults():
            yield Choice(config, "default")
