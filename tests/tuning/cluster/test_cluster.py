import json
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

import tuner
from tuner.tuning.cluster import relay
from tuner.tuning.cluster.cluster import Cluster

ROOT = Path(__file__).parents[3]
HEAT = ROOT / "examples/stencil/heat.toml"
FAULTY = ROOT / "tests/cases/faulty/faulty.toml"
SMALL = {"h": 64, "w": 64}


def searched(db):
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(db)) as connection:
        query = "SELECT params, status, device_id FROM measurements WHERE stage = 'search'"
        return connection.execute(query).fetchall()
    return []


def until(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


def start_tuning(fleet, trials):
    command = [sys.executable, "-m", "tuner", "tune", "--kernel", HEAT, "--shape", "h=64,w=64"]
    command += ["--cluster", fleet.address, "--workers", str(len(fleet.workers))]
    command += ["--trials", str(trials), "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def measuring(worker):
    return psutil.Process(worker.pid).children()


def test_four_workers_finish_although_one_is_killed(fleet, db):
    fleet.start({}, {}, {}, {})
    run = start_tuning(fleet, trials=16)
    until(lambda: len(searched(db)) >= 6 or run.poll() is not None)
    # The fastest workers may have measured that many before the last has a process.
    until(lambda: all(map(measuring, fleet.workers)) or run.poll() is not None)
    assert run.poll() is None, run.communicate()[1]
    before, orphans = searched(db), measuring(fleet.workers[1])
    fleet.workers[1].kill()
    out, err = run.communicate()

    assert run.returncode == 0, err
    assert "went away; the others go on" in err
    assert "Traceback" not in err
    rows, [winner] = searched(db), json.loads(out)
    assert len(rows) == len({params for params, *_ in rows}) == 16
    assert {row for row in before if row[1] != "started"} <= set(rows)
    assert sorted(status for _, status, _ in rows)[1:] == ["ok"] * 15
    assert winner["trials"]["ok"] + winner["trials"]["crashed"] == 16
    assert all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in orphans)
    assert not any(measuring(worker) for worker in fleet.workers if worker.poll() is None)


def pocl(units):
    """PoCL reports as many compute units as it is told to, and each count is another model."""
    counts = dict.fromkeys(("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"), str(units))
    return {"TUNER_DEVICE": "pocl", **counts}


@pytest.mark.system
def test_different_devices_are_tuned_side_by_side(fleet, db):
    fleet.start(pocl(1), pocl(2), {"TUNER_DEVICE": "no such device"})
    with pytest.warns(tuner.TunerWarning) as caught:
        winners = tuner.tune(HEAT, [SMALL], trials=6, cluster=fleet.client, workers=3)

    assert any("is left out: no device matches" in str(one.message) for one in caught)
    assert [winner["trials"]["ok"] for winner in winners] == [6, 6]
    order = [device for *_, device in searched(db)]
    assert len(set(order)) == 2
    assert len(set(order[:6])) == 2, "one device waited for the other to finish"
    assert fleet.client.status == "running"


@pytest.mark.system
def test_candidates_that_crash_or_hang_spare_the_dask_workers(fleet, db):
    fleet.start({}, {})
    [winner] = tuner.tune(FAULTY, trials=16, timeout=1, cluster=fleet.address, workers=2)
    assert winner["params"]["MODE"] == 0
    assert winner["trials"]["crashed"] == winner["trials"]["timeout"] == 2
    assert len(fleet.client.nthreads()) == 2


@pytest.mark.system
def test_an_interrupt_blames_no_candidate_and_leaves_no_process(fleet, db):
    fleet.start({}, {})
    run = start_tuning(fleet, trials=500)
    until(lambda: len(searched(db)) >= 4)
    run.send_signal(signal.SIGINT)
    _, err = run.communicate()
    assert run.returncode == 130, err
    assert {status for _, status, _ in searched(db)} == {"ok"}
    assert not any(map(measuring, fleet.workers))


@pytest.mark.system
def test_a_run_whose_last_worker_dies_fails_and_keeps_its_rows(fleet, db):
    fleet.start({})
    run = start_tuning(fleet, trials=500)
    until(lambda: len(searched(db)) >= 4)
    fleet.workers[0].kill()
    _, err = run.communicate()
    assert run.returncode == 1
    assert "every worker has gone away" in err
    assert "Traceback" not in err
    assert sum(status == "ok" for _, status, _ in searched(db)) >= 3


@pytest.mark.system
def test_a_process_ends_when_its_tuner_stops_renewing_it(fleet):
    fleet.start({})
    with Cluster(fleet.client) as cluster:
        [address] = cluster.workers(1)
        cluster.call(address, relay.relay_open, "forgotten", 2.0, limit=60)
        assert measuring(fleet.workers[0])
    until(lambda: not measuring(fleet.workers[0]), seconds=30)


def test_a_bad_address_is_bad_input(db, tmp_path):
    with pytest.raises(tuner.InputError, match="such as tcp://"):
        tuner.tune(HEAT, cluster="head")
    with pytest.raises(tuner.InputError, match="no scheduler file"):
        tuner.tune(HEAT, cluster=tmp_path / "scheduler.json")
    assert not db.exists()
