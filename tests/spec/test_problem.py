"""Problems as the keys of users' own dictionaries."""

import os
import pickle
import subprocess
import sys

from tuner import load_kernel


def test_a_problem_from_another_process_is_the_same_key():
    code = (
        "import pickle, sys, tuner;"
        "pickle.dump(tuner.load_kernel('gemm').problem(dict(m=1, n=2, k=3)), sys.stdout.buffer)"
    )
    environment = os.environ | {"PYTHONHASHSEED": "random"}
    sent = pickle.loads(subprocess.check_output([sys.executable, "-c", code], env=environment))
    assert sent in {load_kernel("gemm").problem({"m": 1, "n": 2, "k": 3})}
