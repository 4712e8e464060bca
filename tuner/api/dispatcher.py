"""`Dispatcher`: the runtime on one queue, with the built-in operations as its methods."""

# mypy: disable-error-code="misc"
# (It takes the imports that register the operations for mistakes.)

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pyopencl as cl

from tuner.api.recording import Recording, requested_recordings
from tuner.base.errors import InputError, InputTypeError
from tuner.base.paths import StrPath, as_path
from tuner.interop.workload import read_workload
from tuner.ops.quantized_gemm.weights import Quantized
from tuner.runtime import arrays, views
from tuner.runtime.conversion import as_array
from tuner.runtime.declared import run_declared
from tuner.runtime.engine import Engine
from tuner.runtime.opencl.forks import refuse_if_forked
from tuner.runtime.opencl.queues import open_queue
from tuner.runtime.prepared import Prepared
from tuner.runtime.table.loading import Tunings
from tuner.runtime.table.lookup import Choice, with_launches
from tuner.spec.declare import Kernel, load_kernel
from tuner.spec.layer import Layer
from tuner.spec.plan import Target

if TYPE_CHECKING:
    from tuner.api.refine import Refinement


class Dispatcher:
    """Runs each call with the best config known for its problem, on one queue.

    It reads the stored winners when it is made and at `reload`, and may be shared by threads.

    Args:
        queue: The pyopencl queue to run on.
        device: In place of a queue, the device to open one on, as `--device` names it.
        db: The database of winners (default: `TUNER_DB`, or the user's own).
        table: In place of a database, an exported JSON table.
        shipped: Whether the shipped tables fill the gaps (default: for a database, not a table).
        probe: Whether each config is checked on a small problem before its first use.
        tune_on_miss: The time to spend tuning each problem that has no winner. True is 10 s.
        scratch_limit: The largest workspace that a config may use, in bytes.
        events: Whether a call leaves an event in an output that lives on the dispatcher's queue.
            False saves a GPU about 2 us a call; only that queue's order then protects the output.

    Raises:
        InputError: The arguments contradict each other, or the table cannot be read.
        DeviceError: No matching device works.
        StoreError: The database cannot be read.

    Example:
        >>> d = tuner.Dispatcher(device="gpu")
        >>> c = d.gemm(a, b, activation="relu")
    """

    # One line registers an operation, as a method and as a function of the package.
    from tuner.ops.attention.call import attention
    from tuner.ops.conv1d.call import conv1d
    from tuner.ops.conv2d.call import conv2d
    from tuner.ops.conv2d_grad.call import conv2d_grad_input, conv2d_grad_weight
    from tuner.ops.conv_transpose.call import conv_transpose2d
    from tuner.ops.gemm.call import gemm
    from tuner.ops.norm.call import layer_norm
    from tuner.ops.pool.call import avg_pool2d, max_pool2d
    from tuner.ops.softmax.call import softmax

    def __init__(
        self,
        queue: cl.CommandQueue | None = None,
        device: str | int | cl.Device | None = None,
        db: StrPath | None = None,
        table: StrPath | None = None,
        *,
        shipped: bool | None = None,
        probe: bool = True,
        tune_on_miss: bool | str | float = False,
        scratch_limit: int | None = None,
        events: bool = True,
    ) -> None:
        if queue is not None and not isinstance(queue, cl.CommandQueue):
            kind = type(queue).__name__
            raise InputTypeError(f"queue must be a pyopencl.CommandQueue, not {kind}")
        if queue is not None and device is not None:
            raise InputError("give a queue or a device, not both")
        if scratch_limit is not None and not (type(scratch_limit) is int and scratch_limit >= 0):
            raise InputError(f"scratch_limit must be a number of bytes, not {scratch_limit!r}")
        if tune_on_miss and table is not None:
            raise InputError("tune_on_miss stores its winners in a database, so give no table")
        tunings, on_miss = Tunings(db, table, shipped), None
        if tune_on_miss:
            from tuner.api.on_miss import MissTuner  # which loads Optuna and SQLAlchemy

            on_miss = MissTuner(tune_on_miss, tunings.db).tune
        self.queue = open_queue(device) if queue is None else queue
        self._engine = Engine(self.queue, tunings, probe, scratch_limit, on_miss, events)
        self._engine.ordered.listeners = tuple(one.add for one in requested_recordings())
        self.device = self._engine.device
        self._declarations: dict[StrPath, Kernel] = {}  # a file is read once, as the winners are

    @property
    def compiled(self) -> int:
        """How many programs this dispatcher had to compile, as the cache did not hold them."""
        return self._engine.binder.cache.compiled

    def run(self, kernel: Kernel | StrPath, /, **values: Any) -> Any:
        """Run any declared kernel.

        Args:
            kernel: A kernel, a built-in kernel's name, or a declaration's file.
            **values: Arrays, scalars and problem keys, by name. Sizes and the dtype are read from
                the arrays. Outputs that are left out are allocated, and those given are written
                in place. An input may be what `prepare` made of it.

        Returns:
            The output, or a dict of them if there are several.

        Raises:
            InputError: An array does not fit the declaration, or an output overlaps another array.
            DeviceError: No config of the kernel can run the call on this device.
        """
        if not isinstance(kernel, Kernel) and isinstance(kernel, Hashable):
            if kernel not in self._declarations:
                self._declarations[kernel] = load_kernel(kernel)
            kernel = self._declarations[kernel]
        return run_declared(self._engine, load_kernel(kernel), values)

    @overload
    def prepare(self, weights: arrays.AnyArray) -> Prepared: ...
    @overload
    def prepare(self, weights: Quantized) -> Quantized: ...
    def prepare(self, weights: arrays.AnyArray | Quantized) -> Prepared | Quantized:
        """Copy weights to the device, so that calls pack them once instead of every time.

        Args:
            weights: An array or a list. Later changes to it have no effect. `Quantized`
                weights are packed already, and are only copied.

        Returns:
            What to pass in the array's place to this dispatcher's calls.

        Raises:
            InputTypeError: It is no array of numbers.
        """
        refuse_if_forked(self.device)
        if isinstance(weights, Quantized):
            weights._on(self._engine)
            return weights
        weights = as_array("weights", weights)
        if weights.dtype.kind not in "fiu":
            raise InputTypeError(f"weights must hold numbers, not {weights.dtype}")
        if isinstance(weights, np.ndarray):
            return Prepared(self._engine, arrays.upload(self.queue, weights))
        return Prepared(self._engine, views.contiguous_copy(self._engine, "weights", weights))

    def lookup(self, kernel: Kernel | StrPath, /, **problem: object) -> Choice:
        """Say which config a problem would run with. Nothing is compiled.

        Args:
            kernel: A kernel, a built-in kernel's name, or a declaration's file.
            **problem: The problem's keys, as in `m=64, n=64, k=64`.

        Returns:
            The config, how it was matched, and its launch sizes and compiler options.

        Raises:
            InputError: A key is unknown, missing or out of range.
            DeviceError: No config of the kernel fits the problem on this device.
        """
        declared = load_kernel(kernel)
        return self._engine.lookup(self._engine.target(declared, declared.problem(problem)))

    def compile(
        self,
        workload: StrPath,
        kernel: Kernel | StrPath | None = None,
        dims: Mapping[str, int] | None = None,
    ) -> list[Choice]:
        """Build, check and cache all that a workload needs, so that its first calls are quick.

        Args:
            workload: A CSV, JSON or model file, or a built-in workload's name.
            kernel: The kernel of rows that name none, or a declaration that rows name.
            dims: The sizes that a model leaves open, by name.

        Returns:
            Each layer's config.

        Raises:
            InputError: The workload cannot be read.
            DeviceError: No config can run one of its layers.
        """
        declared = None if kernel is None else load_kernel(kernel)
        layers = read_workload(workload, declared, {}, dims)
        prefetch_layers(self, layers)
        return [compile_layer(self, layer) for layer in layers]

    @contextmanager
    def record(self, path: StrPath) -> Iterator[None]:
        """Write the problems that are called within a `with` block to a workload.

        Args:
            path: A CSV or JSON file, which is written when the block ends.

        Raises:
            InputError: The file cannot be written.
        """
        recording, ordered = Recording(as_path(path, "a recording")), self._engine.ordered
        with ordered.lock:
            ordered.listeners += (recording.add,)
        try:
            yield
        finally:
            with ordered.lock:
                ordered.listeners = tuple(one for one in ordered.listeners if one != recording.add)
            recording.save()

    def reload(self) -> None:
        """Read the database or the table again. Later calls and open models use its winners.

        Raises:
            InputError: The table cannot be read.
            StoreError: The database cannot be read.
        """
        self._engine.reload()

    def refine(self, seconds: float | str) -> "Refinement":
        """Time and check the few best configs for the calls so far, and keep the winners.

        It covers this dispatcher's calls and open models, but for problems with a fresh winner.
        Winners are used at once, and stored in the database. With a table they stay in memory.
        A stored winner that was picked before all candidates were timed is taken up again.

        Args:
            seconds: The time to spend, as a number or as text such as "2m".

        Returns:
            How many candidates were `timed`, and how many problems were `improved`. Call it again
            until none is `remaining`.

        Raises:
            InputError: `seconds` is no time above zero.
            StoreError: The database cannot be written.
        """
        from tuner.api.refine import refine  # which loads Optuna and SQLAlchemy

        return refine(self._engine, seconds, self._engine.models(), [*self._engine.seen.values()])

    def release(self) -> None:
        """Give back scratch memory, plans and programs. Later calls make them again."""
        self._engine.release()


def prefetch_layers(dispatcher: Dispatcher, layers: Iterable[Layer]) -> None:
    """Compile side by side what `compile_layer` would compile one by one."""
    engine = dispatcher._engine
    engine.prefetch(target for layer in layers for target in _targets(engine, layer))


def compile_layer(dispatcher: Dispatcher, layer: Layer) -> Choice:
    """Build, check and cache a layer, in each of the ways in which it was seen to be called."""
    engine = dispatcher._engine
    plans = [engine.plan(target) for target in _targets(engine, layer)]
    return with_launches(plans[0].choice, plans[0].plan)


def _targets(engine: Engine, layer: Layer) -> list[Target]:
    return [engine.target(layer.kernel, layer.problem, call) for call in layer.calls or [{}]]
