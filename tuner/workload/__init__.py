"""Workloads: the problems that an application runs, and how often."""

from tuner.workload.layer import Layer
from tuner.workload.sources import builtin_workloads, layers_for, read_workload

__all__ = ["Layer", "builtin_workloads", "layers_for", "read_workload"]
