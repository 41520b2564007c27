"""The facets of a Voronoi diagram, and the lightest set of them that spans a rim."""

from dataclasses import dataclass
from itertools import chain, product

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow
from scipy.spatial import Voronoi


@dataclass(frozen=True)
class Facets:
    """Facet i parts the two `cells[i]`. `corners[starts[i] : starts[i + 1]]` numbers its vertices in order."""

    cells: np.ndarray
    vertices: np.ndarray
    corners: np.ndarray
    starts: np.ndarray

    def outlines(self, facets: np.ndarray) -> np.ndarray:
        """(facets, corners, axes). A facet with fewer corners repeats its last."""
        first, last = self.starts[facets, None], self.starts[facets + 1, None] - 1
        return self.vertices[self.corners[np.minimum(first + np.arange((last - first).max() + 1), last)]]

    def areas(self) -> np.ndarray:
        """Lengths, in two dimensions."""
        first = self.starts[:-1]
        spokes = self.vertices[self.corners] - np.repeat(self.vertices[self.corners[first]], np.diff(self.starts), 0)
        if spokes.shape[1] == 2:
            return np.linalg.norm(spokes[first + 1], axis=1)
        # Each facet's first spoke is zero, so no triangle joins two facets.
        return np.add.reduceat(np.linalg.norm(np.cross(spokes, np.roll(spokes, -1, 0)), axis=1), first) / 2


def tessellate(generators: np.ndarray) -> Facets:
    """All facets between two generators. Those that would be unbounded end far outside the generators' box."""
    count, axes = generators.shape
    far = generators.mean(0) + 3 * np.ptp(generators, axis=0).max() * np.array(list(product((-1, 1), repeat=axes)))
    diagram = Voronoi(np.vstack([generators, far]))
    kept = np.flatnonzero((diagram.ridge_points < count).all(1))
    outlines = [diagram.ridge_vertices[index] for index in kept]
    corners = np.fromiter(chain.from_iterable(outlines), int)
    return Facets(diagram.ridge_points[kept], diagram.vertices, corners, np.cumsum([0, *map(len, outlines)]))


def lightest_surface(cells: np.ndarray, weights: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Which facets form the lightest surface between the cells whose side is 1 and those whose side is -1.

    Cells of side 0 are free. The fixed cells surround them, and the line along which their two kinds meet is the
    surface's rim. This minimum cut has the weight of the published integer program.
    """
    source, sink = len(sides), len(sides) + 1
    nodes = np.select([sides > 0, sides < 0], [source, sink], np.arange(len(sides)))[cells]
    free = (sides[cells] == 0).any(1)
    # SciPy's flows are 32-bit integers.
    capacities = np.ceil(weights[free] / weights[free].sum() * 2**29).astype(np.int32)
    graph = csr_array((capacities, tuple(nodes[free].T)), shape=(sink + 1, sink + 1))
    graph = graph + graph.T
    residual = graph - maximum_flow(graph, source, sink).flow
    above = np.isin(nodes, breadth_first_order(residual > 0, source, return_predecessors=False))
    return above[:, 0] != above[:, 1]
