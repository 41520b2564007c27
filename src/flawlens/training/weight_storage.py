"""Store weights as bits or bytes, in a graph that any runtime unpacks as it loads it."""

import numpy as np
from onnx import TensorProto, helper

from flawlens.training.graph import Graph

FEWEST_WEIGHTS = 2048
"""A smaller layer takes little room, and loses much by being binary."""
FEWEST_MATRIX_WEIGHTS = 100_000


def is_binary(weights: np.ndarray) -> bool:
    """Whether the weights of each output channel differ only in their sign."""
    if weights.ndim < 3 or weights.size < FEWEST_WEIGHTS:
        return False
    sizes = np.abs(weights).reshape(len(weights), -1)
    return bool((sizes == sizes[:, :1]).all())


def packed(content: bytes) -> bytes:
    graph = Graph(content)
    bits_of_bytes = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1)
    table = graph.add("Cast", "signs_of_bytes", bits_of_bytes.astype(np.int8) * 2 - 1, to=TensorProto.FLOAT)
    for name, weights in list(graph.constants.items()):
        if is_binary(weights):
            del graph.constants[name]
            codes = graph.add("Cast", f"{name}.codes", np.packbits(weights > 0), to=TensorProto.INT32)
            row = graph.add("Reshape", f"{name}.row", graph.add("Gather", f"{name}.bits", table, codes), np.array([-1]))
            exact = graph.add("Slice", f"{name}.exact", row, np.array([0]), np.array([weights.size]))
            signs = graph.add("Reshape", f"{name}.signs", exact, np.array(weights.shape))
            sizes = np.abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True).astype(np.float32)
            values = graph.add("Mul", f"{name}.values", signs, sizes)
            graph.add("Cast", name, values, to=helper.np_dtype_to_tensor_dtype(weights.dtype))
    graph.keep(*graph.nodes)
    return graph.serialised()


def with_matrices_as_bytes(content: bytes) -> bytes:
    """For a transformer, which must go on computing in float32.

    Runtimes differ in the last digits of its softmax and normalisation, and rounding to bytes would magnify that.
    """
    graph = Graph(content)
    table = graph.add("Cast", "values_of_bytes", np.arange(-127, 128, dtype=np.int8), to=TensorProto.FLOAT)
    for name in dict.fromkeys(node.input[1] for node in graph.nodes if node.op_type == "MatMul"):
        if name in graph.constants and graph.constants[name].size >= FEWEST_MATRIX_WEIGHTS:
            weights = graph.constants.pop(name)
            scales = (np.abs(weights).max(0) / 127).clip(1e-20)
            stored = (np.round(weights / scales) + 127).astype(np.uint8)
            # Given a plain DequantizeLinear, runtimes round the activations too, each in its own way.
            codes = graph.add("Cast", f"{name}.codes", stored, to=TensorProto.INT32)
            graph.add("Mul", name, graph.add("Gather", f"{name}.whole", table, codes), scales)
    graph.keep(*graph.nodes)
    return graph.serialised()
