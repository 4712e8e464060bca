"""What the comparisons of single layers share: their options, the tuning, and the timing."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import tuner
from harness.clblast import CLBlast
from harness.queued import compare_queued
from harness.timing import Contender, compare
from tuner.interop.workload import layers_for
from tuner.spec.declare import load_kernel
from tuner.spec.layer import Layer, parse_shape

WORKLOADS = Path(__file__).parents[1] / "workloads"

Row = dict[str, Any]


class Comparison:
    """Our dispatchers, and CLBlast beside them.

    `dispatcher` has the winners that were tuned without the shipped tables, and `untuned` has those
    tables alone. On a GPU they leave no events, as PyTorch leaves none; `variants` then also has
    one that does.
    """

    def __init__(
        self, args: argparse.Namespace, layers: list[Layer], db: Path, untuned: tuner.Dispatcher
    ) -> None:
        self.args, self.layers, self.untuned = args, layers, untuned
        self.on_cpu = untuned.device.kind == "cpu"
        self.dispatcher = tuner.Dispatcher(untuned.queue, db=db, events=self.on_cpu)
        self.variants = {"ours": self.dispatcher, "untuned": untuned}
        if not self.on_cpu:
            self.variants["events"] = tuner.Dispatcher(untuned.queue, db=db)
        with_clblast = args.clblast != "none" and args.dtype == "float32"
        self.clblast = CLBlast(self.dispatcher.queue, args.clblast) if with_clblast else None

    def row(self, layer: Layer) -> Row:
        """Return what is known of a layer before it is timed."""
        kernel, problem = layer.kernel, layer.problem
        return {
            "name": layer.name or kernel.label(problem),
            "flops": kernel.count_flops(problem),
            "config": str(self.dispatcher.lookup(kernel, **problem).config),
            "untuned_config": str(self.untuned.lookup(kernel, **problem).config),
        }

    def time(self, contenders: Mapping[str, Contender]) -> dict[str, float]:
        """Return each one's seconds per call: whole calls on a CPU, and queued on a GPU."""
        if self.on_cpu:
            return compare(contenders, self.args.batches)
        return compare_queued(self.dispatcher.queue, contenders, self.args.batches)

    def time_by_method(self, contenders: Mapping[str, Contender]) -> dict[str, dict[str, float]]:
        """Return a row's `time_s`, and on a GPU also its `whole_call_s`."""
        times = {"time_s": self.time(contenders)}
        if not self.on_cpu:
            times["whole_call_s"] = compare(contenders, self.args.batches)
        return times


def options(description: str, kernel: str, words: Mapping[str, str]) -> argparse.ArgumentParser:
    """`words` are the problem's keys that are options too, with their defaults."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.set_defaults(kernel=kernel, words=list(words))
    parser.add_argument("--device")
    parser.add_argument("--workload", default=WORKLOADS / f"{kernel}.csv")
    parser.add_argument("--shape", action="append", help="instead of the workload; repeatable")
    for key, default in words.items():
        parser.add_argument(f"--{key}", default=default)
    parser.add_argument("--time", default="200s", help="for tuning; 0 uses the database as it is")
    parser.add_argument("--db", type=Path, help="default: a new, empty one")
    parser.add_argument("--batches", type=int, default=5)
    parser.add_argument("--clblast", default="libclblast.so.1", help="the library, or `none`")
    parser.add_argument("--json", type=Path, help="also write the figures here")
    return parser


def run(
    args: argparse.Namespace,
    measure: Callable[[Comparison], list[Row]],
    report: Callable[[list[Row], str], None],
    kernels: Sequence[str] = (),
) -> None:
    """`kernels` are each tuned on the layers, for the whole time. Default: the layers' own."""
    words = {key: getattr(args, key) for key in args.words}
    shapes = [parse_shape(text) for text in args.shape or ()]
    layers = layers_for(load_kernel(args.kernel), shapes, None if shapes else args.workload, words)
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ):
        first = tuner.Dispatcher(device=args.device, db=(empty := Path(folder, "empty.db")))
        untuned = tuner.Dispatcher(first.queue, db=empty, events=first.device.kind == "cpu")
        os.environ["TUNER_SHIPPED_TABLES"] = "off"
        db = args.db or Path(folder, "tunings.db")
        for kernel in (kernels or [args.kernel]) if args.time != "0" else ():
            start, problems = time.monotonic(), [layer.problem for layer in layers]
            winners = tuner.tune(kernel, problems, time=args.time, device=args.device, db=db)
            tried = sum(sum(winner["trials"].values()) for winner in winners)
            print(f"Tuned in {time.monotonic() - start:.0f} s, {tried} candidates", file=sys.stderr)
        rows = measure(Comparison(args, layers, db, untuned))
    if args.json:
        args.json.write_text(json.dumps(rows, indent=1))
    report(rows, ", ".join(words.values()))
