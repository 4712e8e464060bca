"""Reads a family's declaration."""

import graphlib
import math
import re
from collections.abc import Collection, Mapping
from typing import Any

from tuner.declare.family import (
    ROLES,
    SCRATCH_LIMIT,
    Applies,
    Family,
    Launch,
    Parameter,
    Scratch,
)
from tuner.declare.kernel import Kernel
from tuner.declare.section import Section
from tuner.declare.signature import check_signature
from tuner.declare.source import Source
from tuner.device import Device
from tuner.errors import suggest
from tuner.expr import Expr
from tuner.expr.syntax import INT64_MAX
from tuner.paths import data_dir

FAMILY_KEYS = (
    *("source", "parameters", "launch", "applies", "constraints", "search_constraints"),
    *("derived", "macros", "scratch", "options", "substitutions", "local_memory"),
    *("local_memory_limit", "priority", "cost", "exact", "error_factor"),
)
_DEVICE_CONDITIONS = ("categories", "vendors", "extensions", "architectures")


def kernel_names(kernel: Kernel) -> set[str]:
    """Return the names that all of a kernel's expressions may read."""
    names = set(kernel.definitions)
    for key in kernel.keys.values():
        names.update(key.numbers(key.choices[0] if key.choices else 0))
    return names


def check_acyclic(section: Section, definitions: Mapping[str, Expr]) -> None:
    try:
        graphlib.TopologicalSorter({n: e.names for n, e in definitions.items()}).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        raise section.error(cycle[0], f"is defined by itself: {' <- '.join(cycle)}") from None


def read_family(
    section: Section, name: str, kernel: Kernel, shared_macros: Collection[str]
) -> Family:
    """`shared_macros` are the kernel's derived values that every family gets as macros."""
    outer = kernel_names(kernel) | set(Device("").limits) | {SCRATCH_LIMIT}
    table = section.table("parameters")
    parameters = {key: _parameter(table, key) for key in table.names()}
    macros = section.table("macros").named_exprs()
    own = section.table("derived").named_exprs() | macros
    definitions = {**own, **kernel.definitions}
    table = section.table("scratch")
    scratch = {key: _scratch(table.table(key)) for key in table.names()}
    arrays = [*kernel.arguments, *kernel.scalars, *scratch]

    taken = outer | set(kernel.arguments) | set(kernel.scalars)
    for key in (*parameters, *scratch, *(n for n in own if own[n] != kernel.derived.get(n))):
        if key in taken:
            raise section.error(key, "this name is already in use; choose another")
        taken.add(key)
    check_acyclic(section, definitions | {n: p.default for n, p in parameters.items()})

    # A part's launches follow the file's own, unless they are marked to come before them.
    launches = sorted(
        section.tables("launch"), key=lambda table: not table.get("early", bool, False)
    )
    family = Family(
        name=name,
        source=_source(section),
        parameters=parameters,
        launches=tuple(_launch(launch, arrays, kernel) for launch in launches),
        applies=_applies(section.table("applies"), kernel),
        constraints=section.exprs("constraints"),
        search_constraints=section.exprs("search_constraints"),
        definitions=definitions,
        macros=tuple(dict.fromkeys((*shared_macros, *macros))),
        scratch=scratch,
        options=_options(section),
        substitutions=tuple(
            _substitution(section, p) for p in section.items("substitutions", list)
        ),
        local_memory=section.optional_expr("local_memory"),
        local_memory_limit=section.expr("local_memory_limit", "device.local_mem_size"),
        priority=section.expr("priority", 0),
        cost=section.optional_expr("cost"),
        exact=section.get("exact", bool, True),
        error_factor=section.get("error_factor", float, 1.0),
        judgement=() if kernel.reference.built_in else kernel.judgement,
    )
    if not family.launches:
        raise section.error("launch", "is missing; add a [[launch]] table")
    if not 0 < family.error_factor < math.inf:
        raise section.error("error_factor", "must be above zero")
    section.check_names(outer | set(parameters) | set(own), arrays)
    dtypes = dict.fromkeys(scratch, "any") | {n: a.dtype for n, a in kernel.arguments.items()}
    scalars = {name: scalar.dtype for name, scalar in kernel.scalars.items()}
    for table, launch in zip(launches, family.launches, strict=True):
        check_signature(table, launch, launch.source or family.source, dtypes, scalars)
    return family


