"""ResNet-18 on the device. The dispatcher shares its queue with three kernels of our own."""

import warnings

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import tuner

_SOURCE = """
__kernel void max_pool(__global const float* x, __global float* y, const int side) {
    const int column = get_global_id(0), row = get_global_id(1), plane = get_global_id(2);
    float largest = -INFINITY;
    for (int i = max(2 * row - 1, 0); i <= 2 * row + 1; i++)
        for (int j = max(2 * column - 1, 0); j <= 2 * column + 1; j++)
            largest = fmax(largest, x[(plane * side + i) * side + j]);
    y[(plane * side / 2 + row) * side / 2 + column] = largest;
}

__kernel void add_relu(__global float* y, __global const float* shortcut) {
    const int i = get_global_id(0);
    y[i] = fmax(y[i] + shortcut[i], 0.0f);
}

__kernel void average(__global const float* x, __global float* y, const int pixels) {
    float sum = 0;
    for (int i = 0; i < pixels; i++) sum += x[get_global_id(0) * pixels + i];
    y[get_global_id(0)] = sum / pixels;
}
"""


class Network:
    def __init__(self, dispatcher: tuner.Dispatcher, weights: dict[str, np.ndarray]) -> None:
        self.dispatcher, self.queue = dispatcher, dispatcher.queue
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            program = cl.Program(self.queue.context, _SOURCE).build()
        self.kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}
        self.outputs: dict[str, cla.Array] = {}  # made in the first pass, and used again
        self.fc = [cla.to_device(self.queue, weights[f"fc.{part}"]) for part in ("weight", "bias")]
        self.filters = {}
        for key in (key for key, value in weights.items() if value.ndim == 4):
            # The batch normalisation after each convolution is folded into its filters and bias.
            name = key.removesuffix(".weight")
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
            bias = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
            filters = dispatcher.prepare(weights[key] * scale[:, None, None, None])
            self.filters[name] = (filters, cla.to_device(self.queue, bias))

    def __call__(self, image: cla.Array) -> cla.Array:
        x = self.conv("conv1", image, 2, "relu")
        y = self.output("pool", (1, 64, 56, 56))
        self.kernels["max_pool"](self.queue, (56, 56, 64), None, x.data, y.data, np.int32(112))
        for stage in range(1, 5):
            y = self.block(f"layer{stage}.0", y, 1 if stage == 1 else 2)
            y = self.block(f"layer{stage}.1", y, 1)
        features = self.output("features", (1, 512))
        self.kernels["average"](self.queue, (512,), None, y.data, features.data, np.int32(49))
        logits = self.output("logits", (1, 1000))
        return self.dispatcher.gemm(features, self.fc[0].T, logits, bias=self.fc[1])

    def block(self, name: str, x: cla.Array, stride: int) -> cla.Array:
        y = self.conv(f"{name}.conv2", self.conv(f"{name}.conv1", x, stride, "relu"), 1, None)
        shortcut = x if stride == 1 else self.conv(f"{name}.downsample.0", x, stride, None)
        self.kernels["add_relu"](self.queue, (y.size,), None, y.data, shortcut.data)
        return y

    def conv(self, name: str, x: cla.Array, stride: int, activation: str | None) -> cla.Array:
        filters, bias = self.filters[name]
        padding, out = filters.shape[-1] // 2, self.outputs.get(name)
        self.outputs[name] = self.dispatcher.conv2d(
            x, filters, bias, stride, padding, activation=activation, out=out
        )
        return self.outputs[name]

    def output(self, name: str, shape: tuple[int, ...]) -> cla.Array:
        if name not in self.outputs:
            self.outputs[name] = cla.empty(self.queue, shape, np.float32)
        return self.outputs[name]
