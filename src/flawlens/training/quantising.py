"""Rewrite a network's convolutions in 8-bit integers, in such a way that every runtime computes the same numbers.

With the usual free scales, runtimes round a few values differently, and each layer multiplies those differences. Here
activation scales are powers of two and weight scales have four bits, so no sum or product needs rounding in float32.
"""

import math
from collections.abc import Mapping

import numpy as np
from onnx import NodeProto

from flawlens.training.graph import Graph, attributes_of
from flawlens.training.ranges import Range
from flawlens.training.weight_storage import is_binary

WEIGHT_LEVELS = 63
"""Without VNNI, two products of a weight and a byte are added in 16 bits, and would overflow with more."""
UNPAIRED_WEIGHT_LEVELS = 127
SCALE_STEPS = 16
LARGEST_BIAS = 2**19
FINEST_SUM = 2**-14
"""In steps of the byte that the sum becomes. With the byte's own 8 bits, that fits the 24 of a float32."""
IMAGE_STEP = np.float32(1 / 256)
"""The image keeps 256 levels per standard deviation and is never clipped: a byte would lose faint flaws."""
HEADROOM = 1.25
QUIETEST_CHANNEL = 1 / 8
"""The least range of a channel, relative to the widest of its layer. Another image may wake a quiet one."""


