"""The worker process: runs the protocol's commands on one of this machine's devices.

It decides nothing. Checks and timings are composed by the tuner out of these few commands, so
that an agent in another language only has to repeat this file.
"""

import dataclasses
import os
import queue
import sys
import threading
import time
from typing import IO, Any

import numpy as np
import pyopencl as cl

from tuner.base.errors import BuildError, DeviceError, TunerError
from tuner.runtime.opencl import drivers, programs
from tuner.runtime.opencl.raw import status_name, without_events
from tuner.tuning.measure import protocol
from tuner.tuning.measure.objects import Objects
from tuner.tuning.measure.protocol import ProtocolError


class Worker:
    """Each `do_` method is a command. The tuner numbers the objects; 0 is the null pointer."""

    def __init__(self) -> None:
        self._objects = Objects()
        self._devices = drivers.find_devices()

    def answer(self, commands: Any) -> list[Any]:
        """Run commands in order, up to the first that fails."""
        try:
            if not isinstance(commands, list):
                raise ProtocolError("a request is a list")
            results = [self._do(*protocol.check_command(command)) for command in commands]
        except BuildError as error:
            return [protocol.BUILD_FAILED, str(error)]
        except (cl.Error, TunerError, MemoryError, UnicodeDecodeError) as error:
            return [protocol.FAILED, str(error)]
        return [protocol.DONE, [0 if result is None else result for result in results]]

    def _do(self, name: str, args: list[Any]) -> Any:
        is_open = hasattr(self, "_queue")
        if name == "open" and is_open:
            raise ProtocolError("a device is open already")
        if name not in ("version", "devices", "open") and not is_open:
            raise ProtocolError(f"{name} needs an open device")
        return getattr(self, f"do_{name}")(*args)

    def _buffer(self, key: int) -> Any:
        if not isinstance(found := self._objects.find(key, "buffer"), cl.Buffer):
            raise ProtocolError(
                f"{key} is an image or another argument, which only kernels read and write"
            )
        return found

    def do_version(self) -> int:
        return protocol.VERSION

    def do_devices(self) -> list[Any]:
        return [list(dataclasses.asdict(device).items()) for device, _ in self._devices]

    def do_open(self, index: int) -> None:
        if index >= len(self._devices):
            raise ProtocolError(f"there is no device {index}")
        self._device = self._devices[index][1]
        self._context = cl.Context([self._device])
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        self._queue = cl.CommandQueue(self._context, properties=profiling)

    def do_buffer(self, key: int, size: int) -> None:
        self._objects.keep(key, "buffer", cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size))

    def do_view(self, key: int, parent: int, origin: int, size: int) -> None:
        self._objects.keep(key, "buffer", self._buffer(parent).get_sub_region(origin, size))

    def do_image(self, key: int, width: int, height: int, element_size: int) -> None:
        image = programs.make_image(self._context, width, height, element_size)
        self._objects.keep(key, "buffer", image)

    def do_image_view(self, key: int, parent: int, width: int, element_size: int) -> None:
        image = programs.view_as_image(self._buffer(parent), width, element_size)
        self._objects.keep(key, "buffer", image)

    def do_array_image(self, key: int, order: int, kind: int, size: list[int]) -> None:
        if len(size) not in (2, 3) or max(order, kind) >= 2**32:
            raise ProtocolError("an image has a 32-bit order and type, and 2 or 3 sizes")
        image = programs.make_array_image(self._context, order, kind, tuple(size))
        self._objects.keep(key, "buffer", image)

    def do_copy_image(self, key: int, buffer: int, to_image: int) -> None:
        if not isinstance(image := self._objects.find(key, "buffer"), cl.Image):
            raise ProtocolError(f"{key} is no image")
        programs.copy_image(self._queue, image, self._buffer(buffer), bool(to_image))

    def do_local(self, key: int, size: int) -> None:
        self._objects.keep(key, "buffer", cl.LocalMemory(size))

    def do_sampler(self, key: int, bits: int) -> None:
        self._objects.keep(key, "buffer", programs.make_sampler(self._context, bits))

    def do_write(self, key: int, data: bytes) -> None:
        cl.enqueue_copy(self._queue, self._buffer(key), np.frombuffer(data, np.uint8))

    def do_read(self, key: int, offset: int, size: int) -> bytes:
        if offset + size > (buffer := self._buffer(key)).size:
            raise ProtocolError(f"a read ends past its buffer of {buffer.size} bytes")
        data = np.empty(size, np.uint8)
        cl.enqueue_copy(self._queue, data, buffer, src_offset=offset)
        return data.tobytes()

    def do_copy(self, target: int, source: int, size: int) -> None:
        cl.enqueue_copy(self._queue, self._buffer(target), self._buffer(source), byte_count=size)

    def do_free(self, keys: list[int]) -> None:
        for key in keys:
            self._objects.drop(key)

    def do_build(self, key: int, source: bytes, options: bytes, edits: list[list[bytes]]) -> None:
        substitutions = tuple((old.decode(), new.decode()) for old, new in edits)
        built = programs.build(
            self._context, self._device, source.decode(), options.decode(), substitutions
        )
        self._objects.keep(key, "program", built)

    def do_binary(self, key: int) -> bytes:
        return programs.binary_of(self._objects.find(key, "program"), self._device)

    def do_load(self, key: int, binary: bytes, options: bytes) -> None:
        loaded = programs.load(self._context, self._device, binary, options.decode())
        self._objects.keep(key, "program", loaded)

    def do_launch(
        self,
        key: int,
        program: int,
        name: bytes,
        args: list[int | bytes],
        global_size: list[int],
        local_size: list[int],
        local_memory_limit: int,
    ) -> None:
        """Set a launch up. An argument is an object's number, or a value's bytes."""
        local = tuple(local_size)
        if not 1 <= len(global_size) <= 3 or len(local) not in (0, len(global_size)):
            raise ProtocolError("a launch has 1 to 3 global sizes, and as many local")
        if 0 in local:
            raise ProtocolError("a local size is at least 1")
        self._objects.drop(key)  # now, so that it cannot be among its own arguments
        kernel = programs.make_kernel(
            self._objects.find(program, "program"),
            self._device,
            name.decode(),
            len(args),
            local,
            local_memory_limit,
        )
        for index, arg in enumerate(args):
            if isinstance(arg, bytes):
                kernel.set_arg(index, arg)
            else:
                kernel.set_arg(index, self._objects.find(arg, "buffer") if arg else None)
        launch = (kernel, tuple(global_size), local or None)
        self._objects.keep(key, "launch", launch, (arg for arg in args if isinstance(arg, int)))

    def do_run(self, keys: list[int], repeats: int) -> list[Any]:
        """Return the wall time of all repeats and the device time of each, in nanoseconds."""
        launches = self._launches(keys, repeats)
        self._queue.finish()
        start = time.perf_counter_ns()
        try:
            events = [
                [cl.enqueue_nd_range_kernel(self._queue, *launch) for launch in launches]
                for _ in range(repeats)
            ]
        finally:  # if an earlier launch has faulted, that is the error, not the refusal after it
            self._queue.finish()
        wall = time.perf_counter_ns() - start
        return [wall, [_device_time(repeat) for repeat in events]]

    def do_queue(self, delay: int, keys: list[int], repeats: int) -> list[Any]:
        launches = self._launches(keys, repeats)
        if not launches * repeats:
            raise ProtocolError("there is nothing to queue")
        calls = (without_events(self._queue, launches) * repeats)[:-1]
        first = cl.enqueue_nd_range_kernel(self._queue, *self._objects.find(delay, "launch"))
        start = time.perf_counter_ns()
        try:
            for call in calls:
                if status := call():
                    raise DeviceError(f"a launch failed: {status_name(status)}")
            last = cl.enqueue_nd_range_kernel(self._queue, *launches[-1])
            host = time.perf_counter_ns() - start
        finally:
            self._queue.finish()
        device = last.profile.end - first.profile.end
        return [host, [device if 0 <= device < 2**63 else 0]]

    def _launches(self, keys: list[int], repeats: int) -> list[Any]:
        if repeats * max(len(keys), 1) > protocol.MAX_ITEMS:
            raise ProtocolError(f"one run makes from 0 to {protocol.MAX_ITEMS} launches")
        return [self._objects.find(key, "launch") for key in keys]


def _device_time(events: list[cl.Event]) -> int:
    total = sum(event.profile.end - event.profile.start for event in events)
    return total if 0 <= total < 2**63 else 0


def _listen(stream: IO[bytes], requests: "queue.SimpleQueue[Any]") -> None:
    """Read on a thread of its own, so that even a hung worker ends when its tuner does."""
    try:
        while True:
            requests.put(protocol.receive(stream))
    except (ProtocolError, MemoryError):
        os.write(2, b"the worker got a request that is malformed, or too large for its memory\n")
        os._exit(1)
    finally:
        os._exit(0)


def main() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # drivers and kernels may print
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # candidates are expected to crash
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    stream = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    threading.Thread(target=_listen, args=(stream, requests), daemon=True).start()
    worker = Worker()
    while True:
        protocol.send(replies, worker.answer(requests.get()))


if __name__ == "__main__":
    main()
