"""Workloads as CSV: a column per problem key, and optionally `name` and `count`."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path

from tuner.declare import Kernel, builtin_kernels, load_kernel
from tuner.declare.problem import Key
from tuner.errors import InputError
from tuner.files import read_text
from tuner.workload.layer import Layer


def read_csv(path: Path, kernel: Kernel | None, defaults: Mapping[str, object]) -> list[Layer]:
    reader = csv.DictReader(io.StringIO(read_text(path)))
    columns = set(reader.fieldnames or ())
    for candidate in [kernel] if kernel else map(load_kernel, builtin_kernels()):
        if all(name in columns for name, key in candidate.keys.items() if key.default is None):
            break
    else:
        raise InputError(f"{path}: its header lacks the columns of a kernel")
    layers = []
    for row in reader:
        known = (*candidate.keys, *candidate.shorthands)
        try:
            problem = candidate.problem({**defaults, **{k: row[k] for k in known if row.get(k)}})
            count = int(Key("count", minimum=1).read(row.get("count") or 1))
        except InputError as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from None
        layers.append(Layer(candidate, problem, count, row.get("name") or ""))
    if not layers:
        raise InputError(f"{path} holds no problems")
    return layers
