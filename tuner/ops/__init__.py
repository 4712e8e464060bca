"""The Python side of the built-in kernels: their references and their calls."""
