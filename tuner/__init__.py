"""Autotuned OpenCL kernels for neural networks.

Names are imported when first used, so that `import tuner` loads no driver, NumPy or Optuna.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tuner.errors import (
    BuildError,
    DeclarationError,
    DeviceError,
    InputError,
    InputTypeError,
    StoreError,
    TunerError,
    TunerWarning,
)

if TYPE_CHECKING:
    from tuner.declare import load_kernel
    from tuner.declare.python import define_kernel
    from tuner.dispatch.prepared import Prepared
    from tuner.dispatcher import Dispatcher, conv2d, gemm
    from tuner.table.lookup import Choice
    from tuner.tuning.api import tune

__all__ = [
    "BuildError",
    "Choice",
    "DeclarationError",
    "DeviceError",
    "Dispatcher",
    "InputError",
    "InputTypeError",
    "Prepared",
    "StoreError",
    "TunerError",
    "TunerWarning",
    "conv2d",
    "define_kernel",
    "gemm",
    "load_kernel",
    "tune",
]

_HOMES = {
    "Choice": "tuner.table.lookup",
    "Dispatcher": "tuner.dispatcher",
    "Prepared": "tuner.dispatch.prepared",
    "conv2d": "tuner.dispatcher",
    "define_kernel": "tuner.declare.python",
    "gemm": "tuner.dispatcher",
    "load_kernel": "tuner.declare",
    "tune": "tuner.tuning.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tuner' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return __all__
