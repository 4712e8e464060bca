"""Tunes the gradients of convolution layers, then times each, tuned and untuned, beside a peer.

    python benchmarks/gradients.py --device gpu --dtype float16 --time 100s
    python benchmarks/gradients.py --device cpu --time 0

On an NVIDIA GPU the peer is cuDNN through PyTorch, with TF32 off and in its better layout, and
harness/queued.py states the method. On a CPU it is our own forward pass at its best, on prepared
weights, by the method of harness/timing.py. It has as many FLOP and is tuned as long. The gradients
pack their weights at every call, as they must in training.
Errors are relative to float64, in the Frobenius norm.
"""

from functools import partial
from typing import Any

import numpy as np
import pyopencl.array as cla
from harness.comparing import Comparison, Row, options, run
from harness.conv_vendors import LAYOUTS, cudnn_gradient, geometry, keep_better_layout
from harness.speeds import print_mean_speed, speed_cell, time_cell
from harness.timing import Contender

import tuner
from tuner.cli.output import print_table
from tuner.ops.conv2d_grad import reference
from tuner.spec.layer import Layer

GRADIENTS = {"conv2d_grad_input": "dx", "conv2d_grad_weight": "dw"}


class Arrays:
    """One layer's data: on the host as NCHW, and on the device in the problem's layout."""

    def __init__(self, layer: Layer, queue: Any) -> None:
        scope, rng = layer.kernel.scope(layer.problem), np.random.default_rng(0)
        self.problem: dict[str, Any] = dict(layer.problem)
        self.axes = ["nchw".index(axis) for axis in self.problem["layout"]]
        self.host = {
            name: rng.standard_normal([scope[a] for a in axes], "f4").astype(self.problem["dtype"])
            for name, axes in (("x", "nchw"), ("w", ("k", "cg", "r", "s")), ("dy", "nkpq"))
        }
        self.x, self.w, self.dy = (
            cla.to_device(queue, x if name == "w" else x.transpose(self.axes).copy())
            for name, x in self.host.items()
        )

    def ours(self, dispatcher: tuner.Dispatcher, kernel: str) -> tuple[Contender, cla.Array]:
        *operands, like = {
            "conv2d": (self.x, dispatcher.prepare(self.w), None, self.dy),
            "conv2d_grad_input": (self.dy, self.w, self.x.shape, self.x),
            "conv2d_grad_weight": (self.x, self.dy, self.w.shape, self.w),
        }[kernel]
        out = cla.to_device(dispatcher.queue, np.full(like.shape, np.nan, like.dtype))
        words = {key: self.problem[key] for key in ("groups", "layout", "math")}
        call = partial(getattr(dispatcher, kernel), *operands, *geometry(self.problem), **words)
        return Contender(partial(call, out=out), dispatcher.queue.finish), out

    def error(self, kernel: str, out: cla.Array) -> float:
        """Check all of dw, and the last image of dx."""
        x, w, dy = self.host.values()
        if kernel == "conv2d_grad_weight":
            got, want = out.get(), reference.grad_weight(x, dy, **self.problem)
        else:
            got = out.get()[-1:].transpose(np.argsort(self.axes))
            want = reference.grad_input(dy[-1:], w, **self.problem)
        return float(np.linalg.norm(got - want) / np.linalg.norm(want))


def measure(comparison: Comparison) -> list[Row]:
    args, tuned, rows = comparison.args, comparison.dispatcher, []
    dispatchers = {"ours": tuned}
    if args.time != "0" or args.db:
        dispatchers["untuned"] = comparison.untuned
    for layer in comparison.layers:
        arrays = Arrays(layer, tuned.queue)
        for kernel in GRADIENTS:
            ours = {name: arrays.ours(one, kernel) for name, one in dispatchers.items()}
            contenders = {name: contender for name, (contender, _) in ours.items()}
            if comparison.on_cpu:
                forward, _ = arrays.ours(tuned, "conv2d")
                times = comparison.time(contenders | {"peer": forward})
            else:
                for layout in LAYOUTS:
                    operands = (*arrays.host.values(), arrays.problem | {"layout": layout})
                    contenders[layout] = cudnn_gradient(GRADIENTS[kernel], *operands)
                times = keep_better_layout(comparison.time(contenders), "peer")
            row = {"name": layer.name or layer.label, "kernel": kernel, "time_s": times}
            row["flops"] = layer.kernel.count_flops(layer.problem)
            row["config"] = str(tuned.lookup(kernel, **layer.problem).config)
            rows.append(row | {"error": arrays.error(kernel, ours["ours"][1])})
    return rows


def report(rows: list[Row], title: str) -> None:
    for kernel in GRADIENTS:
        own = [row for row in rows if row["kernel"] == kernel]
        names = [*own[0]["time_s"]]
        table = [
            [
                row["name"],
                f"{row['flops'] / row['time_s']['ours'] / 1e9:,.0f}",
                *(time_cell(row, name) for name in names),
                speed_cell(row, "ours", "peer"),
                f"{row['error']:.0e}",
                row["config"].split()[0],
            ]
            for row in own
        ]
        headers = ["Layer", ">GFLOP/s", *(f">{name.title()}" for name in names)]
        print_table([*headers, ">x Peer", ">Error", "Family"], table, f"{kernel}, {title}")
        for name in names[:-1]:
            print_mean_speed(f"{kernel}, {name} x peer", own, name, "peer")


def main() -> None:
    parser = options(__doc__, "conv2d", {"dtype": "float32", "layout": "nchw", "math": "default"})
    parser.set_defaults(clblast="none")
    args = parser.parse_args()
    on_cpu = tuner.Dispatcher(device=args.device).device.kind == "cpu"
    run(args, measure, report, ["conv2d", *GRADIENTS] if on_cpu else [*GRADIENTS])


if __name__ == "__main__":
    main()
