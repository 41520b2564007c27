"""The surface of the flaws as triangles with the aperture at each corner, block by block, for ParaView."""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from flawlens.blocks import Window, is_blank
from flawlens.errors import ImageError
from flawlens.measure.apertures import aperture_block, voxel_size
from flawlens.measure.pieces import with_next_layer
from flawlens.scan import Pixels
from flawlens.units import Spacing

MOST_VERTICES = 2**31 - 1
VERTEX = np.dtype([("place", "<f4", 3), ("aperture", "<f4"), ("class", "u1")])
FACE = np.dtype([("corners", "u1"), ("vertices", "<i4", 3)])


def mesh_block(mask: Pixels, core: Window, *, spacing: Spacing | None) -> dict[str, np.ndarray]:
    """`vertices` (x, y, z in the scan's unit), their `apertures` and `classes`, and `faces`; empty without a flaw.

    The centre of the first voxel is the origin. The surface is closed at the border of the scan.
    """
    from skimage.measure import marching_cubes

    window = with_next_layer(core, mask.shape)
    if is_blank(mask, window) or not (block := np.asarray(mask[window])).any():
        return {}
    outside = [(int(cut.start == 0), int(cut.stop == length)) for cut, length in zip(core, mask.shape, strict=True)]
    block, apertures = np.pad(block, outside), np.pad(aperture_block(mask, window, spacing=spacing), outside)
    if block.all():
        return {}
    places, faces, _, _ = marching_cubes(block > 0, 0.5, method="lorensen")
    # A vertex lies halfway between a voxel of the flaw and one outside it.
    sides = [tuple(rounded(places).astype(np.intp).T) for rounded in (np.floor, np.ceil)]
    pitch, finest, _ = voxel_size(spacing)
    corner = [cut.start - before for cut, (before, _) in zip(core, outside, strict=True)]
    return {
        "vertices": ((places + corner) * pitch * finest)[:, ::-1].astype(np.float32),
        "apertures": apertures[sides[0]] + apertures[sides[1]],
        "classes": block[sides[0]] + block[sides[1]],
        "faces": faces.astype(np.int32),
    }


def write_mesh(path: Path, parts: Iterable[dict[str, np.ndarray]], *, spacing: Spacing | None) -> None:
    """Write what `mesh_block` gave as one binary PLY file, holding one part at a time."""
    unit, vertex_count, face_count = voxel_size(spacing)[2], 0, 0

    def header() -> bytes:
        # The counts have a fixed width, so that the header can be written again once they are known.
        lines = ["ply", "format binary_little_endian 1.0", f"comment flawlens, lengths in {unit}"]
        lines += [f"element vertex {vertex_count:<12}", *(f"property float {name}" for name in "xyz")]
        lines += [f"property float aperture_{unit}", "property uchar class"]
        lines += [f"element face {face_count:<12}", "property list uchar int vertex_indices", "end_header\n"]
        return "\n".join(lines).encode()

    with path.open("wb") as file, tempfile.TemporaryFile(dir=path.parent) as later:
        file.write(header())
        for part in filter(None, parts):
            if vertex_count + len(part["vertices"]) > MOST_VERTICES:
                raise ImageError(f"{path} would have more vertices than a PLY file can number. Leave out the mesh.")
            vertices, faces = np.empty(len(part["vertices"]), VERTEX), np.empty(len(part["faces"]), FACE)
            vertices["place"], vertices["aperture"] = part["vertices"], part["apertures"]
            vertices["class"], faces["corners"], faces["vertices"] = part["classes"], 3, part["faces"] + vertex_count
            file.write(vertices.tobytes())
            later.write(faces.tobytes())
            vertex_count, face_count = vertex_count + len(vertices), face_count + len(faces)
        later.seek(0)
        shutil.copyfileobj(later, file)
        file.seek(0)
        file.write(header())
