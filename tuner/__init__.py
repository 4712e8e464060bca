"""Autotuned OpenCL kernels for neural networks."""
