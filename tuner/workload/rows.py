"""Reads a row of a CSV file, or an object of a JSON file, as a layer."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from tuner.declare import Kernel
from tuner.declare.problem import Key
from tuner.errors import InputError, suggest
from tuner.workload.layer import Layer
from tuner.workload.reading import Reading

_OWN = ("kernel", "name", "count")
_SYNONYMS = {
    **dict.fromkeys(("op", "operation", "operator"), "kernel"),
    **dict.fromkeys(("layer", "layername", "label"), "name"),
    **dict.fromkeys(("repeat", "repeats", "occurrences"), "count"),
    **dict.fromkeys(("datatype", "precision"), "dtype"),
    **dict.fromkeys(("batchsize", "batchcount"), "batch"),
    **dict.fromkeys(("padding", "pads"), "pad"),
    **{f"{word}s": word for word in ("stride", "dilation")},
    **{f"transpose{side}": f"trans_{side}" for side in "ab"},
    "group": "groups",
}
_MISSPELT = 0.78  # how alike an unknown name and a key must be, not to pass as an extra column


def plain(word: str) -> str:
    """Drop what people vary in a name: `Trans A`, `transA` and `trans_a` are one."""
    return re.sub(r"[\W_]", "", word.casefold())


def required(kernel: Kernel) -> list[str]:
    return [name for name, key in kernel.keys.items() if key.default is None]


@lru_cache(4096)
def meaning(kernel: Kernel, heading: str) -> str | None:
    """Return the key, or the `kernel`, `name` or `count`, that a heading stands for."""
    names = (*_OWN, *kernel.shorthands, *kernel.keys)
    if heading.strip() in names:
        return heading.strip()
    word = plain(heading)
    found = {plain(name): name for name in names}.get(word) or _SYNONYMS.get(word)
    return found if found in names else None


def lacking(kernel: Kernel, headings: Iterable[str]) -> list[str]:
    """Return the keys without defaults that some headings do not give."""
    given = {meaning(kernel, heading) or "" for heading in headings}
    given.update(
        key for name in kernel.shorthands if name in given for key in kernel.shorthands[name]
    )
    if not given & {*kernel.keys}:
        return required(kernel) or [*kernel.keys]
    return [name for name in required(kernel) if name not in given]


class RowReader:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._kernels = reading.kernels
        self._extra: set[str] = set()

    def layer(self, row: Collection[tuple[str, object]]) -> Layer:
        """`row` holds headings with their values, which may be blank."""
        filled = [
            (heading, value) for heading, value in row if str(value).strip() and value is not None
        ]
        kernel = self._kernel(filled)
        values: dict[str, object] = {}
        for heading, value in filled:
            name = meaning(kernel, heading)
            if name is None:
                self._pass_over(kernel, heading, [other for other, _ in row])
            elif name not in values:
                values[name] = value
            elif values[name] != value and name != "name":
                raise InputError(f"{name} is given twice, as {values[name]!r} and {value!r}")
        own = {
            name: values.pop(name) for name in _OWN if name in values and name not in kernel.keys
        }
        count = Key("count", minimum=1).read(own.get("count", 1))
        problem = kernel.problem({**self._reading.defaults, **_spread(kernel, values)})
        return Layer(kernel, problem, int(count), str(own.get("name", "")).strip())

    def likeliest(self, headings: Collection[str]) -> Kernel:
        """Return the kernel that some headings describe, or come closest to describing."""

        def fit(kernel: Kernel) -> tuple[bool, bool, int]:
            missing = len(lacking(kernel, headings))
            wanted = kernel is self._reading.kernel
            return missing == 0, wanted, len(required(kernel)) - 2 * missing

        return max(self._kernels.values(), key=fit)

    def _kernel(self, filled: list[tuple[str, object]]) -> Kernel:
        kernel = self.likeliest([heading for heading, _ in filled])
        named = (str(value) for heading, value in filled if meaning(kernel, heading) == "kernel")
        if "kernel" in kernel.keys or (name := next(named, None)) is None:
            return kernel
        for known in self._kernels.values():
            if plain(known.name) == plain(name):
                return known
        hint = suggest(name, self._kernels)
        raise InputError(f"unknown kernel {name!r}; {hint} (name one of your own with --kernel)")

    def _pass_over(self, kernel: Kernel, heading: str, headings: list[str]) -> None:
        """Allow an extra column, unless it seems meant to set a key."""
        if heading in self._extra or any(meaning(k, heading) for k in self._kernels.values()):
            return
        given = {meaning(kernel, other) for other in headings}
        free = {plain(n): n for n in ("count", *kernel.keys, *kernel.shorthands) if n not in given}
        close = difflib.get_close_matches(plain(heading), free, 1, _MISSPELT)
        if close and not plain(heading).startswith("count"):
            raise InputError(
                f"{kernel.name} has no key {heading!r}; did you mean {free[close[0]]!r}?"
            )
        self._extra.add(heading)
        self._reading.skipped(f"the column {heading!r}, which is no key of {kernel.name}")


def _spread(kernel: Kernel, values: Mapping[str, object]) -> dict[str, object]:
    """Give a list for a shorthand, such as `"stride": [2, 1]`, to its keys in turn."""
    spread: dict[str, object] = {}
    for name, value in values.items():
        keys = kernel.shorthands.get(name, ())
        if keys and isinstance(value, list) and value and len(keys) % len(value) == 0:
            spread = dict(zip(keys, value * len(keys), strict=False)) | spread
        else:
            spread[name] = value
    return spread
