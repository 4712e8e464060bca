"""ResNet-18 in NumPy and float64, layer by layer as published, with nothing folded or fused."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def reference_logits(weights: dict[str, np.ndarray], image: np.ndarray) -> np.ndarray:
    def windows(x: np.ndarray, size: int, stride: int) -> np.ndarray:
        padded = np.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2])
        return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]

    def layer(x: np.ndarray, conv: str, norm: str, stride: int) -> np.ndarray:
        filters = weights[f"{conv}.weight"]
        y = np.tensordot(filters, windows(x, filters.shape[-1], stride), ([1, 2, 3], [0, 3, 4]))
        mean, variance, gain, shift = (
            weights[f"{norm}.{part}"][:, None, None].astype(np.float64)
            for part in ("running_mean", "running_var", "weight", "bias")
        )
        return (y - mean) / np.sqrt(variance + 1e-5) * gain + shift

    x = layer(image[0].astype(np.float64), "conv1", "bn1", 2).clip(0)
    x = windows(x, 3, 2).max(axis=(3, 4))  # after ReLU, zeros pad as well as minus infinity
    for name in (f"layer{stage}.{block}" for stage in range(1, 5) for block in range(2)):
        stride = 2 if f"{name}.downsample.0.weight" in weights else 1
        y = layer(x, f"{name}.conv1", f"{name}.bn1", stride).clip(0)
        y = layer(y, f"{name}.conv2", f"{name}.bn2", 1)
        if stride == 2:
            x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        x = (x + y).clip(0)
    return (weights["fc.weight"] @ x.mean(axis=(1, 2)) + weights["fc.bias"])[None]
