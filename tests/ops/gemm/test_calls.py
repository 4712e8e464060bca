"""The whole operation, as the default configs run it."""

import math
from dataclasses import replace

import numpy as np
import pyopencl.array as cla
import pytest

import tuner
from tests.devices import H100
from tuner.spec.declare import load_kernel
from tuner.spec.device import Device
from tuner.spec.plan import Target


@pytest.fixture(scope="module")
def d(queue):
    return tuner.Dispatcher(queue)


def data(*shapes, dtype="float32"):
    rng = np.random.default_rng(0)
    return [rng.integers(-3, 4, shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((7,), (7,)),
        ((7,), (7, 5)),
        ((3, 7), (7,)),
        ((4, 3, 7), (7, 5)),
        ((3, 7), (4, 7, 5)),
        ((7,), (2, 7, 5)),
        ((2, 3, 3, 7), (2, 3, 7, 5)),
        ((2, 1, 3, 7), (3, 7, 5)),
        ((0, 7), (7, 5)),
        ((3, 7), (7, 0)),
        ((3, 0), (0, 5)),
        ((0, 3, 7), (7, 5)),
    ],
)
def test_shapes_follow_numpy(d, a_shape, b_shape):
    a, b = data(a_shape, b_shape)
    np.testing.assert_array_equal(d.gemm(a, b), np.asarray(a @ b), strict=True)


@pytest.mark.parametrize("orders", ["CCC", "FCC", "CFC", "FFF", "CCF"])
def test_either_order_on_the_device(d, orders):
    a, b, c, bias = data((3, 7), (7, 5), (3, 5), 5)
    x, y, z = (cla.to_device(d.queue, v.copy(o)) for v, o in zip((a, b, c), orders, strict=True))
    assert d.gemm(x, y, z, 2.0, 3.0, cla.to_device(d.queue, bias)) is z
    np.testing.assert_array_equal(z.get(), 2 * a @ b + 3 * c + bias)


def test_numpy_views_of_any_kind(d):
    a, b, c = data((6, 21), (7, 5), (6, 10))
    want = c.copy()
    want[::2, ::2] += a[::-2, ::3] @ b
    d.gemm(a[::-2, ::3], b, c[::2, ::2], beta=1.0)
    np.testing.assert_array_equal(c, want)


def test_an_empty_sum_still_scales_and_adds(d):
    a, b, c, bias = data((3, 0), (0, 5), (3, 5), 5)
    np.testing.assert_array_equal(d.gemm(a, b, c.copy(), beta=2.0, bias=bias), 2 * c + bias)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("relu", lambda x: max(x, 0)),
        ("relu6", lambda x: min(max(x, 0), 6)),
        ("gelu", lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2),
    ],
)
def test_activations(d, name, function):
    a, b = data((3, 7), (7, 5))
    want = np.vectorize(function, otypes="d")(a @ b * 0.5)
    np.testing.assert_allclose(d.gemm(a, b, alpha=0.5, activation=name), want, 1e-5, 1e-6)
    assert np.isnan(d.gemm(a * np.nan, b, activation=name)).all()


@pytest.mark.parametrize(("m", "n"), [(1, 1), (20, 24)])
def test_halves_are_summed_as_floats(d, m, n):
    assert (d.gemm(np.ones((m, 4096), "f2"), np.ones((4096, n), "f2")) == 4096).all()


def test_doubles_keep_their_precision(d):
    a = np.full((3, 7), 1 + 2.0**-40)
    np.testing.assert_allclose(d.gemm(a, np.ones((7, 5)), alpha=0.1), 0.7 * a[0, 0], rtol=1e-15)


@pytest.mark.parametrize("call", [{}, {"a_offset": 2**31 - 9}, {"ldc": 2**30}])
def test_indexes_that_would_wrap_are_refused(call):
    """Fault: a 32-bit index wraps.
    Guard: tuner/spec/plan.py, tuner/spec/declare/family.py, tuner/runtime/views.py.
    """
    kernel, huge = load_kernel("gemm"), Device("huge", max_mem_alloc_size=2**40)
    size = 8 if call else 50_000
    target = Target(kernel, kernel.problem({"m": size, "n": size, "k": 8}), huge, call)
    with pytest.raises(tuner.InputError, match="32-bit"):
        target.layouts  # noqa: B018


def test_an_output_may_share_a_buffer_with_an_input_but_no_element(d):
    (host,) = data((5, 15))
    whole = cla.to_device(d.queue, host)
    d.gemm(whole[:, :5], whole[:, 5:10], whole[:, 10:])
    np.testing.assert_array_equal(whole.get()[:, 10:], host[:, :5] @ host[:, 5:10])
    with pytest.raises(tuner.InputError, match="overlaps a"):
        d.gemm(whole[:, :5], whole[:, 10:], whole[:, 4:9])


