"""The lookup rule, on a small kernel of its own and without OpenCL."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.devices import H100, INTEL_CPU
from tuner.runtime.table import Entry, Ranked
from tuner.runtime.table.distance import distance
from tuner.runtime.table.estimate import TRUST, score
from tuner.runtime.table.index import Index
from tuner.runtime.table.lookup import Choice, Selector
from tuner.spec.config import Config
from tuner.spec.declare import load_kernel
from tuner.spec.device import Device
from tuner.spec.plan import Target

GPU = Device(
    "NVIDIA H100",
    vendor="NVIDIA",
    compute_units=8,
    max_work_group_size=256,
    max_work_item_size_0=256,
)


def entry(n, *timed, device=GPU, **more):
    """`timed` holds (tile, nanoseconds), the winner first."""
    configs = tuple(Ranked(Config.of("scale", {"TILE": t}), "", ns, ns, 0, 1) for t, ns in timed)
    return Entry(device.model, device.driver, "scale", {"n": n, **more}, configs, None)


@pytest.fixture(scope="module")
def kernel():
    return load_kernel(Path(__file__).parents[2] / "cases/scale/scale.toml")


@pytest.fixture
def choose(kernel):
    def first(entries, n, device=GPU, **more):
        target = Target(kernel, kernel.problem({"n": n, **more}), device)
        choice = next(Selector(entries).choices(target))
        return choice.params["TILE"], choice.match

    return first


def test_an_empty_table_gives_the_default(choose):
    assert choose([], 1000) == (1, "default")


def test_a_tuned_problem_gets_its_winner_whatever_its_neighbours_promise(choose):
    table = [entry(1024, (64, 900), (16, 901)), entry(1025, (4, 1))]
    assert choose(table, 1024) == (64, "exact")


def test_an_illegal_winner_gives_way_to_its_runner_up(choose):
    small = replace(GPU, max_work_group_size=32)
    assert choose([entry(1024, (64, 900), (16, 950))], 1024, small) == (16, "exact")


def test_a_choice_takes_the_legal_tunings_of_its_fallback(tmp_path):
    source = Path(__file__).parents[2] / "cases/scale/scale.toml"
    key = 'mode = { choices = ["fast", "safe"], fallbacks = { safe = "fast" } }'
    text = source.read_text().replace("[problem]", f"[problem]\n{key}")
    text = text.replace('"scale.cl"', repr(str(source.with_suffix(".cl"))))
    text = text.replace('"../', f'"{source.parents[1].as_posix()}/')
    (tmp_path / "scale.toml").write_text(f'constraints = ["mode.fast or TILE < 64"]\n{text}')
    kernel = load_kernel(tmp_path / "scale.toml")

    def first(entries, n, mode):
        choice = next(
            Selector(entries).choices(Target(kernel, kernel.problem({"n": n, "mode": mode}), GPU))
        )
        return choice.params["TILE"], choice.match

    fast, safe = entry(1024, (64, 900), (16, 950), mode="fast"), entry(1024, (4, 990), mode="safe")
    assert first([fast], 1024, "safe") == first([fast], 2000, "safe") == (16, "nearest")
    assert first([fast, safe], 1024, "safe") == (4, "exact")
    assert first([safe], 1024, "fast") == (1, "default")


def test_a_neighbour_lends_its_winner_where_it_fits(choose):
    assert choose([entry(2048, (256, 900), (16, 1000))], 4096) == (256, "nearest")


def test_a_runner_up_is_taken_where_the_winner_would_idle_compute_units(choose):
    assert choose([entry(2048, (256, 900), (16, 1000))], 512) == (16, "nearest")


def test_a_runner_up_is_taken_where_the_winner_would_need_another_wave(choose):
    assert choose([entry(2048, (256, 900), (16, 1000))], 2049) == (16, "nearest")


def test_a_further_neighbour_wins_if_it_is_much_faster(choose):
    assert choose([entry(2048, (4, 4000)), entry(16384, (64, 8000))], 4096) == (64, "nearest")
    assert choose([entry(2048, (4, 1050)), entry(16384, (64, 8000))], 4096) == (4, "nearest")


def test_a_far_neighbour_lends_only_what_the_search_would_try(choose):
    assert choose([entry(1 << 20, (256, 900))], 8) == (1, "default")
    assert choose([entry(1 << 20, (256, 900), (4, 9000))], 8) == (4, "nearest")


def test_another_dtype_is_no_neighbour(choose):
    assert choose([entry(1024, (64, 900), dtype="float16")], 1024) == (1, "default")


def test_the_most_similar_device_lends_its_table(choose):
    h200, rtx = replace(GPU, name="NVIDIA H200"), replace(GPU, name="NVIDIA RTX 4090")
    amd = replace(GPU, name="gfx1100", vendor="AMD")
    table = [entry(1024, (t, 900), device=d) for t, d in ((4, amd), (16, rtx), (64, h200))]
    assert choose(table, 1024) == (64, "similar-device")
    assert choose(table[:2], 1024) == (16, "similar-device")
    assert choose(table[:1], 1024) == (1, "default")
    assert choose([*table, entry(4096, (256, 900))], 1024) == (256, "nearest")


def test_cpus_share_tables_within_a_vector_width(choose):
    cpu = replace(GPU, name="AMD EPYC", vendor="AMD", kind="cpu", vector_width=8)
    table = [entry(1024, (64, 900), device=cpu)]
    assert choose(table, 1024, replace(cpu, name="Xeon", vendor="Intel")) == (64, "similar-device")
    assert choose(table, 1024, replace(cpu, vector_width=16)) == (1, "default")


@pytest.mark.parametrize("device", [INTEL_CPU, H100], ids=["cpu", "gpu"])
def test_a_square_product_lends_nothing_to_a_thin_one(device):
    gemm = load_kernel("gemm")
    tuned, near, thin = (
        Target(gemm, gemm.problem({"m": m, "n": 700, "k": 2048}), device) for m in (35, 30, 2)
    )
    winner = Ranked(next(tuned.defaults()), "", 900, 900, 0, 1)
    table = Selector([Entry(device.model, "", "gemm", tuned.problem, (winner,), None)])
    assert next(table.choices(near)).match == "nearest"
    assert thin.objection(winner.config) is None
    assert next(table.choices(thin)) == Choice(next(thin.defaults()), "default")


def test_entries_of_an_older_declaration_are_passed_over(choose):
    gone = Ranked(Config.of("gone", {}), "", 1, 1, 0, 1)
    renamed = Ranked(Config.of("scale", {"BLOCK": 4}), "", 1, 1, 0, 1)
    table = [
        entry(1024)._replace(configs=(gone, renamed)),
        entry(1024, (64, 9), width=3),
        entry("many", (64, 9)),
        entry(1024, (64, 9))._replace(problem={}),
    ]
    assert choose(table, 1024) == choose(table, 1000) == (1, "default")


def test_a_new_source_or_driver_makes_a_winner_stale(kernel):
    old = entry(1024, (64, 900))
    current = old.configs[0]._replace(source_hash=kernel.families["scale"].source_hash)
    fresh = old._replace(configs=(current,))
    target = Target(kernel, kernel.problem({"n": 1024}), GPU)
    tables = ([fresh], [old], [fresh._replace(driver="older")])
    assert [next(Selector(t).choices(target)).stale for t in tables] == [False, True, True]


def test_the_order_of_a_table_does_not_matter(choose):
    rng = random.Random(0)
    table = [entry(n, (rng.choice([4, 16, 64]), 1000)) for n in range(4000, 4090)]
    answers = {choose(rng.sample(table, len(table)), 4094) for _ in range(10)}
    assert len(answers) == 1


@given(st.sets(st.integers(0, 2**31 - 1), max_size=30), st.integers(0, 2**31 - 1))
def test_the_index_agrees_with_a_plain_search(kernel, sizes, wanted):
    found = Index(kernel, [entry(n) for n in sizes]).nearest({"n": wanted}, 8)
    plain = sorted((distance(kernel, {"n": n}, {"n": wanted}), n) for n in sizes)[:8]
    assert [(gap, e.problem["n"]) for gap, e in found] == plain


@given(*[st.integers(1, 2**63 - 1)] * 5)
def test_scores_fit_in_63_bits(time_ns, device_time_ns, wanted, measured, gap):
    ranked = Ranked(Config.of("scale", {}), "", time_ns, device_time_ns, 0, 1)
    assert 0 <= score(ranked, wanted, measured, gap) < 2**63


@pytest.mark.parametrize(
    ("time_ns", "device_time_ns", "growth", "expected"),
    [
        (6500, 2000, 1, 6500),
        (6500, 2000, 2, 7000),
        (6500, 2000, 10, 21500),
        (41500, 40000, 0.5, 21500),
        (41500, 40000, 0.05, 6500),
    ],
)
def test_an_estimate_lets_6_us_of_launching_overlap_the_device(
    time_ns, device_time_ns, growth, expected
):
    ranked = Ranked(Config.of("scale", {}), "", time_ns, device_time_ns, 0, 1)
    assert score(ranked, round(1000 * growth), 1000, 0) == TRUST * expected


def test_on_a_cpu_a_borrowed_config_that_reads_b_twice_gives_way_to_the_default():
    gemm = load_kernel("gemm")
    vector, two_rows, narrower = (
        Target(gemm, gemm.problem({"m": m, "n": n, "k": 2048}), INTEL_CPU)
        for m, n in ((1, 1024), (2, 1024), (1, 768))
    )
    winner = Ranked(next(vector.defaults()), "", 1000, 1000, 0, 1)
    selector = Selector([Entry(INTEL_CPU.model, "", "gemm", vector.problem, (winner,), None)])
    assert next(selector.choices(narrower)).match == "nearest"
    assert two_rows.objection(winner.config) is None
    choice = next(selector.choices(two_rows))
    assert (choice.match, choice.params["THIN_ROWS"]) == ("default", 2)
