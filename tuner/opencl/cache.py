"""Compiled programs on disk, so that a second process compiles nothing."""

import contextlib
import hashlib
import platform
import struct
from pathlib import Path

import pyopencl as cl

from tuner.device import Device
from tuner.errors import BuildError, TunerError
from tuner.files import write_atomically
from tuner.opencl import programs
from tuner.paths import cache_dir
from tuner.plan import Program

_FORMAT = b"opencl-tuner binary 1\n"


class BinaryCache:
    """A file is the format's line, a checksum of the key and the binary, and the binary."""

    def __init__(self, device: Device) -> None:
        self._folder = cache_dir() / "programs"
        self._identity = (
            (device.name, device.vendor, device.platform, device.driver, device.compute_units),
            (platform.machine(), struct.calcsize("P")),
        )

    def build(
        self, context: cl.Context, handle: cl.Device, program: Program
    ) -> programs.BuiltProgram:
        """Load a program from the cache, or compile it and put it there."""
        path = self.path(program)
        if binary := self._read(path):
            with contextlib.suppress(BuildError):
                return programs.load(context, handle, binary, program.options)
        built = programs.build(context, handle, *program)
        binary = programs.binary_of(built, handle)
        with contextlib.suppress(TunerError):  # a cache that cannot be written only costs time
            write_atomically(path, _header(path, binary) + binary)
        return built

    def path(self, program: Program) -> Path:
        key = hashlib.sha256(repr((self._identity, *program)).encode()).hexdigest()
        return self._folder / f"{key}.bin"

    @staticmethod
    def _read(path: Path) -> bytes | None:
        try:
            data = path.read_bytes()
        except OSError:
            return None
        binary = data[len(_FORMAT) + hashlib.sha256().digest_size :]
        return binary if data == _header(path, binary) + binary else None


def _header(path: Path, binary: bytes) -> bytes:
    return _FORMAT + hashlib.sha256(path.name.encode() + binary).digest()
