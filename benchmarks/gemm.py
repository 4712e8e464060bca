"""Tunes GEMM shapes, then times us, CLBlast and the vendor's library side by side.

    python benchmarks/gemm.py --device gpu --time 100s
    python benchmarks/gemm.py --device cpu --shape m=1024,n=1024,k=1024 --time 60s

On an NVIDIA GPU the vendor's library is cuBLAS through PyTorch, and harness/queued.py states the
method; whole calls stand beside it in brackets. On a CPU it is NumPy's OpenBLAS, and the figures
are whole calls (harness/timing.py). Errors are relative to float64, in the Frobenius norm.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pyopencl.array as cla
from harness.clblast import CLBlast
from harness.comparing import Comparison, Row, options, run
from harness.queued import TorchContender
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
from tuner.spec.layer import Layer

_CHECKED_ROWS = 256
_NAMES = {"ours": "Ours", "vendor": "Vendor", "clblast": "CLBlast", "tuned": "CLBlast tuned"}


class Shape:
    """One problem's data, and a contender for each library."""

    def __init__(self, layer: Layer, dispatcher: tuner.Dispatcher) -> None:
        p = self.problem = layer.problem
        self.dispatcher = dispatcher
        rng = np.random.default_rng(0)
        a, b = (
            rng.standard_normal(shape[:: -1 if flag else 1], np.float32).astype(p["dtype"])
            for shape, flag in (((p["m"], p["k"]), p["trans_a"]), ((p["k"], p["n"]), p["trans_b"]))
        )
        self.stored = (a, b)
        self.resident = tuple(cla.to_device(dispatcher.queue, x) for x in self.stored)
        self.rows = rng.permutation(p["m"])[:_CHECKED_ROWS]
        x, y = self._operands(self.stored)
        self.want = x[self.rows].astype(np.float64) @ y.astype(np.float64)
        self.results: dict[str, Any] = {}

    def ours(self, name: str, dispatcher: tuner.Dispatcher) -> Contender:
        (a, b), c = self._operands(self.resident), self._output(name)
        gemm, math = dispatcher.gemm, self.problem["math"]
        return Contender(lambda: gemm(a, b, c, math=math), self.dispatcher.queue.finish)

    def clblast(self, library: CLBlast, name: str) -> Contender:
        flags = (self.problem["trans_a"], self.problem["trans_b"])
        call = library.sgemm(*self.resident, self._output(name), *flags)
        return Contender(call, self.dispatcher.queue.finish)

    def vendor(self) -> Contender:
        c = np.empty((self.problem["m"], self.problem["n"]), self.problem["dtype"])
        if self.dispatcher.device.kind == "cpu":
            a, b = self._operands(self.stored)
            self.results["vendor"] = lambda: c
            return Contender(lambda: np.matmul(a, b, c), linger_s=0.15)
        import torch

        torch.backends.cuda.matmul.allow_tf32 = self.problem["math"] == "tf32"
        x, y = self._operands([torch.from_numpy(array).cuda() for array in self.stored])
        z = torch.from_numpy(c).cuda()
        self.results["vendor"] = lambda: z.cpu().numpy()
        return TorchContender(lambda: torch.mm(x, y, out=z))

    def error(self, name: str) -> float:
        difference = self.results[name]()[self.rows] - self.want
        return float(np.linalg.norm(difference) / np.linalg.norm(self.want))

    def _operands(self, stored: Any) -> tuple[Any, Any]:
        a, b = stored
        return a.T if self.problem["trans_a"] else a, b.T if self.problem["trans_b"] else b

    def _output(self, name: str) -> cla.Array:
        poison = np.full((self.problem["m"], self.problem["n"]), np.nan, self.problem["dtype"])
        c = cla.to_device(self.dispatcher.queue, poison)
        self.results[name] = c.get
        return c


def measure(comparison: Comparison) -> list[Row]:
    args, dispatcher, library = comparison.args, comparison.dispatcher, comparison.clblast
    rows, shapes = [], []
    for layer in comparison.layers:
        shapes.append(shape := Shape(layer, dispatcher))
        contenders = {name: shape.ours(name, one) for name, one in comparison.variants.items()}
        contenders["vendor"] = shape.vendor()
        if library:
            contenders["clblast"] = shape.clblast(library, "clblast")
        row = comparison.row(layer) | comparison.time_by_method(contenders)
        row["error"] = {name: shape.error(name) for name in contenders}
        rows.append(row)
    if library and args.clblast_tuning:  # its parameters are global, so this is a second pass
        for path in args.clblast_tuning:
            library.use_tuning(path)
        for row, shape in zip(rows, shapes, strict=True):
            pair = {"ours again": shape.ours("ours", dispatcher)}
            pair["tuned"] = shape.clblast(library, "tuned")
            for method, times in comparison.time_by_method(pair).items():
                row[method] |= times
            row["error"]["tuned"] = shape.error("tuned")
    return rows


def report(rows: list[Row], title: str) -> None:
    ours_beside = {"vendor": "ours", "clblast": "ours", "tuned": "ours again"}
    peers = [name for name in ours_beside if name in rows[0]["time_s"]]
    headers = ["Shape", ">GFLOP/s", *(f">{_NAMES[name]}" for name in ("ours", *peers))]
    headers += [f">x {_NAMES[peer]}" for peer in peers]
    table = [
        [
            row["name"],
            f"{row['flops'] / row['time_s']['ours'] / 1e9:,.0f}",
            *(time_cell(row, name) for name in ("ours", *peers)),
            *(speed_cell(row, ours_beside[peer], peer) for peer in peers),
            errors_cell(row),
            row["config"].split()[0],
        ]
        for row in rows
    ]
    print_table([*headers, ">Errors", "Family"], table, with_method(title, rows))
    for peer in peers:
        print_mean_speed(f"x {_NAMES[peer]}", rows, ours_beside[peer], peer)
    print_variants(rows)


def main() -> None:
    parser = options(__doc__, "gemm", {"dtype": "float32", "math": "default"})
    parser.add_argument("--clblast-tuning", type=Path, nargs="*", help="its tuners' JSON files")
    run(parser.parse_args(), measure, report)


if __name__ == "__main__":
    main()
