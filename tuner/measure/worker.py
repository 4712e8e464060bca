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

from tuner.errors import BuildError, TunerError
from tuner.measure import protocol
from tuner.opencl import drivers, programs


class Worker:
    """Each `do_` method is a command. The tuner numbers the objects; 0 is the null pointer."""

    def __init__(self) -> None:
        self._objects: dict[int, Any] = {0: None}
        self._devices = drivers.find_devices()

    def answer(self, commands: list[list[Any]]) -> list[Any]:
        """Run commands in order, up to the first that fails."""
        try:
            results = [getattr(self, f"do_{name.decode()}")(*args) for name, *args in commands]
        except BuildError as error:
            return [protocol.BUILD_FAILED, str(error)]
        except (cl.Error, TunerError, MemoryError) as error:
            return [protocol.FAILED, str(error)]
        return [protocol.DONE, [0 if result is None else result for result in results]]

    def do_version(self) -> int:
        return protocol.VERSION

    def do_devices(self) -> list[Any]:
        return [list(dataclasses.asdict(device).items()) for device, _ in self._devices]

    def do_open(self, index: int) -> None:
        self._device = self._devices[index][1]
        self._context = cl.Context([self._device])
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        self._queue = cl.CommandQueue(self._context, properties=profiling)

    def do_buffer(self, key: int, size: int) -> None:
        self._objects[key] = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)

    def do_view(self, key: int, parent: int, origin: int, size: int) -> None:
        self._objects[key] = self._objects[parent].get_sub_region(origin, size)

    def do_image(self, key: int, width: int, height: int, element_size: int) -> None:
        self._objects[key] = programs.make_image(self._context, width, height, element_size)

    def do_write(self, key: int, data: bytes) -> None:
        cl.enqueue_copy(self._queue, self._objects[key], np.frombuffer(data, np.uint8))

    def do_read(self, key: int, offset: int, size: int) -> bytes:
        data = np.empty(size, np.uint8)
        cl.enqueue_copy(self._queue, data, self._objects[key], src_offset=offset)
        return data.tobytes()

    def do_copy(self, target: int, source: int, size: int) -> None:
        cl.enqueue_copy(self._queue, self._objects[target], self._objects[source], byte_count=size)

    def do_free(self, keys: list[int]) -> None:
        for key in keys:
            self._objects.pop(key, None)

    def do_build(self, key: int, source: bytes, options: bytes, edits: list[list[bytes]]) -> None:
        substitutions = tuple((old.decode(), new.decode()) for old, new in edits)
        self._objects[key] = programs.build(
            self._context, self._device, source.decode(), options.decode(), substitutions
        )

    def do_binary(self, key: int) -> bytes:
        return programs.binary_of(self._objects[key], self._device)

    def do_load(self, key: int, binary: bytes, options: bytes) -> None:
        self._objects[key] = programs.load(self._context, self._device, binary, options.decode())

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
        kernel = programs.make_kernel(
            self._objects[program],
            self._device,
            name.decode(),
            len(args),
            local,
            local_memory_limit,
        )
        for index, arg in enumerate(args):
            kernel.set_arg(index, self._objects[arg] if isinstance(arg, int) else arg)
        self._objects[key] = (kernel, tuple(global_size), local or None)

    def do_run(self, keys: list[int], repeats: int) -> list[Any]:
        """Return the wall time of all repeats and the device time of each, in nanoseconds."""
        launches = [self._objects[key] for key in keys]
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


def _device_time(events: list[cl.Event]) -> int:
    total = sum(event.profile.end - event.profile.start for event in events)
    return total if 0 <= total < 2**63 else 0


def _listen(stream: IO[bytes], requests: "queue.SimpleQueue[Any]") -> None:
    """Read on a thread of its own, so that even a hung worker ends when its tuner does."""
    try:
        while True:
            requests.put(protocol.receive(stream))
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