class Quantiser:
    def __init__(self, content: bytes) -> None:
        self.graph = graph = Graph(content)
        self.convolutions = {node.output[0]: node for node in graph.convolutions()}
        self.unlearnt = {"image"}
        for node in graph.nodes:
            if node.output[0] not in self.convolutions and set(node.input) <= {"", *self.unlearnt, *graph.constants}:
                self.unlearnt.update(node.output)
        self.convolved: set[str] = set()
        for node in reversed(graph.nodes):
            if node.output[0] in self.convolutions or self.convolved.intersection(node.output):
                self.convolved.update(node.input)
        # Maps that are only moved about go faster as bytes too.
        moves = (n for n in graph.nodes if n.op_type in ("Resize", "MaxPool") and n.output[0] in self.convolved)
        self.tensors = list(dict.fromkeys(node.input[0] for node in (*self.convolutions.values(), *moves)))
        """Those that are rounded, and whose ranges must be measured."""
        self.gains: dict[str, np.ndarray] = {}
        self.scales: dict[str, np.float32] = {}
        self.rounded: dict[str, str] = {}

    def quantised(self, ranges: Mapping[str, Range]) -> bytes:
        graph = self.graph
        for node in filter(self._is_between_convolutions, graph.nodes):
            self.gains[node.input[0]] = self.gains[node.output[0]] = self._gains(node, ranges[node.output[0]])
        for name in self.tensors:
            own = 1 if name in self.gains else _power_of_two(_span(ranges[name]) / 255)
            self.scales[name] = IMAGE_STEP if name in self.unlearnt else np.float32(own)
        if "image" in self.tensors:
            self._round("image", ranges["image"])
        for node in graph.nodes:
            name = node.output[0]
            if name in self.convolutions:
                self._convolve(node, ranges[node.input[0]].mean)
            elif name in self.gains:  # The end of the byte's range takes the place of a ceiling.
                graph.add("Relu", name, node.input[0])
            else:
                if name in self.convolved:  # What is on its way out keeps its precision, and is never clipped.
                    node.input[:] = [self.rounded.get(each, each) for each in node.input]
                graph.keep(node)
            if name in self.tensors:
                self._round(name, ranges[name])
        return graph.serialised()

    def _is_between_convolutions(self, node: NodeProto) -> bool:
        """Then each channel can fill the byte, by a gain in the weights before that is undone in those after."""
        graph = self.graph
        rectifies = node.op_type == "Relu" or (node.op_type == "Clip" and graph.constants.get(node.input[1]) == 0)
        if not rectifies or node.input[0] not in self.convolutions or len(graph.readers[node.input[0]]) > 1:
            return False
        return node.output[0] in self.tensors and all(
            reader.output[0] in self.convolutions and not is_binary(graph.constants[reader.input[1]])
            for reader in graph.readers[node.output[0]]
        )

    def _gains(self, rectifier: NodeProto, seen: Range) -> np.ndarray:
        ceiling = self.graph.constants[rectifier.input[2]] if rectifier.op_type == "Clip" else np.inf
        return 255 / np.clip(seen.high * HEADROOM, (seen.high.max() or 1) * QUIETEST_CHANNEL, ceiling)

    def _round(self, name: str, seen: Range) -> None:
        add, scale = self.graph.add, self.scales[name]
        if name in self.unlearnt:
            steps = add("Round", f"{name}.steps", add("Mul", f"{name}.scaled", name, 1 / scale))
            self.rounded[name] = add("Mul", f"{name}.rounded", steps, scale)
            return
        # With an even zero, a tie is rounded alike whether the zero is added before or after.
        zero = np.uint8(2 * round(-min(seen.low.min(), 0) / _span(seen) * 127))
        as_bytes = add("QuantizeLinear", f"{name}.bytes", name, scale, zero)
        self.rounded[name] = add("DequantizeLinear", f"{name}.rounded", as_bytes, scale, zero)

    def _convolve(self, node: NodeProto, means: np.ndarray) -> None:
        graph, source, name, attributes = self.graph, node.input[0], node.output[0], attributes_of(node)
        axis, groups = int(node.op_type == "ConvTranspose"), attributes.get("group", 1)
        kernels = graph.constants[node.input[1]].swapaxes(0, axis)
        rows = kernels.reshape(len(kernels), -1).astype(float)
        bias = graph.constants[node.input[2]] if len(node.input) > 2 else np.zeros(len(rows))

        def per_weight(per_input: np.ndarray) -> np.ndarray:
            return per_input.reshape(groups, -1).repeat(len(rows) // groups, 0).repeat(kernels[0, 0].size, 1)

        if name in self.gains:
            rows, bias = rows * self.gains[name][:, None], bias * self.gains[name]
        if source in self.gains:
            rows, means = rows / per_weight(self.gains[source]), means * self.gains[source]
        in_float, step = source in self.unlearnt, self.scales[source]
        levels = UNPAIRED_WEIGHT_LEVELS if in_float or groups == len(means) > 1 else WEIGHT_LEVELS
        least = np.max([np.abs(rows).max(1) / levels, np.abs(bias) / step / LARGEST_BIAS], 0).clip(1e-12)
        unit = _power_of_two(least) / (1 if in_float else SCALE_STEPS)
        unit = unit.clip(self._next_scale(name) * FINEST_SUM / step)
        scales = np.ceil(least / unit) * unit
        whole = np.round(rows / scales[:, None])
        # What the rounded weights add to the output on average is taken out of the bias.
        drift = ((whole * scales[:, None] - rows) * per_weight(means)).sum(1)
        whole_bias = np.round((bias - drift / math.prod(attributes["strides"]) ** axis) / (scales * step))

        weights, scales = whole.reshape(kernels.shape).swapaxes(0, axis).astype(np.int8), scales.astype(np.float32)
        zeros = np.zeros(len(scales), np.int8)
        graph.add(
            node.op_type,
            name,
            self.rounded[source],
            graph.add("DequantizeLinear", f"{name}.weights", weights, scales, zeros, axis=axis),
            graph.add("DequantizeLinear", f"{name}.bias", whole_bias.astype(np.int32), scales * step, axis=0),
            **attributes,
        )

    def _next_scale(self, name: str) -> float:
        """The scale to which a tensor is rounded, perhaps after a sum with others. The output is not rounded."""
        if name in self.scales:
            return float(self.scales[name])
        onward = [node for node in self.graph.readers[name] if node.op_type in ("Add", "Relu", "Clip", "Concat")]
        return max((self._next_scale(node.output[0]) for node in onward), default=0)


def _span(seen: Range) -> float:
    return (max(seen.high.max(), 0) - min(seen.low.min(), 0)) or 1


def _power_of_two(least: np.ndarray | float) -> np.ndarray:
    return np.exp2(np.ceil(np.log2(least)))
