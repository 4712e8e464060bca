"""Random configs of every family, on random formats, shapes and epilogues.

Run as a script under `oclgrind`, this file checks those of the families that it is given.
"""

import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.devices import H100, INTEL_CPU
from tests.mobile.phones import device_of
from tests.ops.attention.test_oclgrind import without_ptx
from tests.ops.nvidia import assemble
from tuner import DeviceError, load_kernel
from tuner.runtime.opencl import programs
from tuner.runtime.opencl.drivers import describe
from tuner.runtime.opencl.queues import open_queue
from tuner.runtime.probing.probe import probe
from tuner.runtime.table.lookup import Choice
from tuner.spec.plan import Target
from tuner.tuning.spaces import search_space, search_spaces

KERNEL = load_kernel("quantized_gemm")
PORTABLE = ["cpu", "gemv", "tiled", "plain"]
RUNS = int(os.environ.get("TUNER_TEST_EXAMPLES", "2"))
HALVES = """
uint fma_halves(const uint a, const uint b, const uint c) {
#define UNPACK(pair) vload_half2(0, (const half*)&pair)
    const float2 sum = fma(UNPACK(a), UNPACK(b), UNPACK(c));
    return pack_halves(sum.x, sum.y);
}
"""


def random_target(rng, device, run, most, **fixed):
    """Each pair of runs has both modes of math, and the pairs take turns at both widths."""
    unit = int(rng.choice([1, 32]))
    keys = {"m": rng.integers(1, most // 3), "n": rng.integers(1, most)}
    keys |= {"k": unit * rng.integers(1, 6 * most // unit), "bits": 4 << run // 2 % 2}
    keys |= {name: rng.integers(2) for name in ("symmetric", "float_scales")}
    keys |= {
        "block": rng.choice([0, 16, 32, 32, 48, 96, 128]),
        "math": ["default", "int8"][run % 2],
    }
    call = {name: int(rng.integers(2)) for name in ("has_beta", "has_bias", "has_residual")}
    call["activation"] = int(rng.choice([0, 1, 4]))
    call["gate"] = 4 * (run % 3 == 1)
    if rng.integers(2):
        call |= {"a_offset": 1, "c_offset": 3, "lda": 2 * int(keys["k"]) + 5}
    problem = KERNEL.problem(keys | {"dtype": rng.choice(["float32", "float16"])} | fixed)
    return Target(KERNEL, problem, device, call)


def is_small(params):
    """Large tiles only take longer to compile and to simulate."""
    get = lambda name: params.get(name, 1)  # noqa: E731
    if "MT" not in params:
        return get("ROWS") * get("NV") <= 4
    blocks = get("WARPS_M") * get("SLICES") * get("MT") * get("NT")
    return blocks <= (32 if (get("WARPS_M"), get("NT")) == (4, 8) else 8)


def with_stand_ins(source):
    source = re.sub(r"#define LOP3 1", "#define LOP3 0", source)
    source = re.sub(r"const uint (k_tile|to|line)\b", r"const size_t \1", source)
    own = r'^#line \d+ "[^"]*tensor_ptx.cl"\n(?s:.*?)(?=^#line)'
    head, *rest = re.split(own, source, flags=re.MULTILINE)
    return without_ptx(head + "".join(rest[:-1]) + HALVES + rest[-1]) if rest else source


def check(queue, family, target, rng, rewrite=lambda source: source):
    def build(program):
        return programs.build(queue.context, queue.device, rewrite(program.source), "", ())

    space = search_space(target, KERNEL.families[family], searched=False)
    config = next(c for c in space.sample(500, int(rng.integers(2**32))) if is_small(c.params))
    print(target, target.call, config, flush=True)
    assert probe(target, Choice(config, "exact"), queue.context, queue.device, build)


@pytest.mark.parametrize("family", PORTABLE)
def test_any_config_on_any_problem(queue, family):
    rng, first = np.random.default_rng(list(family.encode())), 2 * PORTABLE.index(family)
    for run in range(first, first + RUNS):
        check(queue, family, random_target(rng, describe(queue.device), run, 90), rng)


@pytest.mark.system
def test_the_fallback_takes_eight_bits_in_a_group_that_passes_the_edge(queue):
    """With AVX2, Intel's runtime gives the rolled loop a wild address here."""
    problem = KERNEL.problem({"m": 10, "n": 10, "k": 288, "bits": 8})
    check(queue, "plain", Target(KERNEL, problem, describe(queue.device)), np.random.default_rng(0))


def test_halves_are_read_and_written_at_odd_addresses(queue):
    rng = np.random.default_rng(0)
    target = random_target(rng, describe(queue.device), 1, 90, dtype="float16", math="default")
    assert target.call["a_offset"] == 1
    check(queue, "plain", target, rng)


def test_the_check_of_int8_fails_a_kernel_that_does_not_quantise(queue):
    rng = np.random.default_rng(0)
    target = random_target(rng, describe(queue.device), 1, 90, dtype="float16")
    with pytest.raises(DeviceError, match="wrong elements"):
        check(queue, "plain", target, rng, lambda text: text.replace("INT8 1", "INT8 0"))


@pytest.mark.system
@pytest.mark.parametrize("families", [PORTABLE, ["mma", "wgmma"]], ids=["portable", "tensor"])
def test_right_with_no_race_and_no_stray_access_under_oclgrind(families, tmp_path):
    command = ["oclgrind", "--max-errors", "5", "--log", tmp_path / "log"]
    # The stand-ins' own barriers would hide any race.
    command += ["--data-races"] if families == PORTABLE else ["--local-mem-size", "262144"]
    command += [sys.executable, "-m", "tests.ops.quantized_gemm.test_families", *families]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3])
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(done.stdout.splitlines()) == RUNS * len(families)
    assert (tmp_path / "log").read_text() == ""


@pytest.mark.system
@pytest.mark.parametrize(
    ("m", "math", "instruction"),
    [
        (1, "default", "lop3"),
        (1, "int8", "dp4a"),
        (16, "default", "mma.sync"),
        (512, "default", "wgmma.mma"),
    ],
)
def test_ptx_assembles_for_hopper_without_spills(m, math, instruction, tmp_path):
    problem = KERNEL.problem({"m": m, "n": 14336, "k": 4096, "dtype": "float16", "math": math})
    target = Target(KERNEL, problem, H100)
    (step,) = target.plan(next(target.defaults())).steps
    report, stack, spills = assemble(step.program, tmp_path)
    assert stack <= 8 and spills == 0  # libclc stores halves through memory
    assert "serialized" not in report
    assert instruction in (tmp_path / "kernel.ptx").read_text()


@pytest.mark.parametrize(
    ("device", "families"),
    [
        (H100, ["gemv", "mma", "wgmma"]),
        (replace(H100, nv_arch=86), ["gemv", "mma", "mma"]),
        (replace(H100, nv_arch=61), ["gemv", "gemv", "tiled"]),
        (device_of("adreno-650"), ["gemv", "gemv", "tiled"]),
        (INTEL_CPU, ["cpu"] * 3),
    ],
)
def test_each_device_has_a_default_and_a_search_for_few_rows_and_for_many(device, families):
    for m, family in zip((1, 16, 512), families, strict=True):
        for n, k, bits in [(576, 1536, 4), (4096, 14336, 8), (28672, 4096, 4)]:
            shape = {"m": m, "n": n, "k": k, "bits": bits, "dtype": "float16"}
            target = Target(KERNEL, KERNEL.problem(shape), device)
            assert next(target.defaults()).family == family, shape
        assert any(space.sample(1, 0) for space in search_spaces(target))


if __name__ == "__main__":
    simulator, generator = open_queue("oclgrind"), np.random.default_rng(0)
    for name in sys.argv[1:]:
        for turn in range(RUNS):
            if "mma" in name:
                drawn = random_target(generator, H100, turn + 1, 48, dtype="float16")
                check(simulator, name, drawn, generator, with_stand_ins)
            else:
                own = replace(describe(simulator.device), kind="cpu")
                check(simulator, name, random_target(generator, own, turn, 24), generator)
