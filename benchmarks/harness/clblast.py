"""CLBlast through ctypes. Debian's package is `libclblast1`."""

import ctypes
import json
from collections.abc import Callable
from ctypes import c_char_p, c_float, c_size_t, c_void_p
from pathlib import Path

import pyopencl as cl
from pyopencl.array import Array

ROW_MAJOR, NO_TRANSPOSE, TRANSPOSE, SINGLE = 101, 111, 112, 32


class CLBlast:
    def __init__(self, queue: cl.CommandQueue, library: str = "libclblast.so.1") -> None:
        self._library = ctypes.CDLL(library)
        self._queue = queue
        self._handle = c_void_p(queue.int_ptr)

    def routine(self, name: str, *args: object) -> Callable[[], None]:
        """Bind a routine to all of its arguments but the queue and the event."""
        function, full = getattr(self._library, name), (*args, ctypes.byref(self._handle), None)

        def call() -> None:
            if status := function(*full):
                raise RuntimeError(f"{name} failed with status {status}")

        return call

    def sgemm(self, a: Array, b: Array, c: Array, trans_a: int, trans_b: int) -> Callable[[], None]:
        """`a` and `b` are as they are stored, so of shape (k, m) or (n, k) when transposed."""
        (m, n), k = c.shape, a.shape[0 if trans_a else 1]
        a_args, b_args, c_args = ((*buffer(x), c_size_t(x.shape[1])) for x in (a, b, c))
        flags = (TRANSPOSE if flag else NO_TRANSPOSE for flag in (trans_a, trans_b))
        sizes = map(c_size_t, (m, n, k))
        operands = (c_float(1), *a_args, *b_args, c_float(0), *c_args)
        return self.routine("CLBlastSgemm", ROW_MAJOR, *flags, *sizes, *operands)

    def use_tuning(self, path: Path) -> None:
        """From now on, use the best parameters in a file that one of CLBlast's tuners wrote."""
        result = json.loads(path.read_text())
        pairs = dict(pair.split("=") for pair in result["best_parameters"].split())
        del pairs["PRECISION"]
        kernel = result["best_kernel"]
        kernel = next((n for n in ("XgemmDirect", "Xconvgemm") if kernel.startswith(n)), kernel)
        status = self._library.CLBlastOverrideParameters(
            c_void_p(self._queue.device.int_ptr),
            kernel.encode(),
            SINGLE,
            c_size_t(len(pairs)),
            (c_char_p * len(pairs))(*(name.encode() for name in pairs)),
            (c_size_t * len(pairs))(*map(int, pairs.values())),
        )
        if status:
            raise RuntimeError(f"CLBlast refused the parameters in {path} with status {status}")


def buffer(array: Array) -> tuple[c_void_p, c_size_t]:
    """Return an array as CLBlast takes it: a buffer and an offset."""
    return c_void_p(array.base_data.int_ptr), c_size_t(array.offset // array.dtype.itemsize)
