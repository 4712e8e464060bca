"""Compiles a program for Hopper without the GPU."""

import re
import subprocess


def assemble(program, folder):
    """Return ptxas's report, and the bytes of stack and of spills that it states."""
    command = ["clang-15", "-x", "cl", "-cl-std=CL1.2", "-target", "nvptx64-nvidia-nvcl", "-O3"]
    command += ["-march=sm_80", "-Dasm=__asm__", "-Xclang", "-finclude-default-header", "-Xclang"]
    command += ["-mlink-builtin-bitcode", "-Xclang", "/usr/lib/clc/nvptx64--nvidiacl.bc"]
    command += ["-S", "-", "-o", "-", *program.options.split()]
    done = subprocess.run(command, input=program.source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    ptx = re.sub(r"\.version .*", ".version 8.6", done.stdout).replace("sm_80", "sm_90")
    for old, new in program.substitutions:
        ptx = ptx.replace(old, new)
    (folder / "kernel.ptx").write_text(ptx)
    command = ["ptxas", "-v", "-arch=sm_90a", "kernel.ptx"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    stack, spills = re.search(r"(\d+) bytes stack frame, (\d+) bytes spill", done.stderr).groups()
    return done.stderr, int(stack), int(spills)
