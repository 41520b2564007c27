import zlib
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pytest
from slabs import normal_of, slab

from flawlens.blocks import blocks
from flawlens.measure.mesh import mesh_block, write_mesh


def written(path, mask, size, spacing):
    write_mesh(
        path, (mesh_block(mask, block.core, spacing=spacing) for block in blocks(mask.shape, size)), spacing=spacing
    )
    return [
        {array.get("Name"): unpacked(array) for array in piece.iter("DataArray")}
        for piece in ElementTree.parse(path).iter("Piece")
    ]


def unpacked(array):
    values = np.frombuffer(zlib.decompress(b64decode(array.text[44:])), array.get("type").lower())
    return values.reshape(-1, int(array.get("NumberOfComponents")))


@pytest.mark.parametrize("size", [4, 13, 64])
def test_the_mesh_encloses_the_crack_in_millimetres_at_any_block_size(tmp_path, size):
    spacing = (0.2, 0.1, 0.1)
    mask = slab((16, 14, 17), 1.4, normal_of(20, 40), spacing=spacing)
    pieces = written(tmp_path / "crack.vtp", mask, size, spacing)
    triangles = np.concatenate([piece["Points"][piece["connectivity"].reshape(-1, 3)] for piece in pieces], dtype=float)
    apertures, classes = (np.concatenate([piece[name] for piece in pieces]) for name in ("aperture_mm", "class"))
    # Signed, so that it also shows the surface to be closed and to face outwards.
    assert np.linalg.det(triangles + 7).sum() / 6 == pytest.approx(mask.sum() * 0.002, rel=0.03)
    assert triangles.max(axis=(0, 1))[:2] == pytest.approx([1.65, 1.35])
    assert np.nanmedian(apertures) == pytest.approx(1.4, abs=0.1) and (classes == 1).all()


def test_a_sound_scan_gives_an_empty_mesh(tmp_path):
    assert written(tmp_path / "none.vtp", np.zeros((5, 5, 5), np.uint8), 4, None) == [{}]
