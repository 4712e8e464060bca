"""What becomes of a candidate."""

from dataclasses import dataclass

from tuner.errors import DeviceError, TunerError

STATUSES = ("ok", "wrong", "crashed", "timeout", "compile_error", "launch_error")


@dataclass(frozen=True)
class Outcome:
    status: str
    reason: str = ""
    device_time_s: float | None = None
    spread_s: float | None = None
    launches: int = 0
    time_s: float | None = None  # device time and the cost of the launches: what is ranked


class Rejected(DeviceError):
    """A candidate failed. The status is one of `STATUSES`."""

    def __init__(self, status: str, reason: str) -> None:
        super().__init__(reason)
        self.status = status

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.status, str(self))


class Lost(TunerError):
    """A worker's machine has left for good. Identical devices elsewhere may go on."""


class Stopped(DeviceError):
    """Work was cut off by the end of the run, through no fault of the candidate."""
