"""Runs compilers and the programs that they make."""

import os
import runpy
import subprocess
from types import SimpleNamespace

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
SANITIZE = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def run(*command, status=0, env=None, **options):
    environment = os.environ | (env or {})
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, env=environment, **options)
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-6000:]
    return done


class Export:
    """An exported folder, built by its own CMake project without a warning."""

    def __init__(self, folder, build, *definitions, flags=("-O2",)):
        self.folder, self.build, self.flags = folder, build, list(flags)
        settings = [f"-DCMAKE_C_FLAGS={' '.join([*STRICT, *flags])}", "-DCMAKE_BUILD_TYPE=None"]
        run("cmake", "-S", folder, "-B", build, *settings, *definitions)
        run("cmake", "--build", build, "--parallel", 2)
        self.library = build / "libopencl_tuner.so"
        self.python = SimpleNamespace(**runpy.run_path(str(folder / "python" / "opencl_tuner.py")))

    def program(self, source):
        """Build a program against the public header and the shared library."""
        path = self.build / source.stem
        linking = [self.library, f"-Wl,-rpath,{self.build}", "-pthread", "-ldl", "-lm"]
        includes = f"-I{self.folder / 'include'}"
        run("cc", "-std=c99", *STRICT, *self.flags, includes, source, "-o", path, *linking)
        return path
