"""Reading and rewriting an ONNX graph."""

from collections import defaultdict
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

CONVOLUTIONS = ("Conv", "ConvTranspose")


class Graph:
    """`nodes` are those of the original. A rewrite builds `written` from them, with `keep` and `add`."""

    def __init__(self, content: bytes) -> None:
        self.model = onnx.load_from_string(content)
        self.constants = {each.name: numpy_helper.to_array(each) for each in self.model.graph.initializer}
        self.nodes: list[NodeProto] = []
        self.written: list[NodeProto] = []
        self.readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in self.model.graph.node:
            if node.op_type == "Constant":
                self.constants[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
            elif node.op_type == "Identity" and node.input[0] in self.constants:  # Equal weights are stored once.
                self.constants[node.output[0]] = self.constants[node.input[0]]
            else:
                self.nodes.append(node)
                for name in node.input:
                    self.readers[name].append(node)

    def convolutions(self) -> list[NodeProto]:
        return [node for node in self.nodes if node.op_type in CONVOLUTIONS and node.input[1] in self.constants]

    def keep(self, *nodes: NodeProto) -> None:
        self.written.extend(nodes)

    def add(self, operator: str, output: str, *inputs: str | np.ndarray | np.generic, **attributes: Any) -> str:
        """Write a node, whose inputs are names or constants, and give the name of its output."""
        names = [each if isinstance(each, str) else f"{output}:{place}" for place, each in enumerate(inputs)]
        for name, each in zip(names, inputs, strict=True):
            if not isinstance(each, str):
                self.constants[name] = np.asarray(each)
        self.written.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def serialised(self) -> bytes:
        used = {name for node in self.written for name in node.input}
        stored = [numpy_helper.from_array(values, name) for name, values in self.constants.items() if name in used]
        graph = self.model.graph
        rewritten = helper.make_graph(self.written, graph.name, graph.input, graph.output, stored)
        versions = {"ir_version": self.model.ir_version, "opset_imports": self.model.opset_import}
        return helper.make_model(rewritten, producer_name="flawlens", **versions).SerializeToString()


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}
