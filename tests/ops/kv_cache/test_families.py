"""The kernels on a key-value cache. Run as a script under `oclgrind`, this file runs them."""

import itertools
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.devices import H100, INTEL_CPU
from tests.mobile.phones import PROFILES, device_of
from tests.ops.attention.samples import check_plan
from tests.ops.nvidia import assemble
from tuner import load_kernel
from tuner.runtime.opencl.queues import open_queue
from tuner.spec.plan import Target
from tuner.tuning.spaces import search_spaces

# The last four of seven batches have one token, none, and lengths far outside the cache.
SMALL = {"batch": 7, "heads": 2, "group": 2, "n": 37}
ODD = {"interleaved": 1, "positions": 9, "q_offset": 1, "k_offset": 3, "v_row_stride": 29}
CAPPED = ODD | {"has_softcap": 1}
RUNS = [
    ("kv_append", H100, {"m": 3, "d": 24, "rotary": 16, "dtype": "float16"}, ODD, {}),
    ("decode_attention", H100, {"d": 16, "rotary": 16, "dtype": "float16"}, {}, {"ITEMS": 16}),
    (
        "decode_attention",
        H100,
        {"d": 24, "rotary": 16, "window": 35},
        CAPPED,
        {"ITEMS": 16, "HEADS": 2, "SPLITS": 2},
    ),
    (
        "decode_attention",
        INTEL_CPU,
        {"d": 24, "rotary": 16, "window": 35},
        CAPPED,
        {"KC": 32, "HEADS": 1, "SPLITS": 2},
    ),
]


def check_runs(queue):
    for name, device, shape, call, changes in RUNS:
        kernel = load_kernel(name)
        target = Target(
            kernel, kernel.problem(SMALL | shape), replace(device, vector_width=1), call
        )
        default = next(target.defaults())
        plan = target.plan(default.of(default.family, default.params | changes))
        # Only NVIDIA's native_exp2 is known to be accurate enough.
        check_plan(queue, target, plan, lambda text: text.replace("NATIVE_EXP 1", "NATIVE_EXP 0"))


def test_every_family_is_right(queue):
    check_runs(queue)


@pytest.mark.system
def test_no_race_and_no_stray_access(tmp_path):
    command = ["oclgrind", "--data-races", "--max-errors", "5", "--log", tmp_path / "log"]
    command += [sys.executable, "-m", "tests.ops.kv_cache.test_families"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3])
    assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "log").read_text() == ""


def target_of(device, **shape):
    kernel = load_kernel("decode_attention")
    return Target(kernel, kernel.problem(shape), device)


def test_every_device_has_a_default_and_something_to_search():
    devices = [H100, INTEL_CPU, *map(device_of, PROFILES)]
    shapes = [(9, 3, 64, 1), (32, 4, 128, 8192), (28, 7, 128, 500), (8, 8, 256, 4096)]
    for device, (heads, group, d, n) in itertools.product(devices, shapes):
        assert target_of(device, heads=heads, group=group, d=d, n=n).obstacle() is None, device
    for device in (H100, INTEL_CPU, device_of("adreno-650")):
        assert any(s.sample(1, 0) for s in search_spaces(target_of(device, heads=9, d=64, n=512)))


@pytest.mark.system
def test_ptx_assembles_for_hopper_without_spills(tmp_path):
    target = target_of(H100, heads=32, group=4, d=128, rotary=128, n=4096, dtype="float16")
    plan = target.plan(next(target.defaults()))
    assert [step.kernel for step in plan.steps] == ["decode", "merge"]
    program = plan.steps[0].program._replace(
        options="-Dnative_exp2=__nvvm_ex2_approx_f"
    )  # libclc's fails
    assert assemble(program, tmp_path)[2] == 0


if __name__ == "__main__":
    check_runs(open_queue("oclgrind"))
