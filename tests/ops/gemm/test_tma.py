"""GEMM's family for Hopper's tensor memory accelerator, as far as it can be tested without one."""

import pytest

from tests.devices import H100
from tests.ops.nvidia import assemble
from tuner import load_kernel
from tuner.spec.config import Config
from tuner.spec.plan import Target

GEMM = load_kernel("gemm")
LARGE = {"m": 4096, "n": 4096, "k": 4096}
HALVES, TF32 = {"dtype": "float16"}, {"math": "tf32"}


def plan_of(keys, call=None, **params):
    target = Target(GEMM, GEMM.problem(LARGE | keys), H100, call)
    default = next(config for config in target.defaults() if config.family == "tma")
    return target.plan(Config.of("tma", default.params | params))


@pytest.mark.parametrize(
    ("keys", "kernels"),
    [
        (TF32, ["tensor"]),
        (TF32 | {"trans_b": 1}, ["tensor"]),
        (TF32 | {"trans_a": 1}, ["repack", "tensor"]),
        (HALVES | {"trans_a": 1}, ["tensor"]),
        (HALVES | {"n": 4100}, ["repack", "tensor"]),
    ],
)
def test_an_operand_is_repacked_only_if_it_cannot_be_read_in_place(keys, kernels):
    assert [step.kernel for step in plan_of(keys).steps] == kernels


def test_each_work_group_has_room_for_two_aligned_tensor_maps():
    plan = plan_of(HALVES)
    groups = plan.steps[-1].global_size[0] // plan.steps[-1].local_size[0]
    assert groups == H100.compute_units
    assert plan.scratch["maps"].bytes >= 2 * 128 * groups + 127


@pytest.mark.system
@pytest.mark.parametrize(
    ("keys", "call", "params"),
    [
        (HALVES, None, {}),
        (HALVES | {"trans_b": 1}, {"bias_axis": 1, "activation": 1}, {"MT": 2, "NT": 14}),
        (TF32, None, {}),
    ],
)
def test_it_assembles_with_its_products_in_flight(keys, call, params, tmp_path):
    report, _, spills = assemble(plan_of(keys, call, **params).steps[-1].program, tmp_path)
    assert spills == 0
    assert "injected" not in report and "serialized" not in report
