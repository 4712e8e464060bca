"""The byte protocol between the tuner and a worker. docs/protocol.md lists its commands.

A message is one value. A value is a tag byte and a little-endian 64-bit number: `i` with the
integer itself, `b` with a length and then that many bytes, or `l` with a count and then that many
values. Text travels as UTF-8 bytes.
"""

import struct
from typing import IO, Any

from tuner.errors import TunerError

VERSION = 1
MAX_BYTES = 1 << 35
MAX_ITEMS = 1 << 20
MAX_DEPTH = 8

# The first value of a reply.
DONE, BUILD_FAILED, FAILED = range(3)

_HEAD = struct.Struct("<cq")
_CHUNK = 1 << 26


class ProtocolError(TunerError):
    """The other side sent what the protocol does not allow."""


def send(stream: IO[bytes], value: Any) -> None:
    _write(stream, value)
    stream.flush()


def _write(stream: IO[bytes], value: Any) -> None:
    if isinstance(value, int):
        stream.write(_HEAD.pack(b"i", value))
    elif isinstance(value, list | tuple):
        stream.write(_HEAD.pack(b"l", len(value)))
        for item in value:
            _write(stream, item)
    else:
        data = memoryview(value.encode() if isinstance(value, str) else value).cast("B")
        stream.write(_HEAD.pack(b"b", len(data)))
        stream.write(data)


def receive(stream: IO[bytes], depth: int = MAX_DEPTH) -> Any:
    """Read one value. Raises `EOFError` if the stream ends first."""
    tag, number = _HEAD.unpack(_read(stream, _HEAD.size))
    if tag == b"i":
        return number
    if tag == b"b" and 0 <= number <= MAX_BYTES:
        return _read(stream, number)
    if tag == b"l" and 0 <= number <= MAX_ITEMS and depth > 0:
        return [receive(stream, depth - 1) for _ in range(number)]
    raise ProtocolError(f"unexpected bytes from the other side: {_HEAD.pack(tag, number)!r}")


def _read(stream: IO[bytes], size: int) -> bytes:
    """Read in pieces, so that a false length costs no more memory than what really arrives."""
    pieces = []
    while size:
        piece = stream.read(min(size, _CHUNK))
        if not piece:
            raise EOFError
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)
