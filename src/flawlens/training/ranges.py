"""The values that each channel of a network takes on real images."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper

from flawlens.inference.runtimes import Start
from flawlens.training.graph import Graph


@dataclass(frozen=True, eq=False)
class Range:
    """Each has an entry per channel."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray


class RangeMeter:
    """Measures the named tensors of a graph on each batch that it is shown, and keeps nothing of the batch."""

    def __init__(self, content: bytes, names: Collection[str], start: Start, *, axes: int) -> None:
        graph, self._names, self._seen = Graph(content), list(names), list[np.ndarray]()
        graph.keep(*graph.nodes)
        over = {"axes": [0, *range(2, 2 + axes)], "keepdims": 0}
        columns = []
        for number, name in enumerate(names):
            rows = [graph.add(f"Reduce{kind}", f"{name}.{kind}", name, **over) for kind in ("Min", "Max", "Mean")]
            zeros = graph.add("Mul", f"{name}.zeros", rows[0], np.float32(0))
            rows.append(graph.add("Add", f"{name}.number", zeros, np.float32(number)))
            joined = graph.add("Concat", f"{name}.joined", *rows, axis=0)
            columns.append(graph.add("Reshape", f"{name}.range", joined, np.array([len(rows), -1])))
        table = graph.add("Concat", "ranges", *columns, axis=1)
        graph.model.graph.output[0].CopyFrom(helper.make_tensor_value_info(table, TensorProto.FLOAT, None))
        self._measure = start(graph.serialised())

    def show(self, batch: np.ndarray) -> None:
        self._seen.append(self._measure(batch))

    def ranges(self) -> dict[str, Range]:
        low, high, mean, numbers = np.stack(self._seen, 1).astype(float)
        owned = {name: numbers[0] == number for number, name in enumerate(self._names)}
        # Sorted, the mean does not depend on the order in which threads showed their batches.
        low, high, mean = low.min(0), high.max(0), np.sort(mean, 0).mean(0)
        return {name: Range(low[own], high[own], mean[own]) for name, own in owned.items()}
