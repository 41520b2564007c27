"""The image formats. To add one, write a module with `read(path) -> Stored` and list it here.

A module may also offer `read_painting(path)` for label images, and `read_grid(path)` and `read_orientation(path)`,
which look at the header only.
"""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from flawlens.formats.guards import FileProblem


@dataclass(frozen=True)
class Format:
    name: str
    module_name: str
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...] = ()
    signature_offset: int = 0
    is_bare_array: bool = False
    """Its axes may be unnamed, so its `read` also takes `stack`."""

    @property
    def module(self) -> ModuleType:
        """Imported on first use, so that a PNG never waits for the DICOM library."""
        return import_module(f"flawlens.formats.{self.module_name}")

    def opens(self, head: bytes) -> bool:
        return head.startswith(self.signatures, self.signature_offset)


DICOM = Format("DICOM", "dicom", (".dcm", ".dicom", ".diconde", ".dcn", ".ima"), (b"DICM",), 128)
RAW = Format("raw", "raw", (".raw", ".vol"))
ZARR = Format("Zarr", "zarr", (".zarr",), is_bare_array=True)
FORMATS = (
    DICOM,  # Before TIFF: a DICOM file may carry a TIFF header in its preamble.
    Format("PNG", "photo", (".png",), (b"\x89PNG",)),
    Format("JPEG", "photo", (".jpg", ".jpeg", ".jpe", ".jfif"), (b"\xff\xd8\xff",)),
    Format("BMP", "photo", (".bmp",), (b"BM",)),
    Format("TIFF", "tiff", (".tif", ".tiff", ".btf", ".tf8"), (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")),
    Format("NRRD", "nrrd", (".nrrd", ".nhdr"), (b"NRRD",)),
    Format("MetaImage", "metaimage", (".mha", ".mhd")),
    Format("VGI", "vgi", (".vgi",)),
    Format("NumPy", "npy", (".npy",), (b"\x93NUMPY",), is_bare_array=True),
    ZARR,
    RAW,
)
BY_SUFFIX = {suffix: format_ for format_ in FORMATS for suffix in format_.suffixes}
HEADER_SUFFIXES = (".vgi", ".mhd", ".nhdr")
"""Text files that describe a raw file beside them."""
UNREADABLE_SUFFIXES = (".avif", ".gif", ".heic", ".heif", ".jp2", ".jxl", ".nii", ".pgm", ".ppm", ".webp")
"""Pictures all the same: a batch reports them as errors instead of passing over them in silence."""


def ask(path: Path, function: str) -> Any:
    """The result of an optional function of the file's format, or None where the format has no such function."""
    if path.is_dir() or path.suffix.lower() not in BY_SUFFIX:
        return None
    reader = getattr(identify(path).module, function, None)
    return reader and reader(path)


def identify(path: Path) -> Format:
    """The format of a file. Its first bytes outrank its suffix, since renaming a file does not convert it."""
    by_suffix = BY_SUFFIX.get(path.suffix.lower())
    with path.open("rb") as file:
        head = file.read(132)
    if not head:
        raise FileProblem("is empty. Copy or export it again.")
    if by_suffix and not by_suffix.signatures:
        return by_suffix
    if by_content := next((format_ for format_ in FORMATS if format_.opens(head)), None):
        return by_content
    if by_suffix is DICOM:  # Old equipment leaves out the preamble.
        return DICOM
    if by_suffix:
        raise FileProblem(f"is not a {by_suffix.name} file, despite its name. Copy or export it again.")
    names = ", ".join(format_.name for format_ in FORMATS)
    raise FileProblem(f"is in none of the formats that can be read ({names}). Save it as PNG or TIFF.")
