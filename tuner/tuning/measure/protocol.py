"""The byte protocol between the tuner and a worker.

A message is one value. A value is a tag byte and a little-endian 64-bit number: `i` with the
integer itself, `b` with a length and then that many bytes, or `l` with a count and then that many
values. Text travels as UTF-8 bytes.

The number is signed, and the constants below limit lengths, counts and nesting. Both worker.py and
the C agent (mobile/agent/) speak this on standard input and output. There is no pickle, and no
authentication: a worker runs whatever kernels and binaries it is sent, so that is the transport's
job.

A request is a list of commands, and a command is a list of its name and its arguments. The worker
runs them in order, stops at the first that fails, and sends one reply:

    [0, [result, ...]]   all ran; a command with nothing to return gives 0
    [1, log]             a program did not build
    [2, message]         anything else, such as an unknown command or a key of the wrong kind

The tuner gives each object a positive number, its key; as a kernel's argument, 0 is the null
pointer. Reusing a key frees the old object, and freeing a buffer frees the launches that were given
it. Sizes and offsets are in bytes. All commands after `open` need it.

    version                           returns 1
    devices                           returns each device as [name, value] pairs: Device's fields
    open index                        opens a device of that list, with a profiling queue
    buffer key size                   makes a buffer
    view key parent origin size       makes a sub-buffer
    image key width height element_size
                                      makes an RGBA image of halves (2) or floats (4)
    image_view key parent width element_size
                                      makes such an image of one row in a buffer's memory; is sent
                                      only for a device that reports `image_max_buffer_size`
    array_image key order type [size, ...]
                                      makes a 2-D or 3-D image of OpenCL's channel order and type
    copy_image image buffer to_image  copies a whole image from or to a buffer
    local key size                    makes a `__local` argument
    sampler key bits                  1 for normalized, 2 for linear, plus 4 times the addressing
                                      mode, counted from 0
    write key bytes                   fills a buffer from its start
    read key offset size              returns the bytes
    copy target source size           copies between buffers
    free [key, ...]                   frees objects, and passes over unknown keys
    build key source options [[old, new], ...]
                                      compiles; with pairs, it replaces that text in the binary and
                                      builds the result
    binary key                        returns a program's binary
    load key binary options           builds a program from a binary
    launch key program name [arg, ...] [global, ...] [local, ...] local_memory_limit
                                      sets a launch up, and checks it against the compiled kernel's
                                      limits; an integer argument is a key, bytes are a value, and
                                      an empty local size leaves it to the driver
    run [key, ...] repeats            enqueues the launches `repeats` times, at most 2^20 in all,
                                      and waits; returns [wall, [device, ...]] in nanoseconds: for
                                      all repeats by the worker's clock, and for each by the
                                      driver's events (0 if they make no sense)
    queue delay [key, ...] repeats    enqueues the launch `delay`, and behind it the others as `run`
                                      does but without events; returns [host, [device]]: the time
                                      that enqueuing those took, and that from the delay's end to
                                      theirs. A worker may lack it, and the C agent does

A worker exits as soon as its standard input closes, even while a kernel hangs: that is how the
tuner ends one on another machine. Whatever a driver prints goes to standard error, whose last lines
become the reason when a worker dies. On bytes that are no value, or a value past a limit, a worker
says so there and exits with status 1. The tuner quotes a reply that its commands cannot give, such
as a login script's greeting, and treats the worker as crashed.
"""

import struct
from collections.abc import Sequence
from dataclasses import fields
from typing import IO, Any

from tuner.base.errors import TunerError
from tuner.spec.device import Device

VERSION = 1
MAX_BYTES = 1 << 35
MAX_ITEMS = 1 << 20
MAX_DEPTH = 8

# The first value of a reply.
DONE, BUILD_FAILED, FAILED = range(3)

# Each command's arguments: `k` a key, `s` a size, `i` any integer, `b` bytes, `t` a text, `p` a
# pair of texts, and `a` a kernel's argument. A capital is a list of those.
COMMANDS = {
    **{"version": "", "devices": "", "open": "s", "buffer": "ks", "view": "kkss", "image": "ksss"},
    **{"write": "kb", "read": "kss", "copy": "kks", "free": "K", "build": "kttP", "binary": "k"},
    **{"load": "kbt", "launch": "kktASSi", "run": "Ks", "image_view": "kkss"},
    **{"array_image": "kssS", "copy_image": "kks", "local": "ks", "sampler": "ks"},
    "queue": "kKs",
}

_DEVICE_FIELDS = {field.name.encode(): field.type is int for field in fields(Device)}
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


def check_command(command: Any) -> tuple[str, list[Any]]:
    """Return the name and the arguments of a command that has arrived."""
    if not (isinstance(command, list) and command and _is_kind(command[0], "t")):
        raise ProtocolError("a command is a list that starts with its name")
    name, args = command[0].decode(errors="replace"), command[1:]
    if name not in COMMANDS:
        raise ProtocolError(f"unknown command {name!r}")
    if len(args) != len(COMMANDS[name]) or not all(map(_is_kind, args, COMMANDS[name])):
        raise ProtocolError(f"{name} has the wrong arguments")
    return name, args


def check_results(commands: Sequence[Sequence[Any]], results: list[Any]) -> None:
    """Refuse results that these commands cannot give."""
    if len(results) != len(commands):
        raise ProtocolError(f"{len(commands)} commands got {len(results)} results")
    for command, result in zip(commands, results, strict=True):
        if not _is_result(command, result):
            raise ProtocolError(f"{command[0]} cannot give {repr(result)[:200]}")


def _is_kind(value: Any, kind: str) -> bool:
    if kind.isupper():
        return isinstance(value, list) and all(_is_kind(item, kind.lower()) for item in value)
    if isinstance(value, int):
        return kind == "i" or (kind in "sa" and value >= 0) or (kind == "k" and value > 0)
    if isinstance(value, bytes):
        return kind in "ba" or (kind == "t" and b"\0" not in value)
    return kind == "p" and len(value) == 2 and _is_kind(value, "T")


def _is_result(command: Sequence[Any], result: Any) -> bool:
    match command[0], result:
        case "devices", list():
            return all(map(_is_device, result))
        case "read", bytes():
            return bool(len(result) == command[3])
        case "binary", bytes():
            return True
        case "run", [int(), list(times)]:
            return _is_kind(times, "S") and len(times) == command[2]
        case "queue", [int(), [int(device)]]:
            return device >= 0
        case name, int():
            return name not in ("devices", "read", "binary", "run", "queue")
    return False


def _is_device(pairs: Any) -> bool:
    """Properties that this release does not know are allowed."""
    if not isinstance(pairs, list) or not all(
        isinstance(pair, list) and len(pair) == 2 and isinstance(pair[0], bytes) for pair in pairs
    ):
        return False
    given = dict(pairs)
    known = ((given[name], number) for name, number in _DEVICE_FIELDS.items() if name in given)
    return (
        b"name" in given
        and given.get(b"kind") in (b"cpu", b"gpu", b"accelerator")
        and all(_is_kind(value, "s" if number else "b") for value, number in known)
    )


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
