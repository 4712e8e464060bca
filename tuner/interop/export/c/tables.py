"""Generates src/tables.c and src/sizes.h."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from tuner.base.errors import InputError
from tuner.interop.export.c.contents import Part
from tuner.interop.export.c.declarations import kernel_struct
from tuner.interop.export.c.literals import array, braces, text
from tuner.interop.export.c.pools import Pools
from tuner.interop.export.c.scalars import numbers_of
from tuner.interop.export.c.slots import LIMITS, Slots, encode
from tuner.runtime.table import Ranked, distance, estimate, lookup
from tuner.spec import device
from tuner.spec.declare import Kernel
from tuner.spec.declare.family import MAX_ELEMENTS
from tuner.spec.declare.source_hash import is_current
from tuner.spec.dtypes import DTYPES
from tuner.spec.epilogue import ACTIVATIONS

NOTICE = "// Written by `tuner export`. Export again instead of editing it.\n"

_MAX_VALUES = (1 << 16) - 1


def tables_c(parts: Sequence[Part]) -> str:
    pools, blocks, count = Pools(), [], 0
    for number, part in enumerate(parts):
        tables = "NULL"
        if part.tables:
            tables = f"tables_{number}"
            content = braces(_table(pools, part, model) for model in part.tables)
            blocks.append(f"static const tn_table {tables}[] = {content};")
        for kernel in (part.kernel, *part.generated):
            fields = kernel_struct(
                pools, kernel, tables, len(part.tables), kernel is not part.kernel
            )
            blocks.append(f"static const tn_declaration kernel_{count} = {fields};")
            count += 1
    kernels = braces([*(f"&kernel_{number}" for number in range(count)), "NULL"])
    blocks += [f"const tn_declaration* const tn_kernels[] = {kernels};", *pools.definitions()]
    blocks.append(_dtypes())
    words = {
        "vendor_words": chain(*device.VENDORS.items()),
        "driver_words": chain(*device.DRIVER_KINDS.items()),
        "mobile_vendors": device.MOBILE_VENDORS,
        "mobile_words": device.MOBILE_WORDS,
    }
    for name, listed in words.items():
        blocks.append(f"const char* const tn_{name}[] = {braces([*map(text, listed), 'NULL'])};")
    digest = hashlib.sha256("".join(blocks).encode()).hexdigest()[:16]
    blocks += [f"const char tn_export_id[] = {text(digest)};", _layout_check()]
    return "\n\n".join([f'{NOTICE}#include <math.h>\n\n#include "schema.h"', *blocks]) + "\n"


def sizes_h(parts: Sequence[Part]) -> str:
    """The runtime's arrays are as large as these declarations need, so it has no fixed limits.

    None has fewer than two places, for which compilers warn about the loops that sort them.
    """
    kernels = [kernel for part in parts for kernel in (part.kernel, *part.generated)]
    families = [family for kernel in kernels for family in kernel.families.values()]
    if any(len(p.values) > _MAX_VALUES for f in families for p in f.parameters.values()):
        raise InputError(f"a parameter of a C export has at most {_MAX_VALUES} values")
    largest: dict[str, Iterable[int]] = {
        "KEYS": (len(k.keys) for k in kernels),
        "INPUTS": (len(k.keys) + len(k.call) for k in kernels),
        # The built-in references index five arrays and four axes, whichever kernels are exported.
        "ARRAYS": (5, *(len(k.arguments) for k in kernels)),
        "AXES": (4, *(len(a.shape) for k in kernels for a in k.arguments.values())),
        "SCALARS": (len(numbers_of(k)) for k in kernels),
        "SCALAR_BYTES": (
            8,
            *(
                len(s.default)
                for k in kernels
                for s in k.scalars.values()
                if isinstance(s.default, bytes)
            ),
        ),
        "FAMILIES": (len(k.families) for k in kernels),
        "SLOTS": (
            len(Slots(Pools(), k, f).names) for k in kernels for f in (None, *k.families.values())
        ),
        "PARAMETERS": (len(f.parameters) for f in families),
        "SCRATCH": (len(f.scratch) for f in families),
        "LAUNCHES": (len(f.launches) for f in families),
        "ARGUMENTS": (len(launch.args) for f in families for launch in f.launches),
        "TABLES": (len(part.tables) for part in parts),
        "RANKED": (len(e.configs) for p in parts for rows in p.tables.values() for e in rows),
    }
    constants = {
        **{f"MAX_{name}": max((2, *sizes)) for name, sizes in largest.items()},
        "MAX_ELEMENTS": MAX_ELEMENTS,
        "ACTIVATIONS": len(ACTIVATIONS),
        **{name.upper(): dtype.id for name, dtype in DTYPES.items()},
        **{"NEIGHBOURS": lookup.NEIGHBOURS, "REACH": lookup.REACH},
        **{"TRUST": estimate.TRUST, "OVERLAPPED": estimate.OVERLAPPED},
        **{"DOUBLING": distance.DOUBLING, "FLAG": distance.FLAG},
    }
    body = braces(f"TN_{name} = {value}" for name, value in constants.items())
    return f"{NOTICE}#ifndef TN_SIZES_H\n#define TN_SIZES_H\n\nenum {body};\n\n#endif\n"


def _dtypes() -> str:
    kinds = {"float": "TN_FLOAT", "int": "TN_SIGNED", "uint": "TN_UNSIGNED"}
    rows = []
    for one in DTYPES.values():
        epsilon = float(np.finfo(one.numpy).eps) if one.kind == "float" else 0
        fields = [
            text(one.name),
            text(one.opencl),
            kinds[one.kind],
            one.bits,
            one.nbytes(1),
            epsilon,
        ]
        rows.append(f"[{one.id}] = {braces(fields)}")
    return f"const tn_dtype tn_dtypes[] = {braces(rows)};"


def _table(pools: Pools, part: Part, model: device.DeviceModel) -> str:
    kernel, entries, rows, first = part.kernel, part.tables[model], [], 0
    for index, entry in enumerate(entries):
        problem, driver = braces(encode(kernel, entry.problem)), pools.drivers.add(entry.driver)
        shipped = (model, index) in part.shipped
        rows.append(braces([problem, first, len(entry.configs), driver, shipped]))
        first += len(entry.configs)
    ranked = (_ranked(kernel, one) for entry in entries for one in entry.configs)
    names = map(text, (model.vendor, model.name, model.driver_kind, model.category))
    identity = braces([*names, model.compute_units])
    return braces([identity, array("tn_row", rows), array("tn_ranked", ranked), len(entries)])


def _ranked(kernel: Kernel, ranked: Ranked) -> str:
    family = kernel.families[ranked.config.family]
    picks = (family.parameters[name].values.index(value) for name, value in ranked.config.values)
    config = braces([sorted(kernel.families).index(family.name), braces(picks)])
    old_source = not is_current(family, ranked.source_hash)
    return braces([config, old_source, ranked.time_ns, ranked.device_time_ns])


def _layout_check() -> str:
    """Stop the build if the runtime keeps a device's limits in other slots than `LIMITS`."""
    names = [name.removeprefix("device.").replace(".", "_") for name in (*LIMITS, "limits")]
    tests = " &&\n    ".join(f"TN_{name.upper()} == {slot}" for slot, name in enumerate(names))
    return f"typedef char limits_are_in_their_slots[\n    {tests} ? 1 : -1];"
