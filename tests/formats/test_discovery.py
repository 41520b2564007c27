import pytest

from flawlens.errors import UsageError
from flawlens.formats.discovery import find_images


def names_found(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [path.relative_to(folder).as_posix() for path in find_images(folder)]


def test_natural_order_in_any_case_without_stray_files(tmp_path):
    images = ["a/Übersicht 1.TIFF", "b2.JPG", "B10.png", "phone.heic", "scan.zarr"]
    others = ["Thumbs.db", ".DS_Store", "._b2.JPG", "__MACOSX/b.png", ".cache/c.png", "notes.txt", "LICENSE"]
    assert names_found(tmp_path, [*images[:-1], "scan.zarr/zarr.json", "scan.zarr/x.png", *others]) == images


def test_raw_data_is_listed_by_its_header(tmp_path):
    (tmp_path / "b.mhd").write_text("ElementDataFile = data of b.raw\n")
    found = names_found(tmp_path, ["a.vgi", "a.vol", "data of b.raw", "of b.raw"])
    assert found == ["a.vgi", "b.mhd", "of b.raw"]


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    (tmp_path / "data").mkdir()
    try:
        (tmp_path / "data/more").symlink_to(tmp_path / "other", target_is_directory=True)
        (tmp_path / "data/again").symlink_to(tmp_path / "data", target_is_directory=True)
    except OSError:
        pytest.skip("links need extra rights here")
    assert names_found(tmp_path, ["other/a.png"]) == ["data/more/a.png", "other/a.png"]


def test_missing_folder(tmp_path):
    with pytest.raises(UsageError, match="gone cannot be listed"):
        find_images(tmp_path / "gone")
