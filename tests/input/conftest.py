import pytest
from typer.testing import CliRunner

from tests.input import samples
from tuner.cli import app


@pytest.fixture
def write(tmp_path):
    """Write a file into a folder with an awkward name, beside a kernel's source and reference."""
    (folder := tmp_path / "Zoë's [new] files").mkdir()

    def write(name, content):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    write("scale.cl", samples.SOURCE)
    write("reference.py", "def scale(x, a):\n    return a * x\n")
    return write


@pytest.fixture
def command(db):
    """Run the command line in this process, and return what it says on standard error."""

    def run(*args, status=0):
        done = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
        assert done.exit_code == status, done.stderr
        return done.stderr

    return run
