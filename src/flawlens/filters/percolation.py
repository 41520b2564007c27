"""Hessian percolation: grow a dark region from each candidate, and count the regions that stay among candidates."""

import numpy as np

from flawlens.compiling import kernel


@kernel
def percolate(
    volume: np.ndarray, candidates: np.ndarray, window: int, rise: float, share: float, votes: np.ndarray
) -> None:
    """Adds to `votes` each region of which at least `share` are candidates.

    A region takes in its face neighbours up to a grey level, which goes up by `rise` in each round. It stops when it
    cannot grow, or reaches `window` voxels from its seed along some axis. It also votes for the candidates that it
    found too bright: a crack's outermost voxels are its brightest, and without them its aperture is too small.
    """
    depth, rows, columns = volume.shape
    side = 2 * window + 1
    seen = np.full((side, side, side), -1, np.int64)
    # The region comes first in this list, and its neighbours that are still too bright after it.
    cells, greys = np.empty((side**3, 3), np.int64), np.empty(side**3, np.float32)
    flat = candidates.reshape(-1)
    for seed in range(len(flat)):
        if not flat[seed]:
            continue
        z0, y0, x0 = seed // (rows * columns), seed // columns % rows, seed % columns
        cells[0, 0], cells[0, 1], cells[0, 2], seen[window, window, window] = z0, y0, x0, seed
        level, opened, size, listed, agreeing, farthest = np.float64(volume[z0, y0, x0]), 0, 1, 1, 1, 0
        while opened < size and farthest < window:
            for member in range(opened, size):
                for dz, dy, dx in ((-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1)):
                    z, y, x = cells[member, 0] + dz, cells[member, 1] + dy, cells[member, 2] + dx
                    local = np.uint64(z - z0 + window), np.uint64(y - y0 + window), np.uint64(x - x0 + window)
                    if seen[local] != seed and 0 <= z < depth and 0 <= y < rows and 0 <= x < columns:
                        seen[local], greys[listed] = seed, volume[z, y, x]
                        cells[listed, 0], cells[listed, 1], cells[listed, 2] = z, y, x
                        listed += 1
            opened, level = size, level + rise
            for waiting in range(size, listed):
                if greys[waiting] <= level:
                    z, y, x = cells[waiting, 0], cells[waiting, 1], cells[waiting, 2]
                    for axis in range(3):
                        cells[waiting, axis] = cells[size, axis]
                    cells[size, 0], cells[size, 1], cells[size, 2], greys[waiting] = z, y, x, greys[size]
                    size, agreeing = size + 1, agreeing + candidates[z, y, x]
                    farthest = max(farthest, abs(z - z0), abs(y - y0), abs(x - x0))
        if agreeing >= share * size:
            for member in range(listed):
                cell = cells[member, 0], cells[member, 1], cells[member, 2]
                votes[cell] += member < size or candidates[cell]
