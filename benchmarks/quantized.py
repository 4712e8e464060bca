"""Tunes quantised products on the layers of a 1B and an 8B Llama, and times them beside a peer.

    python benchmarks/quantized.py --device gpu --time 40s
    python benchmarks/quantized.py --device intel --case m1 --shape n=1536,k=576 --time 0

On an NVIDIA GPU the peers come from PyTorch, and harness/queued.py states the method. On a CPU the
peer is ONNX Runtime's MatMulNBits at the same accuracy level, by the method of harness/timing.py,
and both sides have float32 scales. Errors are relative to float64, in the Frobenius norm.

Timing takes copies of the weights in turn, so that they come from memory. Tuning repeats one copy,
which may stay in a cache: for such a layer the winner need not be the fastest config from memory.
"""

import argparse
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from harness.comparing import Comparison, Row, options, run
from harness.quantized_layers import FourBitLayer, Int8Layer
from harness.speeds import errors_cell, print_mean_speed, speed_cell, time_cell

import tuner
from tuner.cli.output import print_table

# n and k of the attention's projections, its output, and the way up and down the feed-forward part.
LLAMA_1B = [(3072, 2048), (2048, 2048), (8192, 2048), (2048, 8192)]
LLAMA_8B = [(6144, 4096), (4096, 4096), (14336, 4096), (4096, 14336)]


class Case(NamedTuple):
    kernel: str
    keys: Mapping[str, object]  # of the problems, besides n and k
    layer: Callable[[Mapping[str, Any], int], Any]  # has `ours`, `error` and the peer's method
    peer: str
    target: float


def _four_bits(peer: str, target: float, **keys: object) -> Case:
    return Case("quantized_gemm", {"math": "default", **keys}, FourBitLayer, peer, target)


_HALVES, _FLOATS = {"dtype": "float16"}, {"dtype": "float32", "float_scales": 1}
CASES = {
    "gpu": {
        "m1": _four_bits("pytorch_int4", 1.0, m=1, **_HALVES),
        "m1-int8": _four_bits("pytorch_int4", 1.4, m=1, math="int8", **_HALVES),
        "m16": _four_bits("cublas", 1.5, m=16, **_HALVES),
        "m512": _four_bits("cublas", 0.8, m=512, **_HALVES),
        "int8-m512": Case(
            "gemm_int8", {"m": 512, "trans_b": 1, "dtype": "int8"}, Int8Layer, "int_mm", 0.9
        ),
    },
    "cpu": {
        "m1": _four_bits("onnx_runtime", 1.0, m=1, **_FLOATS),
        "m1-int8": _four_bits("onnx_runtime", 1.0, m=1, math="int8", **_FLOATS),
    },
}


def measure(case: Case, comparison: Comparison) -> list[Row]:
    args, tuned, rows = comparison.args, comparison.dispatcher, []
    dispatchers = {"ours": tuned, "untuned": comparison.untuned}
    for layer in comparison.layers:
        data = case.layer(layer.problem, args.megabytes << 20)
        entrants = {name: data.ours(one) for name, one in dispatchers.items()}
        entrants["peer"] = getattr(data, case.peer)(tuned)
        times = comparison.time({name: one.contender for name, one in entrants.items()})
        rows.append(row := comparison.row(layer) | {"name": "{n} x {k}".format_map(layer.problem)})
        row["time_s"] = {name: times[name] / one.products for name, one in entrants.items()}
        row["error"] = {name: data.error(one.result()) for name, one in entrants.items()}
    return rows


def report(case: Case, rows: list[Row], title: str) -> None:
    table = [
        [
            row["name"],
            *(time_cell(row, name) for name in ("ours", "untuned", "peer")),
            speed_cell(row, "ours", "peer"),
            errors_cell(row),
            row["config"],
        ]
        for row in rows
    ]
    print_table(
        ["n x k", ">Ours", ">Untuned", ">Peer", ">x Peer", ">Errors", "Config"], table, title
    )
    for name in ("ours", "untuned"):
        print_mean_speed(f"{name} x {case.peer}", rows, name, "peer")
    print(f"The target is {case.target}.")


def main() -> None:
    parser = options(__doc__, "quantized_gemm", {})
    parser.set_defaults(clblast="none", time="40s")
    parser.add_argument("--case", action="append", choices=CASES["gpu"], help="default: all")
    parser.add_argument("--m", type=int, help="in place of each case's own")
    parser.add_argument("--megabytes", type=int, default=192, help="of weights, taken in turn")
    args = parser.parse_args()
    args.shape = args.shape or [f"n={n},k={k}" for n, k in LLAMA_1B + LLAMA_8B]
    on_cpu = tuner.Dispatcher(device=args.device).device.kind == "cpu"
    for name, case in CASES["cpu" if on_cpu else "gpu"].items():
        if name in (args.case or [name]):
            keys = {**case.keys, "m": args.m or case.keys["m"]}
            own = {"kernel": case.kernel, "words": [*keys], **{k: str(v) for k, v in keys.items()}}
            own["json"] = args.json and args.json.with_stem(f"{args.json.stem}-{name}")
            print(f"{name}:")
            run(
                argparse.Namespace(**vars(args) | own),
                partial(measure, case),
                partial(report, case),
            )


if __name__ == "__main__":
    main()
