"""The surface of the flaws as triangles with the aperture at each corner, block by block, for ParaView."""

import zlib
from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from flawlens.blocks import Window, is_blank
from flawlens.measure.apertures import aperture_block, voxel_size
from flawlens.measure.pieces import with_next_layer
from flawlens.scan import Pixels
from flawlens.units import Spacing

VTK_TYPES = {"float32": "Float32", "int32": "Int32", "uint8": "UInt8"}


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
    """Write what `mesh_block` gave as VTK PolyData (.vtp), a piece at a time. ParaView reads no apertures from PLY."""
    aperture = f"aperture_{voxel_size(spacing)[2]}"
    with path.open("w", encoding="ascii") as file:
        file.write('<?xml version="1.0"?>\n<VTKFile type="PolyData" version="1.0" byte_order="LittleEndian" ')
        file.write('header_type="UInt64" compressor="vtkZLibDataCompressor"><PolyData>\n')
        empty = True
        for part in filter(None, parts):
            empty, ends = False, np.arange(3, part["faces"].size + 1, 3, dtype=np.int32)
            file.write(
                f'<Piece NumberOfPoints="{len(part["vertices"])}" NumberOfPolys="{len(ends)}">'
                f"<Points>{_array('Points', part['vertices'])}</Points>"
                f'<PointData Scalars="{aperture}">'
                f"{_array(aperture, part['apertures'])}{_array('class', part['classes'])}</PointData>"
                f"<Polys>{_array('connectivity', part['faces'].ravel())}{_array('offsets', ends)}</Polys></Piece>\n"
            )
        # VTK refuses a file without a piece, which a sound scan would give.
        file.write('<Piece NumberOfPoints="0" NumberOfPolys="0"/>' * empty + "</PolyData></VTKFile>\n")


def _array(name: str, values: np.ndarray) -> str:
    packed = zlib.compress(values.tobytes(), 1)
    # The number of chunks, the size of a whole one and of the last, and the size when packed.
    sizes = np.array([1, values.nbytes, values.nbytes, len(packed)], "<u8")
    about = f'Name="{name}" type="{VTK_TYPES[values.dtype.name]}" NumberOfComponents="{values[0].size}"'
    return f'<DataArray {about} format="binary">{(b64encode(sizes.tobytes()) + b64encode(packed)).decode()}</DataArray>'
