import sqlite3
from contextlib import closing

import pytest

SOURCE = """
__kernel void twice(const int n, const int work, __global const float* x, __global float* y) {
    const int i = get_global_id(0);
    if (i >= n) return;
    volatile int idle = 0;
    for (int turn = 0; turn < work; turn++) idle += turn;
    y[i] = RESULT;
}
"""

DECLARATION = """
name = "twice"
source = "twice.cl"
reference = "reference.py:double"
flops = "n"
{top}
[problem]
n = 2048
[arguments]
x = {{ dtype = "float32", shape = ["n"] }}
y = {{ dtype = "float32", shape = ["n"], output = true }}
[parameters]
WORK = {{ values = {work}, macro = false }}
{parameters}
[[launch]]
kernel = "twice"
args = ["n", "WORK", "x", "y"]
global = ["n"]
local = [16]
{bottom}
"""


@pytest.fixture
def declare(tmp_path):
    """Write a kernel whose time grows with WORK. The first value of WORK is its default."""

    def write(work, result="2 * x[i]", top="", parameters="", bottom=""):
        (tmp_path / "twice.cl").write_text(SOURCE.replace("RESULT", result))
        (tmp_path / "reference.py").write_text("def double(x):\n    return {'y': 2 * x}\n")
        path = tmp_path / "twice.toml"
        text = DECLARATION.format(work=list(work), top=top, parameters=parameters, bottom=bottom)
        path.write_text(text)
        return path

    return write


@pytest.fixture
def query(db):
    def run(sql, *args):
        with closing(sqlite3.connect(db, timeout=60)) as connection, connection:
            return connection.execute(sql, args).fetchall()

    return run
