"""Nodes whose inputs are all constant: folded where that is safe, and correct either way."""

import numpy as np
import pytest

import tuner
from tests.model.graphs import assert_close, kernels_of, model_of, run_onnx_runtime

RESULT = "() => (float y)"
CONSTANTS = {
    **{"image": (1, 6, 5, 4), "filters": (6, 2, 2, 3), "bias": (6,), "matrix": (4, 3)},
    **{"sequence": (2, 2, 4), "w": (1, 12, 4), "r": (1, 12, 3)},
    "scales": np.array([1, 1, 1.6, 2.3], np.float32),
}
# ONNX's reference implementation gets these wrong, or refuses them.
LAYERS = [
    (11, "Softmax(image)"),
    (13, "ConvTranspose <group = 3, strides = [2, 1]> (image, filters, bias)"),
    (13, 'MaxPool <kernel_shape = [2, 2], strides = [2, 2], auto_pad = "SAME_LOWER"> (image)'),
    (14, "LSTM <hidden_size = 3, clip = 0.2> (sequence, w, r)"),
    (10, "Resize(image, scales)"),
]
FOLDED = ["ReduceL2 <axes = [1]> (image)", "MatMul(image, matrix)", "Resize(image, , scales)"]


@pytest.mark.parametrize("node", FOLDED)
def test_what_prepares_weights_takes_no_launch_of_its_own(node):
    model = model_of("(float[1] x) => (float y)", f"c = {node} y = Add(x, c)", 13, **CONSTANTS)
    assert kernels_of(model) == ["elementwise"]


@pytest.mark.system
@pytest.mark.parametrize(("opset", "node"), LAYERS)
def test_a_layer_of_constants(opset, node):
    model = model_of(RESULT, f"y = {node}", opset, **CONSTANTS)
    assert_close(tuner.load_model(model).run({}), run_onnx_runtime(model, {}), 1e-5)


def indices(*shape, size):
    """They count from either end, and none repeats along the last axis."""
    chosen = np.random.default_rng(0).random((*shape[:-1], size)).argsort()[..., : shape[-1]]
    return chosen - size * (chosen % 2)


TABLES = {
    **{"row": (1, 512), "cube": (3, 100, 70), "patch": (2, 90, 5), "slabs": (5, 100, 70)},
    **{"positions": indices(1, 128, size=512), "places": indices(2, 90, 5, size=70)},
    **{"pairs": indices(3, 4, 2, size=70), "one": np.array(1), "five": np.array([5])},
    **{"last": np.array([-1]), "far": np.array([-(2**62)]), "back": np.array([-3])},
}


@pytest.mark.system
@pytest.mark.parametrize(
    "nodes",
    [
        "y = GatherElements <axis = 1> (row, positions)",
        "y = GatherElements <axis = -1> (cube, places)",
        "y = Gather <axis = 1> (cube, places)",
        "y = GatherND <batch_dims = 1> (cube, pairs)",
        "y = ScatterElements <axis = 2> (cube, places, patch)",
        'y = ScatterElements <axis = -1, reduction = "max"> (cube, places, patch)',
        "y = Slice(cube, last, far, last, back)",
        "y = CumSum <exclusive = 1, reverse = 1> (cube, one)",
        "y, i = TopK <axis = 1, largest = 0> (cube, five)",
        "i = ArgMax <axis = 1, select_last_index = 1> (cube) y = Cast <to = 1> (i)",
        "y = ReduceLogSumExp(cube, last)",
        'y = Einsum <equation = "aij,bij->ab"> (cube, slabs)',
    ],
)
def test_folding_at_the_sizes_of_real_tables(nodes):
    model = model_of(RESULT, nodes, 18, **TABLES)
    assert_close(tuner.load_model(model).run({}), run_onnx_runtime(model, {}), 1e-5)
