import sys

import pytest

from tuner.errors import DeviceError, InputError
from tuner.measure.endpoint import choose_endpoint
from tuner.measure.remote import parse_remote


@pytest.fixture(autouse=True)
def usual_settings(monkeypatch):
    monkeypatch.delenv("TUNER_SSH", raising=False)
    monkeypatch.delenv("TUNER_AGENT", raising=False)


@pytest.mark.parametrize(
    ("spec", "start", "end", "which"),
    [
        ("adb:", ["adb", "shell", "-T"], "exec /data/local/tmp/opencl-tuner-agent", ""),
        (" ADB:Pixel:5555#mali ", ["adb", "-s", "Pixel:5555"], "-agent", "mali"),
        ("ssh:me@board#1", ["ssh", "-T"], "me@board exec ./.cache/opencl-tuner/agent", "1"),
        ("exec:'my agent' --x '#1'", ["my agent", "--x"], "#1", ""),
    ],
)
def test_a_device_becomes_a_command(spec, start, end, which):
    transport, wanted = parse_remote(spec)
    assert transport.command[: len(start)] == start and " ".join(transport.command).endswith(end)
    assert wanted == which


@pytest.mark.parametrize("spec", [None, 0, "gpu", "Adreno 650"])
def test_other_devices_are_local(spec):
    assert parse_remote(spec) is None


@pytest.mark.parametrize("spec", ["ssh:", "ssh:-V", "exec:", "exec:#cpu", "exec:'open"])
def test_a_malformed_device_is_bad_input(spec):
    with pytest.raises(InputError):
        parse_remote(spec)


def test_a_command_that_is_no_agent_is_named(tmp_path):
    with pytest.raises(DeviceError, match="cannot start"):
        choose_endpoint(f"exec:{tmp_path / 'absent'}")
    with pytest.raises(DeviceError, match=r"(?s)no such thing.*tuner agent --output"):
        choose_endpoint(f"exec:{sys.executable} -c 'raise SystemExit(\"no such thing\")'")
