"""`tuner portfolio`: which layers it measures, which configs it keeps, and what it stores."""

import numpy as np
import pytest

import tuner
from tests.devices import H100, INTEL_CPU
from tuner.interop.workload import read_workload
from tuner.runtime.database.reader import read_entries
from tuner.runtime.table import Entry, Ranked, jsonfile
from tuner.spec.config import Config
from tuner.spec.layer import Layer
from tuner.spec.plan import Target
from tuner.tuning import portfolio
from tuner.tuning.measure import measurer as measurer_module
from tuner.tuning.measure.measurer import Measurer
from tuner.tuning.options import Options
from tuner.tuning.run import Observer
from tuner.tuning.store.database import Store


def squares(*sizes, **keys):
    gemm = tuner.load_kernel("gemm")
    return [Layer(gemm, gemm.problem({"m": s, "n": s, "k": s, **keys})) for s in sizes]


def row(size, dtype="float32", **times):
    by_time = sorted(times.items(), key=lambda pair: pair[1])
    configs = tuple(Ranked(Config.of(name, {}), "", ns, ns, 0, 1) for name, ns in by_time)
    return Entry(H100.model, "", "gemm", {"m": size, "dtype": dtype}, configs, None)


def families(rows):
    return ["".join(one.config.family for one in entry.configs) for entry in rows]


def test_the_best_all_round_column_comes_first_and_then_its_complement():
    loss = np.array([[0, 1, 9, 1], [9, 1, 0, 2], [9, 2, 0, 2]])
    assert [*portfolio.cover(loss)] == [(1, 4 / 3), (2, 1 / 3), (0, 0), (3, 0)]


def test_the_first_layers_stand_for_each_cluster_and_each_dtype():
    layers = squares(30, 32, 34, 36, 38, 900, 1000, 1100) + squares(64, 64, dtype="float16")
    order = [(one.problem["m"], one.problem["dtype"]) for one in portfolio.sample(layers, H100)]
    assert order[1:3] == [(64, "float16"), (1000, "float32")]
    assert order[0][0] < 40
    assert len(order) == 9


def test_only_a_desktop_gpu_gets_the_heaviest_layers():
    layers = squares(0, 64, 4096)
    assert [one.problem["m"] for one in portfolio.sample(layers, INTEL_CPU)] == [64]
    assert {one.problem["m"] for one in portfolio.sample(layers, H100)} == {64, 4096}
    with pytest.raises(tuner.InputError, match="more than 4e"):
        portfolio.sample(layers[::2], INTEL_CPU)


def test_the_built_in_layers_come_in_both_layouts():
    layers = list(portfolio.in_every_layout(read_workload("common-layers")))
    assert {(one.kernel.name, one.problem.get("layout")) for one in layers} == {
        ("gemm", None),
        ("conv2d", "nchw"),
        ("conv2d", "nhwc"),
    }


def test_a_config_stays_only_if_it_gains_over_the_others():
    rows = [row(1, a=1000, b=999, c=3000), row(2, a=1000, b=1100), row(3, a=1500, c=1000)]
    assert families(portfolio.keep_portfolio(rows)) == ["a", "a", "c"]
    other_dtype = row(1, "float16", a=1000, b=999)
    assert families(portfolio.keep_portfolio([*rows, other_dtype]))[-1] == "b"


def test_a_layer_that_the_portfolio_misses_keeps_its_winner():
    rows = [*(row(size, a=1000) for size in range(500)), row(500, b=1000, c=1001)]
    assert families(portfolio.keep_portfolio(rows))[-2:] == ["a", "b"]


def test_unseen_shapes_run_the_portfolio_and_a_faster_stored_winner_stays(
    command, db, endpoint, tmp_path
):
    (workload := tmp_path / "layers.csv").write_text("m,n,k\n32,32,32\n40,48,56\n64,48,32\n")
    words = ["portfolio", "--kernel", "gemm", "--workload", workload, "--dtype", "float32"]
    winners = command(*words, "--time", "10s", "--json")
    stored = read_entries(db)
    assert 1 <= len(winners) == len(stored)
    assert all(one["time_s"] > 0 and one["default_time_s"] > 0 for one in winners)

    d = tuner.Dispatcher()
    choice = d.lookup("gemm", m=44, n=44, k=44)
    assert choice.match == "nearest"
    assert choice.config in {one.config for entry in stored for one in entry.configs}
    a = np.arange(44 * 44, dtype=np.float32).reshape(44, 44) % 7
    assert np.array_equal(d.gemm(a, a), a @ a)

    unbeaten = [e._replace(configs=(e.configs[0]._replace(time_ns=1),)) for e in stored]
    with Store(db) as store:
        for entry in unbeaten:
            store.set_winner(entry)
    assert " of 3 layers" in command(*words, "--time", "1s")
    assert all(entry in read_entries(db) for entry in unbeaten)


def test_a_gpus_layers_are_timed_side_by_side(endpoint, monkeypatch):
    for module in (portfolio, measurer_module):
        monkeypatch.setattr(module, "is_exclusive", lambda endpoints: False)
    layers, counts = squares(16, 24, 32, 40), []
    rows = portfolio.tune_portfolio(
        layers, endpoint, Options(time=6), Observer(), lambda done, _: counts.append(done)
    )
    assert sorted(one.problem["m"] for one in rows) == [16, 24, 32, 40]
    assert max(counts) == 4


def test_a_shipped_winner_competes_as_the_default(endpoint, tmp_path, monkeypatch):
    (layer,), device = squares(32), endpoint.device
    target = Target(layer.kernel, layer.kernel.canonical(layer.problem), device)
    shipped = Ranked([*target.defaults()][1], "", 1000, 1000, 0, 1)
    entry = Entry(device.model, device.driver, "gemm", dict(target.problem), (shipped,), None)
    (tmp_path / "table.json").write_text(jsonfile.dumps([entry]))
    monkeypatch.setenv("TUNER_SHIPPED_TABLES", str(tmp_path))
    with Measurer([endpoint], 1) as measurer:
        timed = portfolio._time_on(target, [], measurer, portfolio._TAKING_TURNS)
    assert {one.config for one in timed.configs} <= {shipped.config, next(target.defaults())}
    assert timed.default_time_ns == {r.config: r.time_ns for r in timed.configs}[shipped.config]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--dtype", "flaot32"], "float32"),
        (["--time", "soon"], "such as 90s"),
        (["--workload", "common-layer"], "common-layers"),
    ],
)
def test_bad_options_are_refused_before_any_tuning(words, message, command, db):
    assert message in command("portfolio", *words, status=2)
    assert not db.exists()
