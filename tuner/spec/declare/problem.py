"""Problems, and the keys that they are made of."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tuner.base.errors import InputError, suggest
from tuner.base.values import flag, whole_number
from tuner.spec.dtypes import DTYPES, dtype_name

MAX_DIMENSION = 2**31 - 1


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

    def __reduce__(self) -> tuple[type["Problem"], tuple[dict[str, int | str]]]:
        return Problem, (self._values,)  # another process hashes words differently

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
    fallbacks: tuple[tuple[str, str], ...] = ()  # a choice, and the one whose tunings it may use

    @property
    def is_dtype(self) -> bool:
        """Whether arguments may take their dtype from it: `dtype`, or one such as `out_dtype`."""
        is_named = self.name.rpartition("_")[2] == "dtype"
        return is_named and bool(self.choices) and {*self.choices} <= DTYPES.keys()

    def read(self, value: object) -> int | str:
        """Return a value as it is stored, from any of the ways in which people write it."""
        if self.choices:
            return self._choice(value)
        if self.flag:
            return flag(self.name, value)
        number = whole_number(self.name, value)
        if not self.minimum <= number <= MAX_DIMENSION:
            given = number if number.bit_length() < 256 else "such a number"
            raise InputError(
                f"{self.name} must be from {self.minimum} to {MAX_DIMENSION}, not {given}"
            )
        return number

    def numbers(self, value: int | str) -> dict[str, int]:
        """Return the names by which expressions see a value: `m`, or `dtype.float16`."""
        if isinstance(value, int):
            return {self.name: value}
        names = {f"{self.name}.{choice}": int(choice == value) for choice in self.choices}
        if self.is_dtype:
            names |= {f"{self.name}.{name}": n for name, n in DTYPES[value].properties.items()}
        return names

    def _choice(self, value: object) -> str:
        is_dtype = isinstance(value, type) and issubclass(value, np.generic)
        word = getattr(value, "__name__", "") if is_dtype else str(value).strip()
        spellings = {choice.lower(): choice for choice in self.choices}
        choice = spellings.get(word.lower()) or spellings.get(dtype_name(word))
        if choice is None:
            raise InputError(f"unknown {self.name} {word!r:.80}; {suggest(word, self.choices)}")
        return choice
