"""The `tuner` command. Each subcommand is a module that imports what it needs when it runs."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import typer

from tuner.cli import (
    agent,
    bench,
    best,
    cache,
    check,
    devices,
    export,
    housekeeping,
    imports,
    replay,
    report,
    retune,
    space,
    tune,
    workload,
)
from tuner.cli.output import say
from tuner.errors import InputError, InputTypeError, TunerError

app = typer.Typer(
    help="Tune OpenCL kernels for your device, and use the winners.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _with_exit_status(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**options: Any) -> None:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
                command(**options)
        except TunerError as error:
            say(f"error: {error}")
            raise typer.Exit(2 if isinstance(error, InputError | InputTypeError) else 1) from None
        except MemoryError:
            say("error: this machine has too little memory for a problem of that size")
            raise typer.Exit(1) from None
        except KeyboardInterrupt:
            raise typer.Exit(130) from None

    return run


_COMMANDS: dict[str, Callable[..., None]] = {
    "devices": devices.devices,
    "agent": agent.agent,
    "tune": tune.tune,
    "best": best.best,
    "workload": workload.workload,
    "bench": bench.bench,
    "compile": cache.compile_ahead,
    "cache": cache.cache,
    "check": check.check,
    "export": export.export,
    "import": imports.import_files,
    "retune": retune.retune,
    "report": report.report,
    "replay": replay.replay,
    "space": space.space,
    "stale": housekeeping.stale,
    "retime": housekeeping.retime,
    "forget": housekeeping.forget,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(_with_exit_status(_command))


def main() -> None:
    app(prog_name="tuner")
