"""One row of a workload."""

from collections.abc import Mapping
from dataclasses import dataclass

from tuner.declare import Kernel, Problem
from tuner.errors import InputError


@dataclass(frozen=True)
class Layer:
    kernel: Kernel
    problem: Problem
    count: int = 1
    name: str = ""


def parse_shape(text: str) -> Mapping[str, str]:
    """Read `m=512,n=512,k=512`."""
    shape: dict[str, str] = {}
    for part in filter(str.strip, text.split(",")):
        key, equals, value = (word.strip() for word in part.partition("="))
        if not equals:
            raise InputError(f"expected a shape such as m=512,n=512,k=512, not {text!r}")
        if key in shape:
            raise InputError(f"{key} is given twice in {text!r}")
        shape[key] = value
    return shape