def _source(section: Section) -> Source:
    name = section.get("source", str)
    if "{" in name or "\n" in name:  # the program itself
        with section.blame("source"):
            return Source.of(name, section.file.parent / "source")
    beside, builtin = section.file.parent / name, data_dir("kernels") / name
    with section.blame("source"):
        return Source.read(builtin if builtin.is_file() and not beside.is_file() else beside)


def _parameter(parameters: Section, name: str) -> Parameter:
    if isinstance(parameters.values[name], dict):
        table = parameters.table(name)
        table.allow("values", "default", "role", "macro")
        values = _values(table, "values")
        default = table.expr("default", values[0])
        if isinstance(default.tree, int) and default.tree not in values:
            raise table.error("default", f"{default.tree} is not among the values")
        role = table.choice("role", ROLES, "other")
        return Parameter(values, default, role, table.get("macro", bool, True))
    values = _values(parameters, name)
    return Parameter(values, parameters.parse(name, values[0]))


def _values(section: Section, key: str) -> tuple[int, ...]:
    for value in section.get(key, list):
        if not isinstance(value, int):
            fix = "number the choices, and tell them apart in the source with #if"
            raise section.error(key, f"values are integers, and {value!r} is not; {fix}")
    values = tuple(dict.fromkeys(map(int, section.items(key, int))))
    if not values or max(map(abs, values)) > INT64_MAX:
        raise section.error(key, "needs a list of one or more 64-bit integers")
    return values


def _scratch(table: Section) -> Scratch:
    table.allow("element_size", "size", "width", "height", "when", "prepared")
    size = (
        (table.expr("width"), table.expr("height")) if "width" in table else (table.expr("size"),)
    )
    prepared = table.get("prepared", bool, False)
    return Scratch(table.expr("element_size", 4), size, table.expr("when", 1), prepared)


def _options(section: Section) -> tuple[tuple[str, Expr], ...]:
    """Read a list of options, or a table that gives each its condition."""
    if isinstance(section.values.get("options"), dict):
        table = section.table("options")
        return tuple((text, table.expr(text)) for text in table.values)
    return tuple((text, section.parse("options", 1)) for text in section.items("options", str))


def _launch(table: Section, arrays: Collection[str], kernel: Kernel) -> Launch:
    table.refuse_strays({"name", "reference", "flops", *FAMILY_KEYS} - {"source"})
    table.allow("kernel", "args", "global", "local", "when", "once", "early", "source")
    global_size, local_size = table.exprs("global"), table.exprs("local")
    if not 1 <= len(global_size) <= 3:
        raise table.error("global", "needs a list of one to three sizes")
    if local_size and len(local_size) != len(global_size):
        raise table.error("local", f"needs as many sizes as 'global' has ({len(global_size)})")
    args: list[Any] = []
    for given in table.get("args", list):
        args += kernel.argument_lists.get(given, [given]) if isinstance(given, str) else [given]
    return Launch(
        kernel=table.identifier("kernel", table.get("kernel", str)),
        args=tuple(a if a in arrays else table.parse("args", a) for a in args),
        global_size=global_size,
        local_size=local_size,
        when=table.expr("when", 1),
        once=table.get("once", bool, False),
        source=_source(table) if "source" in table else None,
    )


def _applies(table: Section, kernel: Kernel) -> Applies:
    allowed = {name: key.choices for name, key in kernel.keys.items() if key.choices}
    table.allow(*_DEVICE_CONDITIONS, *allowed)
    for key, choices in (allowed | {"categories": ("cpu", "gpu", "mobile")}).items():
        for word in table.items(key, str):
            if word not in choices:
                raise table.error(key, f"unknown value {word!r}; {suggest(word, choices)}")
    for word in table.items("architectures", str):
        if not re.fullmatch(r"sm_\d+", word):
            raise table.error("architectures", f"expected a name such as 'sm_90', not {word!r}")
    categories, vendors, extensions, architectures = (
        table.items(key, str) for key in _DEVICE_CONDITIONS
    )
    choices_by_key = {key: table.items(key, str) for key in allowed if key in table}
    return Applies(categories, vendors, extensions, architectures, choices_by_key)


def _substitution(section: Section, pair: list[Any]) -> tuple[str, str]:
    match pair:
        case [str(old), str(new)] if old:
            return old, new
    raise section.error("substitutions", f"expected a pair of strings, not {pair!r}")
