"""One plan set up on one case in a worker: poisoned, run and inspected.

Poison is a word that reads as NaN in every float type. It fills the outputs, the scratch, the gaps
between rows and 4,096 guard bytes on each side of every buffer. Each buffer has its own, so that
copying one guard into another is seen too. Kernels on the device compare the outputs, look at the
guards and checksum the inputs, so only the verdict is read back. Outputs are read back for
`verify`, and if they are partial, unordered, complex or structs.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tuner.spec.cases import GUARD_BYTES, Array, Case, Words, dtype_of, guarded_words, poison
from tuner.spec.plan import LocalMemory, Plan, Sampler, Step
from tuner.tuning.measure.endpoint import Session
from tuner.tuning.measure.link import Command
from tuner.tuning.measure.memory import CLEAR_VERDICTS, SETUP_TIMEOUT, WorkerMemory
from tuner.tuning.measure.outcome import Rejected

_u32 = np.uint32


class Trial:
    """Use as a context manager. Every failure is raised as `Rejected`."""

    def __init__(self, session: Session, memory: WorkerMemory, plan: Plan, case: Case) -> None:
        self._session, self._memory, self._plan, self._case = session, memory, plan, case.latest
        self._images: dict[str, int] = {}  # for the arrays that are passed as images
        self._keys: list[int] = []
        self._guarded: dict[str, int] = {}
        self._once: list[int] = []
        self._each_call: list[int] = []

    def __enter__(self) -> "Trial":
        self._memory.open()
        self._resident = self._memory.case(self._case)
        try:
            self._request([*self._set_up(), *self._poison_outputs(), *self._copy_images(True)])
        except Rejected:
            self._free()
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Rejected) and error.status == "launch_error":
            self._session.restart()  # a faulting kernel leaves its context unusable
        if error is None or isinstance(error, Rejected):
            self._free()

    def run(self, repeats: int, timeout: float) -> tuple[int, list[int]]:
        """Return the wall time of all repeats and the device time of each, in nanoseconds."""
        commands = [("run", self._once, 1), ("run", self._each_call, repeats)]
        wall, device = self._session.request(commands, timeout)[-1]
        self._once = []
        return wall, device

    def run_queued(self, rounds: int, repeats: int, batches: int, timeout: float) -> list[int]:
        """After a `run`, return each batch's nanoseconds behind a delay of so many rounds."""
        delay = self._memory.utility("spin", self._memory.verdicts, _u32(rounds))[0]
        commands = [delay, *[("queue", delay[1], self._each_call, repeats)] * batches]
        return [device for _, (device,) in self._session.request(commands, timeout)[1:]]

    def inspect(self, error_factor: float) -> None:
        """Check the outputs, the inputs and all guards after one run."""
        verdicts = self._memory.verdicts
        commands = [*self._copy_images(False), ("write", verdicts, CLEAR_VERDICTS)]
        commands += self._inspections(error_factor)
        data = self._request([*commands, ("read", verdicts, 0, len(CLEAR_VERDICTS))])[-1]
        found = np.frombuffer(data, _u32).reshape(-1, 2).tolist()
        for name, (count, first) in zip([*self._case.arrays, *self._guarded], found, strict=False):
            array = self._case.arrays.get(name)
            if array is None:
                if count:
                    raise self._out_of_bounds(f"wrote outside the scratch buffer {name}")
            elif not array.layout.output:
                if count != self._resident.checksum[name]:
                    raise self._out_of_bounds(f"changed the input {name}, or wrote beside it")
            elif count and array.after is None:
                raise self._out_of_bounds(f"wrote outside the output {name}")
            elif count:
                raise self._explain(name, array, count, first)
        if buffers := self.read([name for name, one in self._case.arrays.items() if one.on_host]):
            for name in (n for n in buffers if self._case.arrays[n].has_strays(buffers[n])):
                raise self._out_of_bounds(f"wrote outside the output {name}")
            if fault := self._case.fault(buffers, error_factor):
                raise Rejected("wrong", f"{fault}, {self._case.origin}")

    def read(self, names: list[str]) -> dict[str, Words]:
        """Return some arrays' whole buffers, as `inspect` has found them."""
        whole, arrays = self._resident.whole, self._case.arrays
        commands: list[Command] = [
            ("read", whole[name], 0, 4 * arrays[name].words) for name in names
        ]
        found = self._request(commands) if commands else []
        return {name: np.frombuffer(data, _u32) for name, data in zip(names, found, strict=True)}

    def _set_up(self) -> Iterator[Command]:
        objects: dict[str, int | bytes] = {**self._resident.view, **self._case.scalars}
        for name, scratch in self._plan.scratch.items():
            key = objects[name] = self._new_key()
            if scratch.image:
                yield ("image", key, *scratch.image, scratch.element_size)
                yield from self._memory.utility("fill_image", key, *map(_u32, scratch.image))
                continue
            whole = self._guarded[name] = self._new_key()
            words, word = self._scratch_words(name)
            yield ("buffer", whole, 4 * int(words))
            yield ("view", key, whole, GUARD_BYTES, scratch.bytes)
            yield from self._memory.utility("fill", whole, words, word)
        for name, pixels in self._plan.images.items():
            objects[name] = self._new_key()
            yield ("image_view", objects[name], self._resident.view[name], *pixels)
        for name, array in self._case.arrays.items():
            if array.layout.image and array.layout.extent:
                objects[name] = self._images[name] = self._new_key()
                yield ("array_image", objects[name], *array.layout.image)
        for step in self._plan.steps:
            yield from self._launch(step, objects)

    def _launch(self, step: Step, objects: dict[str, int | bytes]) -> Iterator[Command]:
        args: list[int | bytes] = []
        for arg in step.args:
            if isinstance(arg, LocalMemory):
                args.append(self._new_key())
                yield ("local", args[-1], arg.bytes)
            elif isinstance(arg, Sampler):
                args.append(self._new_key())
                yield ("sampler", args[-1], arg.bits)
            else:
                args.append(objects.get(arg, 0) if isinstance(arg, str) else arg.tobytes())
        key = self._new_key()
        (self._once if step.once and not self._plan.time_once else self._each_call).append(key)
        sizes = (step.global_size, step.local_size, self._plan.static_memory_limit(step))
        yield ("launch", key, self._memory.program(step.program), step.kernel, args, *sizes)

    def _copy_images(self, to_image: bool) -> Iterator[Command]:
        for name, image in self._images.items():
            yield ("copy_image", image, self._resident.view[name], int(to_image))

    def _poison_outputs(self) -> Iterator[Command]:
        for name, array in self._case.arrays.items():
            whole = self._resident.whole[name]
            if name in self._resident.initial:
                yield ("copy", whole, self._resident.initial[name], 4 * array.words)
            elif array.layout.output:
                yield from self._memory.utility(
                    "fill", whole, _u32(array.words), _u32(array.poison)
                )

    def _inspections(self, error_factor: float) -> Iterator[Command]:
        utility, verdicts = self._memory.utility, self._memory.verdicts
        guard = _u32(GUARD_BYTES // 4)
        for slot, (name, array) in enumerate(self._case.arrays.items()):
            whole, words = self._resident.whole[name], _u32(array.words)
            if not array.layout.output:
                yield from utility("checksum", whole, words, verdicts, _u32(slot))
                continue
            if array.after is None:
                word = _u32(array.poison)
                yield from utility("check_guards", whole, words, guard, word, verdicts, _u32(slot))
                continue
            dtype = dtype_of(array.layout)
            yield from utility(
                "compare",
                *(whole, self._resident.expected[name]),
                *(_u32(4 * array.words // _unit(array)), _u32(array.poison)),
                *(
                    np.float32(error_factor * array.tolerance.atol),
                    np.float32(array.tolerance.rtol),
                ),
                *(verdicts, _u32(slot)),
                compare=dtype.name if dtype.kind == "float" else "bytes",
            )
        for slot, (name, whole) in enumerate(self._guarded.items(), len(self._case.arrays)):
            words, word = self._scratch_words(name)
            yield from utility("check_guards", whole, words, guard, word, verdicts, _u32(slot))

    def _explain(self, name: str, array: Array, count: int, first: int) -> Rejected:
        """Say what is wrong with the first bad element of an output."""
        assert array.after is not None
        dtype = dtype_of(array.layout)
        size = dtype.nbytes(1)
        at = first * _unit(array) // size
        index = at - GUARD_BYTES // size
        got = self._request([("read", self._resident.whole[name], at * size, size)])[0]
        want = array.after.view(dtype.numpy)[at]
        untouched = np.full(2, array.poison, _u32).tobytes()[:size]
        if not 0 <= index < array.layout.extent or (
            dtype.kind == "float" and want.tobytes() == untouched
        ):
            return self._out_of_bounds(f"wrote outside the output {name}, at element {index}")
        if got == untouched:
            what = "was never written"
        else:
            form = ".9g" if dtype.kind == "float" else "d"
            value = np.frombuffer(got, dtype.numpy)[0]
            what = f"is {value.item():{form}}, not {want.item():{form}}".replace("nan", "NaN")
        unit = "elements" if dtype.kind == "float" else "bytes"
        extent = f"wrong {unit}: {count}, {self._case.origin}"
        return Rejected("wrong", f"{name}[{index}] {what} ({extent})")

    def _out_of_bounds(self, reason: str) -> Rejected:
        self._session.restart()  # nothing in its memory can be trusted any more
        return Rejected("wrong", reason)

    def _scratch_words(self, name: str) -> tuple[np.uint32, np.uint32]:
        index = len(self._case.arrays) + list(self._plan.scratch).index(name)
        return _u32(guarded_words(self._plan.scratch[name].bytes)), _u32(poison(index))

    def _new_key(self) -> int:
        self._keys.append(next(self._session.keys))
        return self._keys[-1]

    def _request(self, commands: list[Command]) -> list[Any]:
        return self._session.request(commands, SETUP_TIMEOUT)

    def _free(self) -> None:
        if self._session.alive:
            self._request([("free", self._keys)])


def _unit(array: Array) -> int:
    """The bytes that `compare` takes at a time."""
    dtype = dtype_of(array.layout)
    return dtype.nbytes(1) if dtype.kind == "float" else 1
