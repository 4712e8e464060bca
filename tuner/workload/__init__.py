"""Workloads: the problems that an application runs, and how often."""

from tuner.workload.layer import Layer
from tuner.workload.sources import layers_for, read_workload

__all__ = ["Layer", "layers_for", "read_workload"]
