import os
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.devices import H100
from tuner import load_kernel
from tuner.spec.cases import make_case
from tuner.spec.plan import Target
from tuner.tuning.measure.locks import DeviceBusy, device_turn
from tuner.tuning.measure.measurer import Measurer
from tuner.tuning.measure.outcome import Rejected
from tuner.tuning.measure.runner import Clock, Runner


def timed(endpoint, wall, device):
    runner = Runner(endpoint, lambda program: None, 1 << 20)
    runner.clock = Clock(True, 1e-6, 1000)
    return runner._run(SimpleNamespace(run=lambda repeats, timeout: (wall, device)), len(device), 1)


def test_sound_event_times_are_used(endpoint):
    assert timed(endpoint, 9000, [3000, 4000]) == [3e-6, 4e-6]


@pytest.mark.parametrize("device", [[0, 4000], [-5, 4000], [10**12, 4000]])
def test_impossible_event_times_give_way_to_the_wall_clock(endpoint, device):
    """Fault: a broken timer picks the winner.
    Guard: tuner/tuning/measure/runner.py, tuner/tuning/search/tracker.py,
    tuner/runtime/table/jsonfile.py.
    """
    assert timed(endpoint, 9000, device) == [4.5e-6]


def test_a_candidate_without_any_time_is_rejected(endpoint):
    with pytest.raises(Rejected):
        timed(endpoint, 0, [0])


def short_product(endpoint):
    gemm = load_kernel("gemm")
    target = Target(gemm, gemm.problem(dict.fromkeys("mnk", 16)), endpoint.device)
    return target.plan(next(target.defaults())), make_case(target)


def test_short_runs_are_timed_in_batches_behind_a_delay(endpoint):
    plan, case = short_product(endpoint)
    with Measurer([endpoint], 1) as measurer, measurer.runner() as runner:
        assert len(runner.sample(plan, case, 10, 1e-5)) == 30
        rounds = runner.clock.rounds
        runner.clock = runner._queued_clock(rounds, runner.spin(rounds)[0])
        assert runner.clock.launch_cost_s > 0 and runner.clock.delay_rounds > 0
        batches = runner.sample(plan, case, 10, 1e-5)
        assert len(batches) == 3 and min(batches) > 0
        assert len(runner.sample(plan, case, 10, 1e-5, runs=7)) == 7
        assert len(runner.sample(plan, case, 10, 1.0)) == 1


def test_a_gpu_worker_that_cannot_queue_is_timed_by_events(endpoint, monkeypatch):
    with Measurer([endpoint], 1) as measurer:
        (runner,), request = measurer.runners, measurer.runners[0].session.request
        asked = []

        def renamed(commands, timeout):
            asked.extend(command[0] for command in commands)
            return request([(c[0].replace("queue", "other"), *c[1:]) for c in commands], timeout)

        monkeypatch.setattr(runner.session, "request", renamed)
        runner.endpoint = replace(endpoint, device=H100)
        assert runner.clock.launch_cost_s > 0 and runner.clock.delay_rounds == 0
        assert "queue" in asked


def test_two_tuners_take_turns_on_a_device(endpoint):
    log = []

    def tuner(name):
        for _ in range(8):
            with device_turn(endpoint):
                log.append(name)
                time.sleep(0.03)
                log.append(name)

    threads = [threading.Thread(target=tuner, args=(name,)) for name in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert log[::2] == log[1::2], "turns overlapped"
    assert set(log[:16]) == {"a", "b"}, "one tuner kept the device to the end"


def test_the_wait_for_a_device_ends_at_the_deadline(endpoint):
    with device_turn(endpoint), pytest.raises(DeviceBusy, match="another tuner holds"):
        device_turn(endpoint, time.monotonic() + 0.01).__enter__()
    with device_turn(endpoint, time.monotonic() - 1):  # a free device is never refused
        pass


def test_every_user_takes_the_same_lock(endpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    tmp_path.chmod(0o1777)
    usual = os.umask(0o077)
    try:
        for user in ("ann", "bob"):
            monkeypatch.setenv("LOGNAME", user)
            with device_turn(endpoint):
                (lock,) = tmp_path.rglob("*.lock")
                assert (lock.parent, lock.stat().st_mode & 0o777) == (tmp_path, 0o666)
            with suppress(OSError):  # only root can make them another's
                for path in tmp_path.iterdir():
                    os.chown(path, 4321, 4321)
    finally:
        os.umask(usual)
