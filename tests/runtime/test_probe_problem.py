"""A probe is small, and needs no program but the call's own."""

import pytest

from tests.devices import H100
from tuner.runtime.binder import Binder
from tuner.runtime.opencl import prefetch
from tuner.runtime.opencl.drivers import describe
from tuner.runtime.probing.probe_problem import probe_problem
from tuner.runtime.table import Entry, Ranked
from tuner.runtime.table.lookup import Selector
from tuner.spec.config import Config
from tuner.spec.declare import load_kernel
from tuner.spec.plan import Target

CONV = {"n": 32, "c": 96, "h": 112, "w": 112, "k": 96, "r": 3, "s": 3, "pad": 1}
VIEW = {"lda": 5003, "a_offset": 10**7 + 1, "has_beta": 1, "bias_axis": 1, "activation": 3}


@pytest.mark.parametrize(
    ("name", "shape", "call"),
    [
        ("gemm", {"m": 4096, "n": 4096, "k": 4096}, None),
        ("gemm", {"m": 1000, "n": 1001, "k": 999}, VIEW),
        ("gemm", {"m": 8, "n": 8, "k": 8}, VIEW),
        ("gemm", {"m": 1, "n": 11008, "k": 4096, "trans_b": 1}, None),
        ("gemm", {"m": 128, "n": 128, "k": 64, "batch": 384}, None),
        ("conv2d", CONV, {"has_bias": 1, "activation": 1}),
        ("conv2d", {**CONV, "groups": 96, "stride": 2}, None),
    ],
)
def test_a_large_call_shrinks_to_the_same_programs(queue, name, shape, call):
    kernel = load_kernel(name)
    target = Target(kernel, kernel.problem(shape), describe(queue.device), call)
    plan = target.plan(next(target.defaults()))
    small, its_plan = probe_problem(target, plan)
    assert its_plan.programs == plan.programs
    assert sum(layout.extent for layout in small.layouts.values()) < 2**22
    assert kernel.count_flops(small.problem) < 2**29


@pytest.mark.parametrize(
    ("listed", "macro", "n", "probed"),
    [
        ([], "dtype.float16", 2**20, 2**20),
        ([], "dtype.float16", 2**25, None),
        ([1, 5000, 2**19], "dtype.float16", 2**25, 5000),
        ([2**19, 2**21], "dtype.float16", 2**20, 2**19),
        ([5000], "dtype.float16", 9000, 9000),
        ([5000], "n", 2**20, 2**20),
    ],
)
def test_no_size_is_made_up_for_a_users_kernel(queue, scale, tmp_path, listed, macro, n, probed):
    """Fault: the probe runs a user's kernel at a size that it was not written for.
    Guard: tuner/runtime/probing/probe_problem.py.
    """
    shapes = ", ".join(f"{{ n = {size} }}" for size in listed)
    text = scale.read_text().replace('"dtype.float16"', f'"{macro}"')
    text = text.replace("../faulty", scale.parent.as_posix() + "/../faulty")
    (tmp_path / scale.name).write_text(f"default_shapes = [{shapes}]\n" * bool(listed) + text)
    (tmp_path / "scale.cl").write_text(scale.with_suffix(".cl").read_text())
    kernel = load_kernel(tmp_path / scale.name)
    target = Target(kernel, kernel.problem({"n": n, "dtype": "float16"}), describe(queue.device))
    found = probe_problem(target, target.plan(next(target.defaults())))
    assert (found and dict(found[0].problem)) == (probed and {"n": probed, "dtype": "float16"})


def test_a_first_call_compiles_only_its_plan_and_a_second_process_nothing(cache, python):
    code = """
assert "pyopencl" not in sys.modules
from unittest.mock import Mock
from tuner.runtime import engine
engine.launcher = spy = Mock(wraps=engine.launcher)
d, a = tuner.Dispatcher(), np.ones((3, 2000), "f4")
assert (d.gemm(a, np.ones((2000, 700), "f4"), activation="gelu") == 2000).all()
print(d.compiled, [name for name in ("scipy", "optuna", "sqlalchemy") if name in sys.modules])
print(len(set(spy.call_args.args[1].plan.programs)))"""
    cold, needed = python(code).stdout.splitlines()
    assert cold == f"{needed} []"
    assert python(code).stdout.startswith("0 []")


def test_a_flag_that_the_call_switches_off_stays_off():
    kernel = load_kernel("norm")
    target = Target(kernel, kernel.problem({"outer": 3072, "n": 768}), H100, {"has_bias": 0})
    small, _ = probe_problem(target, target.plan(next(target.defaults())))
    assert small.problem["outer"] < 3072
    assert "bias" not in small.layouts


def test_the_programs_of_a_large_fixed_shapes_probe_compile_side_by_side(queue, cache, monkeypatch):
    kernel, device = load_kernel("conv2d"), describe(queue.device)
    target = Target(kernel, kernel.problem(CONV), device)
    default = next(one for one in target.defaults() if "FIXED" in one.params)
    fixed = Config.of(default.family, default.params | {"FIXED": 1})
    binder, ahead = Binder(queue, device, probing=True), []
    binder.selector = Selector(
        [Entry(device.model, "", "conv2d", target.problem, (Ranked(fixed, "", 1, 1, 0, 1),), None)]
    )
    monkeypatch.setattr(prefetch, "prefetch", lambda _, programs, build: ahead.append({*programs}))
    binder.prefetch([target])
    assert binder.bind(target).choice.config == fixed
    binder.prefetch([target])
    assert len(ahead[0]) == binder.cache.compiled
    assert ahead[0] > ahead[1] == {*target.plan(fixed).programs}
