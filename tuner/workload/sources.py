"""Gathers the problems that a command names."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tuner.declare import Kernel
from tuner.errors import InputError
from tuner.paths import StrPath
from tuner.workload.csvfile import read_csv
from tuner.workload.layer import Layer


def layers_for(
    kernel: Kernel | None,
    shapes: Sequence[Mapping[str, object]],
    workload: StrPath | None,
    defaults: Mapping[str, object],
) -> list[Layer]:
    """Return the shapes and the workload's layers, or with neither the kernel's default set.

    `defaults` fill in keys, such as dtype, that a shape or a row leaves out.
    """
    layers = [] if workload is None else read_workload(workload, kernel, defaults)
    if workload is None or shapes:
        if kernel is None:
            raise InputError("name a kernel (gemm, for one) or a workload")
        for shape in shapes or kernel.default_shapes:
            layers.append(Layer(kernel, kernel.problem({**defaults, **shape})))
    return layers


def read_workload(
    workload: StrPath, kernel: Kernel | None = None, defaults: Mapping[str, object] | None = None
) -> list[Layer]:
    return read_csv(Path(workload), kernel, defaults or {})
