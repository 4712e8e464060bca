"""What a GEMM must compute, in float64."""

from typing import Any

from numpy.typing import NDArray

from tuner.ops.epilogue import activate


def gemm(
    a: NDArray[Any],
    b: NDArray[Any],
    c: NDArray[Any] | None,
    bias: NDArray[Any] | None,
    alpha: float,
    beta: float,
    bias_axis: int,
    activation: int,
) -> dict[str, NDArray[Any]]:
    result = a @ b
    if alpha != 1:
        result *= alpha
    if c is not None:
        result += beta * c
    if bias is not None:
        result += bias[:, None] if bias_axis == 2 else bias
    return {"c": activate(result, activation)}
