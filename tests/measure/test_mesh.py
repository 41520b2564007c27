import numpy as np
import pytest
from slabs import normal_of, slab

from flawlens.blocks import blocks
from flawlens.measure.mesh import FACE, VERTEX, mesh_block, write_mesh


def written(path, mask, size, spacing):
    write_mesh(
        path, (mesh_block(mask, block.core, spacing=spacing) for block in blocks(mask.shape, size)), spacing=spacing
    )
    header, body = path.read_bytes().split(b"end_header\n", 1)
    counts = [int(line.split()[2]) for line in header.splitlines() if line.startswith(b"element")]
    assert len(body) == counts[0] * VERTEX.itemsize + counts[1] * FACE.itemsize
    return np.frombuffer(body, VERTEX, counts[0]), np.frombuffer(body[counts[0] * VERTEX.itemsize :], FACE)


@pytest.mark.parametrize("size", [4, 13, 64])
def test_the_mesh_encloses_the_crack_in_millimetres_at_any_block_size(tmp_path, size):
    spacing = (0.2, 0.1, 0.1)
    mask = slab((16, 14, 17), 1.4, normal_of(20, 40), spacing=spacing)
    vertices, faces = written(tmp_path / "crack.ply", mask, size, spacing)
    triangles = vertices["place"][faces["vertices"]].astype(float)
    # Signed, so that it also shows the surface to be closed and to face outwards.
    assert np.linalg.det(triangles + 7).sum() / 6 == pytest.approx(mask.sum() * 0.002, rel=0.03)
    assert vertices["place"].max(axis=0)[:2] == pytest.approx([1.65, 1.35])
    assert np.nanmedian(vertices["aperture"]) == pytest.approx(1.4, abs=0.1) and set(vertices["class"]) == {1}


def test_a_sound_scan_gives_an_empty_mesh(tmp_path):
    vertices, faces = written(tmp_path / "none.ply", np.zeros((5, 5, 5), np.uint8), 4, None)
    assert len(vertices) == len(faces) == 0
