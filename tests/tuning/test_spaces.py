"""The configs that a GPU's search starts from."""

import math

import pytest

from tests.devices import H100
from tuner import load_kernel
from tuner.spec.plan import Target
from tuner.tuning.spaces import cheapest, search_space


def cheapest_of(family, count, **keys):
    gemm = load_kernel("gemm")
    target = Target(gemm, gemm.problem({"dtype": "float16", "trans_b": 1, **keys}), H100)
    declared = target.families[family]
    configs = cheapest(target, search_space(target, declared), count)
    return [(one.params, target.scope(one), target.scope(one)(declared.cost)) for one in configs]


def test_the_cheapest_tile_fills_its_last_wave():
    (params, scope, _), *_ = cheapest_of("wgmma", 1, m=3072, n=3072, k=768)
    assert scope["tiles"] / (scope["waves"] * H100.compute_units) > 0.95
    assert (params["SPLITS"], params["IN_FLIGHT"]) == (1, 1)


def test_each_has_another_cost_and_a_deep_product_is_split():
    found = cheapest_of("tma", 4, m=128, n=128, k=16384)
    costs = [cost for _, _, cost in found]
    assert len(costs) == 4 and costs == sorted(set(costs))
    assert all(params["SPLITS"] > 1 for params, _, _ in found)


def test_a_family_that_is_not_searched_offers_nothing():
    assert cheapest_of("dot", 4, m=512, n=512, k=512) == []


@pytest.mark.parametrize("name", ["quantized_gemm", "gemm_int8"])
@pytest.mark.parametrize(("m", "n"), [(256, 9216), (512, 11008), (1024, 1536), (2048, 3072)])
def test_hoppers_quantised_defaults_leave_few_compute_units_idle(name, m, n):
    kernel, dtype = load_kernel(name), "int8" if "int8" in name else "float16"
    target = Target(kernel, kernel.problem({"m": m, "n": n, "k": 4096, "dtype": dtype}), H100)
    waves = target.scope(next(target.defaults()))["tiles"] / H100.compute_units
    assert waves / math.ceil(waves) > 0.7
