"""Problems, and the keys that they are made of."""

import numbers
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tuner.errors import InputError, suggest

MAX_DIMENSION = 2**31 - 1

_FLAGS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y", "t", "on"), 1),
    **dict.fromkeys(("0", "0.0", "false", "no", "n", "f", "off"), 0),
}
_DTYPE_SPELLINGS = {
    **dict.fromkeys(("fp16", "f16", "half"), "float16"),
    **dict.fromkeys(("fp32", "f32", "float", "single"), "float32"),
    **dict.fromkeys(("fp64", "f64", "double"), "float64"),
}
_WHOLE_NUMBER = re.compile(r"[+-]?(\d{1,30}|\d{1,3}([,_' \xa0\u202f]\d{3}){1,9})(\.0{1,2})?")


class Problem(Mapping[str, int | str]):
    """One shape with its dtype and layout: an immutable mapping with a value for every key."""

    def __init__(self, values: Mapping[str, int | str]) -> None:
        self._values = dict(values)
        self._hash = hash(frozenset(self._values.items()))

    def __getitem__(self, key: str) -> int | str:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self._values == (other._values if isinstance(other, Problem) else other)

    def __repr__(self) -> str:
        return ",".join(f"{key}={value}" for key, value in self._values.items())


@dataclass(frozen=True)
class Key:
    """One key of a kernel's problems: a size, a flag or a choice among words."""

    name: str
    default: int | str | None = None
    choices: tuple[str, ...] = ()
    flag: bool = False
    minimum: int = 0

    def read(self, value: object) -> int | str:
        """Return a value as it is stored, from any of the ways in which people write it."""
        if self.choices:
            return self._choice(value)
        text = str(value).strip().lower()
        if self.flag:
            if text not in _FLAGS:
                raise InputError(f"{self.name} must be 0 or 1, not {value!r}")
            return _FLAGS[text]
        number = whole_number(self.name, value)
        if not self.minimum <= number <= MAX_DIMENSION:
            raise InputError(
                f"{self.name} must be from {self.minimum} to {MAX_DIMENSION}, not {number}"
            )
        return number

    def numbers(self, value: int | str) -> dict[str, int]:
        """Return the names by which expressions see a value: `m`, or `dtype.float16`."""
        if isinstance(value, int):
            return {self.name: value}
        names = {f"{self.name}.{choice}": int(choice == value) for choice in self.choices}
        if self.name == "dtype":
            names["dtype.size"] = np.dtype(value).itemsize
        return names

    def _choice(self, value: object) -> str:
        if isinstance(value, type) and issubclass(value, np.generic):
            value = np.dtype(value)
        word = str(value).strip()
        spellings = {choice.lower(): choice for choice in self.choices}
        choice = spellings.get(word.lower()) or _DTYPE_SPELLINGS.get(word.lower())
        if choice is None or choice not in self.choices:
            raise InputError(f"unknown {self.name} {word!r}; {suggest(word, self.choices)}")
        return choice


def whole_number(name: str, value: object) -> int:
    """Read `1024`, `1,024` or `1024.0`. `1.024` and `1.000` are ambiguous, and refused."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    text = str(value).strip()
    if not _WHOLE_NUMBER.fullmatch(text):
        raise InputError(f"{name} must be a whole number such as 1024, not {value!r}")
    return int(re.sub(r"[^\d-]", "", text.partition(".")[0]))
