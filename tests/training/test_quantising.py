import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from flawlens.inference.card import GRAPH_FILE
from flawlens.inference.runtimes import CPU_RUNTIMES, deviation, onnxruntime_predictor, openvino_predictor
from flawlens.training.export import export, reference_image
from flawlens.training.methods import build_network
from flawlens.training.plan import Plan
from flawlens.training.quantising import Quantiser
from flawlens.training.ranges import RangeMeter
from flawlens.training.weight_storage import packed, with_matrices_as_bytes


def in_int8(graph, image):
    quantiser = Quantiser(graph)
    meter = RangeMeter(graph, quantiser.tensors, onnxruntime_predictor, axes=image.ndim - 2)
    meter.show(image)
    return quantiser.quantised(meter.ranges())


def convolutions(*layers):
    """A graph of 1x1 convolutions with the given weights, and a rectifier between each two."""
    nodes, stored, source = [], [], "image"
    for number, weights in enumerate(layers):
        stored.append(numpy_helper.from_array(np.float32(weights)[..., None, None], f"weights{number}"))
        nodes.append(helper.make_node("Conv", [source, stored[-1].name], [f"sums{number}"], strides=[1, 1]))
        nodes.append(helper.make_node("Relu", nodes[-1].output, [source := f"maps{number}"]))
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "c", "y", "x"])] for name in ("image", source)]
    return serialised(helper.make_graph(nodes, "test", *ends, stored))


def serialised(graph):
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


@pytest.mark.parametrize("plan", [Plan(method="unet"), Plan(method="slim", axes=3)], ids=["unet", "slim"])
def test_both_runtimes_compute_the_same_numbers_near_those_of_the_original(plan):
    image = reference_image(1, (32,) * plan.axes)
    network = build_network(plan, channels=1, class_count=3)
    with torch.no_grad():
        for _ in range(20):  # So that batch normalisation lets the image through to the output.
            network(torch.from_numpy(image))
    original = export([network], channels=1)
    graph, expected = in_int8(original.files[GRAPH_FILE], image), original.predictor(image)
    first, second = (start(graph)(image) for start in CPU_RUNTIMES.values())
    assert deviation(first, second) < 1e-6
    assert 0 < np.abs(first - expected).mean() < 0.1 * expected.std()
    assert len(graph) < 0.3 * len(original.files[GRAPH_FILE])


def test_detail_far_below_a_bytes_step_and_values_beyond_the_calibration_reach_the_first_layer():
    graph = convolutions([[1, -1]], [[1]])
    faint = np.float32([0.01, 0.02, 0.03]).reshape(1, 1, 1, 3)
    predict = openvino_predictor(in_int8(graph, np.concatenate([faint + 2, faint * 0 + 2], 1)))
    np.testing.assert_allclose(predict(np.concatenate([faint + 9, faint * 0 + 9], 1)), faint, atol=0.003)


@settings(max_examples=10)
@given(outputs=st.integers(45, 50), inputs=st.integers(46, 50))
def test_packing_binary_weights_changes_no_output(outputs, inputs):
    rng = np.random.default_rng(0)
    graph = convolutions(rng.choice([-1, 1], (outputs, inputs)) * rng.random((outputs, 1)))
    image = rng.normal(size=(1, inputs, 2, 2)).astype(np.float32)
    np.testing.assert_allclose(*(onnxruntime_predictor(each)(image) for each in (packed(graph), graph)), atol=1e-5)
    assert len(packed(graph)) < len(graph) / 2


def test_a_transformers_matrices_take_a_quarter_and_still_compute_in_float32():
    rng = np.random.default_rng(0)
    weights, tokens = rng.normal(size=(2, 384, 384)).astype(np.float32)
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 384])] for name in ("image", "product")]
    node, stored = (
        helper.make_node("MatMul", ["image", "weights"], ["product"]),
        numpy_helper.from_array(weights, "weights"),
    )
    graph = with_matrices_as_bytes(serialised(helper.make_graph([node], "test", *ends, [stored])))
    first, second = (start(graph)(tokens) for start in CPU_RUNTIMES.values())
    assert deviation(first, second) < 1e-4
    assert np.abs(first - tokens @ weights).mean() < 0.01 * first.std()
    assert len(graph) < 0.27 * weights.nbytes
