import json

import numpy as np

from flawlens.formats.masks import write_image


def test_json_and_text(cli, tmp_path):
    write_image(tmp_path / "a.tif", np.zeros((2, 50, 40), np.uint16), spacing=(0.5, 0.01, 0.02))
    status, output, _ = cli("info", tmp_path / "a.tif", "--json")
    facts = json.loads(output)
    assert (status, facts["shape"], facts["dtype"]) == (0, [2, 50, 40], "uint16")
    assert facts["spacing_mm"] == [0.5, 0.01, 0.02]
    text = cli("info", tmp_path / "a.tif")[1]
    assert "500 × 10 × 20 µm" in text
    assert "1 × 0.5 × 0.8 mm" in text


def test_raw_file_with_options(cli, tmp_path):
    np.zeros((3, 4), np.uint8).tofile(tmp_path / "a.raw")
    arguments = ("info", tmp_path / "a.raw", "--json", "--raw-shape", "3x4", "--raw-dtype", "uint8")
    assert json.loads(cli(*arguments)[1])["spacing_mm"] is None
    assert json.loads(cli(*arguments, "--spacing", "8,696 µm")[1])["spacing_mm"] == [0.008696, 0.008696]
    status, _, message = cli(*arguments, "--spacing", "8.696")
    assert (status, "no unit" in message) == (2, True)


def test_unreadable_file(cli, tmp_path):
    (tmp_path / "a.png").touch()
    status, output, message = cli("info", tmp_path / "a.png")
    assert (status, output, "a.png is empty" in message) == (1, "", True)
