"""The configs that a GPU's search starts from."""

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
