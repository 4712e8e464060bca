"""Transports to the C agent: `adb:SERIAL`, `ssh:HOST` and `exec:COMMAND`."""

import os
import re
import shlex
import threading
import time
import warnings
from collections.abc import Sequence
from typing import Any

from tuner.errors import DeviceError, InputError, TunerWarning
from tuner.measure.link import Command, Link, ProcessLink
from tuner.measure.outcome import Rejected

REBOOT_S = 300.0  # how long a device that has answered before may stay away

_GREETING_S = 30.0
_RETRY_S = 1.0
_SPEC = re.compile(r"\s*(adb|ssh|exec):(.*?)(?:#([\w .-]+))?\s*", re.DOTALL | re.IGNORECASE)
_SSH_OPTIONS = ("BatchMode=yes", "ConnectTimeout=15", "ServerAliveInterval=10")


class AgentTransport:
    """Starts the agent with a command, and remembers whether that has ever worked."""

    def __init__(self, host: str, command: Sequence[str], advice: str) -> None:
        self.host = host
        self.command = list(command)
        self.advice = advice
        self.reached = False

    def connect(self) -> Link:
        return _PatientLink(self)


class ShellTransport(AgentTransport):
    """A machine whose shell runs the command line that follows `shell`."""

    def __init__(self, host: str, shell: Sequence[str], usual_path: str) -> None:
        self.shell = list(shell)
        self.agent_path = os.environ.get("TUNER_AGENT") or usual_path
        advice = f"If the agent is not installed yet, run `tuner agent --device {host}`."
        super().__init__(host, [*shell, f"exec {shlex.quote(self.agent_path)}"], advice)


def parse_remote(wanted: object) -> tuple[AgentTransport, str] | None:
    """Split `ssh:board#gpu` into a transport and a device there. Return None for a local device."""
    match = _SPEC.fullmatch(str(wanted))
    if not match:
        return None
    scheme, address, which = match[1].lower(), match[2].strip(), (match[3] or "").strip()
    host = f"{scheme}:{address}"
    if scheme == "adb":
        serial = ["-s", address] if address else []
        # Without a terminal (-T), adb's shell passes bytes unchanged, and stderr apart.
        shell = ["adb", *serial, "shell", "-T"]
        return ShellTransport(host, shell, "/data/local/tmp/opencl-tuner-agent"), which
    if not address or address.startswith("-"):
        needed = "a host, as in ssh:user@board" if scheme == "ssh" else "a command"
        raise InputError(f"--device {scheme}: must be followed by {needed}")
    if scheme == "ssh":
        options = [word for option in _SSH_OPTIONS for word in ("-o", option)]
        shell = [*split_command(os.environ.get("TUNER_SSH") or "ssh"), "-T", *options, address]
        return ShellTransport(host, shell, ".cache/opencl-tuner/agent"), which
    advice = "The command must start the agent that `tuner agent --output FILE` builds."
    return AgentTransport(host, split_command(address), advice), which


def split_command(text: str) -> list[str]:
    """Split a command line into words. No shell is involved."""
    try:
        return shlex.split(text.replace("\\", "\\\\") if os.name == "nt" else text)
    except ValueError as error:
        raise InputError(f"cannot read the command {text!r}: {error}") from None


class _PatientLink:
    """Connects at its first request, and waits there for a device that is rebooting."""

    def __init__(self, transport: AgentTransport) -> None:
        self._transport = transport
        self._link: ProcessLink | None = None
        self._closed = threading.Event()

    def request(self, commands: Sequence[Command], timeout: float) -> list[Any]:
        return (self._link or self._connect()).request(commands, timeout)

    def close(self) -> None:
        self._closed.set()
        if self._link:
            self._link.close()

    def _connect(self) -> ProcessLink:
        transport, start, warned = self._transport, time.monotonic(), False
        while True:
            link = self._link = ProcessLink(transport.command)
            try:
                if self._closed.is_set():
                    raise Rejected("crashed", "the link was closed")
                link.request([("version",)], _GREETING_S)
            except Rejected as error:
                link.close()
                if self._closed.wait(_RETRY_S if transport.reached else 0):
                    raise
                self._link = None
                if not transport.reached:
                    message = f"{transport.host} does not answer: {error}\n{transport.advice}"
                    raise DeviceError(message) from error
                if time.monotonic() - start > REBOOT_S:
                    raise DeviceError(
                        f"{transport.host} has been away for {REBOOT_S:.0f} s: {error}\n"
                        "The measurements are stored: the same command goes on from them."
                    ) from error
                if not warned:
                    message = f"lost {transport.host}; waiting for it to come back"
                    warnings.warn(message, TunerWarning, stacklevel=1)
                    warned = True
            else:
                transport.reached = True
                return link
