"""Runs tuned kernels on an application's queue. It knows no kernel by name."""
