"""Every kernel keeps to the OpenCL C specification, also where the drivers here are lenient."""

import re
import subprocess
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.devices import H100, INTEL_CPU
from tests.mobile.phones import device_of
from tuner import load_kernel
from tuner.ops.elementwise.lowering import ELEMENTWISE, Options
from tuner.spec.call import Tensor
from tuner.spec.declare.loader import builtin_kernels
from tuner.spec.declare.source import Source
from tuner.spec.elementwise import PRIMITIVES, Cast, Input, apply, where
from tuner.spec.epilogue import activation_number
from tuner.spec.plan import Target

ROOT = Path(__file__).parents[2]
SOURCES = sorted(path for name in ("kernels", "examples") for path in (ROOT / name).rglob("*.cl"))
# The specification's "Reserved Data Types", and the words that OpenCL C 2.0 made keywords.
RESERVED = re.compile(
    r"""\b(?: quad\d* | bool\d+ | complex | imaginary | (?:float|double)\d+x\d+
    | long\s+(?:long|double)\d* | ulong\s+long\d*
    | (?:u?(?:char|short|int|long)|half|float|double)(?!(?:2|3|4|8|16)\b)\d+
    | generic | pipe | uniform )\b""",
    re.VERBOSE,
)
# Sources that no declaration names, with the macros that the tuner gives them.
UTILITIES = {
    "check.cl": {"COMPARE_FLOAT32": 1, "STRIDED": 0},
    "peak.cl": {"REAL": "float", "VECTOR": "float4", "STRIDED": 1},
    "strided_copy.cl": {"WORD": "uint"},
}
WITH_HALVES = replace(INTEL_CPU, extensions="cl_khr_fp16 cl_khr_fp64", image_support=1)
PHONE = replace(device_of("adreno-650"), extensions="cl_khr_fp16")


@pytest.mark.parametrize("word", ["quad", "quad4", "bool2", "float5", "float4x4", "long  long"])
def test_the_pattern_finds_reserved_names(word):
    assert RESERVED.findall(f"typedef float16 {word}; int quads;") == [word]


def test_no_source_uses_a_reserved_name():
    """Fault: a stricter compiler refuses a reserved name or a later version's feature.
    Guard: the sources, such as kernels/gemm/mobile.cl, keep to OpenCL C 1.1.
    """
    ptx = "tensormap::generic"  # part of an instruction's name
    code = {path: Source.read(path).text.replace(ptx, "") for path in SOURCES}
    found = {str(path): RESERVED.findall(text) for path, text in code.items()}
    assert {name: words for name, words in found.items() if words} == {}


def plans(kernel):
    """Yield a plain plan of each family, and one in halves with images and a full epilogue."""
    fused = {"has_residual": 1, "activation": activation_number("silu")}
    switched = dict.fromkeys(("A_IMAGE", "B_IMAGE", "X_IMAGE", "W_IMAGE"), 1) | {"SPLITS": 2}
    settings = [({"math": "tf32"}, {}, {}), ({"dtype": "float16", "math": "half"}, fused, switched)]
    if kernel.name == "attention":
        masked = {"mask_type": 3, "mask_has_rows": 1}
        settings = [({}, {}, {}), ({"dtype": "float16"}, masked, switched)]
    if kernel.name == "quantized_gemm":
        settings = [({"dtype": "float16", "math": math}, fused, {}) for math in ("default", "int8")]
    if kernel.name == "conv2d_grad_weight":  # its tensor cores take only halves
        settings = settings[1:]
    for setting, call, changes in settings if "math" in kernel.keys else [({}, {}, {})]:
        missing = set(kernel.families)
        for device in (WITH_HALVES, H100, PHONE):
            for shape in kernel.check.problems or kernel.default_shapes:
                layout = {"layout": "nhwc"} if device is PHONE and "layout" in kernel.keys else {}
                target = Target(
                    kernel, kernel.problem({**shape, **setting, **layout}), device, call
                )
                for default in target.defaults():
                    params = {name: changes.get(name, v) for name, v in default.params.items()}
                    config = default.of(default.family, params)
                    if config.family in missing and not target.objection(config):
                        missing.remove(config.family)
                        yield target.plan(config)
        only_halves = kernel.name == "attention" and not setting
        assert missing == ({"wgmma"} if only_halves else set())


def expression_of(dtype):
    """Return an expression with every primitive that applies to a dtype."""
    bitwise = [name for name in PRIMITIVES if re.search("bitwise|shift", name)]
    integral = [name for name, primitive in PRIMITIVES.items() if primitive.integer]
    x, y = Input("x0"), Input("x1")
    for name in sorted(PRIMITIVES.keys() - bitwise) if dtype.kind == "f" else bitwise + integral:
        first = x < y if name in ("where", "not", "and", "or") else x
        rest = [y < x] if name in ("and", "or") else [y, x]
        node = apply(name, *[first, *rest][: PRIMITIVES[name].opencl.count("{}")])
        x = where(node, x, y) if PRIMITIVES[name].is_condition else node
    return x


def generated_plans():
    """Yield plans of a model's element-wise kernels: on vectors, and with typed scalars."""
    for dtype in map(np.dtype, ("float16", "float32", "float64", "int8", "int64", "uint32")):
        x = Tensor.contiguous(dtype, (32, 32))
        tensors = {"x0": x, "x1": x.transposed((1, 0)), "out": x}
        expression = expression_of(dtype)
        for one in (expression, Cast(dtype.name, (Cast("float16", (expression,)),))):
            for device in (WITH_HALVES, H100, PHONE):
                views = tensors | {"x1": x} if device is PHONE else tensors
                (call,) = ELEMENTWISE.calls(views, Options(one, dtype, x.shape))
                target = Target(call.kernel, call.problem, device, call.values)
                yield target.plan(next(iter(target.defaults())))


@cache
def programs():
    names = [*builtin_kernels(), *(ROOT / "examples").rglob("*.toml")]
    texts = [p.source for name in names for plan in plans(load_kernel(name)) for p in plan.programs]
    texts += [program.source for plan in generated_plans() for program in plan.programs]
    for name, macros in UTILITIES.items():
        lines = "".join(f"#define {macro} {value}\n" for macro, value in macros.items())
        texts.append(lines + Source.read(ROOT / "kernels" / "common" / name).text)
    return list(dict.fromkeys(texts))


def test_the_compiled_programs_hold_every_source():
    included = set(re.findall(r'#line 1 "(.*)"', "".join(programs())))
    assert {path.name for path in SOURCES} - included == {"mma_slab.cl", "wgmma_slab.cl"}  # aliases


@pytest.mark.system
@pytest.mark.parametrize("version", ["1.1", "1.2", "3.0"])
def test_clang_accepts_every_program(version, tmp_path):
    by_target = {"spir64": [], "nvptx64-nvidia-nvcl": []}
    for index, text in enumerate(programs()):
        if version == "1.1" and "image1d_buffer_t" in text:
            text = text.replace("#define X_IMAGE 1", "#define X_IMAGE 0")  # it has no such images
        (path := tmp_path / f"{index}.cl").write_text(text)
        by_target["nvptx64-nvidia-nvcl" if "cp.async" in text else "spir64"].append(path)
    for target, paths in by_target.items():
        command = ["clang-15", f"-cl-std=CL{version}", "-target", target, "-fsyntax-only"]
        command += ["-Werror", "-Wno-constant-logical-operand", "-Dasm=__asm__", *paths]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
