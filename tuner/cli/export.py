"""`tuner export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tuner.cli import options
from tuner.cli.output import say
from tuner.cli.winners import stored_entries
from tuner.cli.workload import named_layers
from tuner.errors import InputError, TunerError
from tuner.paths import database_path


def export(
    output: Annotated[Path, Option("--output", "-o", help="Where to write.")],
    file_format: Annotated[str, Option("--format", help="json, csv, c, t4 or optuna.")] = "json",
    kernel: options.Kernel = None,
    workload: Annotated[
        str | None, Option(help="Only this workload's problems, weighted by their counts.")
    ] = None,
    dtype: options.Dtype = None,
    math: options.Math = None,
    dims: options.Dims = None,
    max_programs: Annotated[
        int | None, Option(min=1, help="For C: the most programs that one device has to compile.")
    ] = None,
    device: options.DeviceFilter = None,
    db: options.Db = None,
) -> None:
    """Write the stored winners as a table."""
    from tuner import export as formats
    from tuner.declare import load_kernel

    if max_programs is not None and file_format != "c":
        raise InputError("--max-programs needs --format c")
    if (dtype or math or dims) and not workload:
        raise InputError("--dtype, --math and --dim describe a --workload, so they need one")
    database = database_path(db)
    entries = stored_entries(database, kernel, device)
    layers = named_layers(kernel, None, workload, dtype, math, dims) if workload else None
    if layers is not None:
        wanted = [(one.kernel.name, one.kernel.canonical(one.problem)) for one in layers]
        entries = [entry for entry in entries if (entry.kernel, entry.problem) in wanted]
    if not entries:
        raise TunerError(f"{database} holds no matching winners, so nothing was written")
    declared = load_kernel(kernel) if kernel and file_format == "c" else None
    request = formats.Request(output, database, entries, declared, layers, max_programs, say)
    formats.export(file_format, request)
    say(f"Wrote {output} (problems: {len(entries)}).")
