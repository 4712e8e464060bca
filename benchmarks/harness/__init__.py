"""What the benchmarks share: the timing method, and bindings to the libraries compared."""
