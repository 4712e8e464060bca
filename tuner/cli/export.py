"""`tuner export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tuner.cli import options
from tuner.cli.output import say
from tuner.cli.winners import stored_entries
from tuner.errors import TunerError
from tuner.paths import database_path


def export(
    output: Annotated[Path, Option("--output", "-o", help="Where to write.")],
    file_format: Annotated[str, Option("--format", help="json, t4 or optuna.")] = "json",
    kernel: options.Kernel = None,
    device: options.DeviceFilter = None,
    db: options.Db = None,
) -> None:
    """Write the stored winners as a table."""
    from tuner import export as formats

    database = database_path(db)
    entries = stored_entries(database, kernel, device)
    if not entries:
        raise TunerError(f"{database} holds no matching winners, so nothing was written")
    formats.export(file_format, formats.Request(output, database, entries))
    say(f"Wrote {output} (problems: {len(entries)}).")
