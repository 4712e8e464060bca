import math
from collections import Counter
from types import SimpleNamespace

import pytest

from tuner.cli import progress
from tuner.tuning.options import Options


@pytest.mark.parametrize(("trials", "start"), [(0, "0 tried;"), (4, "0:30 left, 1 tried;")])
def test_the_time_left_is_shown_only_where_it_can_be_reckoned(trials, start, monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(progress, "time", clock)
    task = SimpleNamespace(
        options=Options(trials),
        trials=Counter(ok=trials // 4),
        target=SimpleNamespace(device=SimpleNamespace(model="a device")),
        **dict.fromkeys(("exhausted", "best", "flops")),
    )
    display = progress.ProgressDisplay()
    display.started([task], math.inf)
    clock.monotonic = lambda: 10.0
    display.confirming(task)
    assert capsys.readouterr().err.splitlines()[-1].startswith(start)
