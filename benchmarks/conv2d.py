"""Tunes convolution layers, then times us, CLBlast and the vendor's library side by side.

    python benchmarks/conv2d.py --device gpu --time 100s
    python benchmarks/conv2d.py --device cpu --shape n=1,c=64,h=56,w=56,k=64,r=3,s=3,pad=1

On an NVIDIA GPU the vendor's library is cuDNN through PyTorch, in its better layout, and
harness/queued.py states the method; whole calls stand beside it in brackets. On a CPU it is ONNX
Runtime, and the figures are whole calls (harness/timing.py). "Ours" runs on prepared weights, as
ONNX Runtime does; "plain" passes the array at every call, as for the others. Errors are relative to
float64, in the Frobenius norm: ours, then the vendor's (cuDNN's in NCHW and NHWC) and CLBlast's.
"""

from ctypes import c_size_t
from typing import Any

import numpy as np
import pyopencl.array as cla
from harness import conv_vendors
from harness.clblast import CLBlast, buffer
from harness.comparing import Comparison, Row, options, run
from harness.speeds import (
    errors_cell,
    print_mean_speed,
    print_variants,
    speed_cell,
    time_cell,
    with_method,
)
from harness.timing import Contender

import tuner
from tuner.cli.output import print_table
from tuner.ops.conv2d.geometry import result_shape
from tuner.ops.conv2d.reference import conv2d as reference
from tuner.spec.declare import Problem
from tuner.spec.layer import Layer

_CROSS_CORRELATION = 151
_NAMES = {"ours": "Ours", "plain": "Plain", "vendor": "Vendor", "clblast": "CLBlast"}


class Race:
    """One layer's data and its contenders, each with a way to fetch its result as NCHW."""

    def __init__(self, problem: Problem, dispatcher: tuner.Dispatcher) -> None:
        self.problem: Any = problem
        self.dispatcher = dispatcher
        p, rng = self.problem, np.random.default_rng(0)
        shapes = ([p[axis] for axis in "nchw"], (p["k"], p["c"] // p["groups"], p["r"], p["s"]))
        self.x, self.w = (rng.standard_normal(s, np.float32).astype(p["dtype"]) for s in shapes)
        stored = self.x.transpose(["nchw".index(axis) for axis in p["layout"]]).copy()
        self.image, self.filters = (cla.to_device(dispatcher.queue, a) for a in (stored, self.w))
        self.entrants: dict[str, conv_vendors.Entrant] = {}

    def enter_ours(self, name: str, dispatcher: tuner.Dispatcher, filters: Any) -> None:
        p, image, conv2d = self.problem, self.image, dispatcher.conv2d
        stride, pads, dilation = conv_vendors.geometry(p)
        out, fetch = self._output()
        options = (None, stride, pads, dilation, p["groups"], None, p["layout"], out)
        math = p["math"]
        call = Contender(
            lambda: conv2d(image, filters, *options, math=math), self.dispatcher.queue.finish
        )
        self.entrants[name] = (call, fetch)

    def enter_onnx_runtime(self) -> None:
        threads = self.dispatcher.device.compute_units
        self.entrants["vendor"] = conv_vendors.onnx_runtime(self.x, self.w, self.problem, threads)

    def enter_cudnn(self) -> None:
        for layout in conv_vendors.LAYOUTS:
            problem = {**self.problem, "layout": layout}
            self.entrants[layout] = conv_vendors.cudnn(self.x, self.w, problem)

    def enter_clblast(self, library: CLBlast) -> None:
        """CLBlast has no groups, no NHWC and no uneven padding."""
        p = self.problem
        stride, pads, dilation = conv_vendors.geometry(p)
        if p["groups"] == 1 and p["layout"] == "nchw" and pads[:2] == pads[2:]:
            out, fetch = self._output()
            sizes = (*(p[name] for name in "chwrs"), *pads[:2], *stride, *dilation, p["k"], p["n"])
            arrays = (*buffer(self.image), *buffer(self.filters), *buffer(out))
            call = library.routine(
                "CLBlastSconvgemm", _CROSS_CORRELATION, *map(c_size_t, sizes), *arrays
            )
            self.entrants["clblast"] = (Contender(call, self.dispatcher.queue.finish), fetch)

    def errors(self) -> dict[str, float]:
        """Check the batch's first and last image."""
        ends = sorted({0, self.problem["n"] - 1})
        want = reference(self.x[ends].astype(np.float64), self.w, **self.problem)["y"]
        return {
            name: float(np.linalg.norm(fetch()[ends] - want) / np.linalg.norm(want))
            for name, (_, fetch) in self.entrants.items()
        }

    def _output(self) -> tuple[cla.Array, conv_vendors.Fetch]:
        blank = np.full(result_shape(self.problem), np.nan, self.problem["dtype"])
        out = cla.to_device(self.dispatcher.queue, blank)
        return out, lambda: out.get().transpose([self.problem["layout"].index(a) for a in "nchw"])


def measure(comparison: Comparison) -> list[Row]:
    return [_measure_layer(comparison, layer) for layer in comparison.layers]


def _measure_layer(comparison: Comparison, layer: Layer) -> Row:
    dispatcher = comparison.dispatcher
    race = Race(layer.problem, dispatcher)
    for name, one in comparison.variants.items():
        race.enter_ours(name, one, one.prepare(race.filters))
    race.enter_ours("plain", dispatcher, race.filters)
    if comparison.on_cpu:
        race.enter_onnx_runtime()
    else:
        race.enter_cudnn()
    if comparison.clblast:
        race.enter_clblast(comparison.clblast)
    times = comparison.time_by_method({name: call for name, (call, _) in race.entrants.items()})
    if not comparison.on_cpu:
        times = {key: conv_vendors.keep_better_layout(one, "vendor") for key, one in times.items()}
    return comparison.row(layer) | times | {"error": race.errors()}


def report(rows: list[Row], title: str) -> None:
    peers = ("vendor", "clblast")
    headers = ["Layer", "Family", *(f">{name}" for name in _NAMES.values())]
    headers += [f">x {_NAMES[peer]}" for peer in peers]
    table = [
        [
            row["name"],
            row["config"].split()[0],
            *(time_cell(row, name) for name in _NAMES),
            *(speed_cell(row, "ours", peer) for peer in peers),
            errors_cell(row),
        ]
        for row in rows
    ]
    print_table([*headers, ">Errors"], table, with_method(title, rows))
    for peer in peers:
        for ours in ("ours", "plain"):
            print_mean_speed(f"{_NAMES[ours]} x {_NAMES[peer]}", rows, ours, peer)
    print_variants(rows)


def main() -> None:
    words = {"dtype": "float32", "layout": "nchw", "math": "default"}
    run(options(__doc__, "conv2d", words).parse_args(), measure, report)


if __name__ == "__main__":
    main()