A, B, C = data((3, 7), (7, 5), (3, 5))


@pytest.mark.parametrize(
    ("args", "options", "kind", "words"),
    [
        ((A, A), {}, ValueError, "k differs"),
        ((A, B.astype("f8")), {}, TypeError, "b is float64"),
        ((A.astype("i4"), B.astype("i4")), {}, TypeError, "int8, uint8, not int32"),
        (("text", B), {}, TypeError, "not str"),
        ((A, B, C.T), {}, ValueError, "out has shape"),
        ((A, B), {"beta": 1.0}, ValueError, "needs out"),
        ((A, B), {"alpha": "2"}, TypeError, "alpha"),
        ((A, B), {"bias": A[0]}, ValueError, "per column"),
        ((A, B), {"activation": "ReLu"}, ValueError, "did you mean 'relu'"),
        ((A, B), {"activation": "swish"}, ValueError, "did you mean 'silu'"),
        ((A, B), {"math": "half"}, ValueError, "float16"),
        ((np.stack([A, A]), np.stack([B] * 3)), {}, ValueError, "broadcast"),
    ],
)
def test_bad_calls_name_the_cause(d, args, options, kind, words):
    with pytest.raises(kind, match=words) as caught:
        d.gemm(*args, **options)
    assert isinstance(caught.value, tuner.TunerError)


def test_tensor_cores_are_offered_only_where_they_exist_and_are_asked_for():
    kernel = load_kernel("gemm")

    def default(arch, vendor="NVIDIA", **setting):
        device = replace(H100, name="GPU", vendor=vendor, nv_arch=arch)
        problem = kernel.problem({"m": 2048, "n": 2048, "k": 2048, **setting})
        return next(Target(kernel, problem, device).defaults()).family

    assert [default(arch, dtype="float16") for arch in (75, 86, 90)] == ["tiled", "mma", "tma"]
    assert [default(90, math=mode) for mode in ("tf32", "split")] == ["tma", "wgmma"]
    assert default(90, dtype="float16", k=256) == default(90, math="tf32", trans_a=1) == "wgmma"
    assert default(86, math="split") == "mma"
    assert default(90) == default(0, "AMD", dtype="float16") == "tiled"


@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize(
    "shapes",
    [
        ((7,), (7, 5)),
        ((3, 7), (7,)),
        ((3, 7), (7, 5)),
        ((4, 1, 7), (7, 5)),
        ((4, 3, 7), (7, 5)),
        ((2, 1, 3, 7), (3, 7, 5)),
    ],
)
def test_the_residual_is_added_before_the_activation(d, shapes, orders):
    def resident(x, order):
        if order == "C" or x.ndim < 2:
            return cla.to_device(d.queue, x)
        axes = (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2)
        return cla.to_device(d.queue, x.transpose(axes).copy()).transpose(axes)

    a, b = data(*shapes)
    (residual,) = data((a @ b).shape)
    out, added = resident(0 * residual, orders[0]), resident(residual, orders[1])
    d.gemm(resident(a, "C"), resident(b, "C"), out, activation="relu", residual=added)
    want = np.maximum(a @ b + residual, 0)
    np.testing.assert_array_equal(
        d.gemm(out, cla.to_device(d.queue, np.eye(out.shape[-1], dtype="f4"))).get(), want
    )
    np.testing.assert_array_equal(d.gemm(a, b, activation="relu", residual=residual), want)


def test_device_views_without_contiguous_rows_or_columns(d):
    a, b, c, bias = data((6, 14), (7, 5), (6, 10), 10)
    x, y, z, w = (cla.to_device(d.queue, v) for v in (a, b, c, bias))
    d.gemm(x[::2, ::2], y, z[::2, ::2], beta=1.0, bias=w[::2])
    c[::2, ::2] += a[::2, ::2] @ b + bias[::2]
    np.testing.assert_array_equal(z.get(), c)


def test_a_residual_has_the_results_shape_and_memory_of_its_own(d):
    with pytest.raises(tuner.InputError, match=r"residual has shape \(5, 3\); expected \(3, 5\)"):
        d.gemm(A, B, residual=C.T)
    a, b, c = (cla.to_device(d.queue, x) for x in (A, B, C))
    with pytest.raises(tuner.InputError, match="overlaps residual"):
        d.gemm(a, b, c, residual=c)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_prepared_weights_are_packed_once(d, dtype):
    a, w = data((29, 300), (131, 300), dtype=dtype)
    prepared = d.prepare(np.ascontiguousarray(w.T))
    for rows in (a, -a, a[:20]):
        np.testing.assert_array_equal(d.gemm(rows, prepared), rows @ w.T, strict=True)
    assert prepared._packings.cache_info().currsize == 1
