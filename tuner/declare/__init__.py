"""Kernel declarations: what they hold, and how they are read from TOML."""

from tuner.declare.family import Family
from tuner.declare.kernel import Kernel
from tuner.declare.loader import builtin_kernels, is_declaration, load_kernel
from tuner.declare.problem import Problem

__all__ = ["Family", "Kernel", "Problem", "builtin_kernels", "is_declaration", "load_kernel"]
