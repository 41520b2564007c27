"""MetaImage, with the header attached (.mha) or apart (.mhd)."""

import math
from pathlib import Path

import SimpleITK

from flawlens.formats import scale
from flawlens.formats.arrays import from_samples
from flawlens.formats.guards import MAX_VOXELS_AT_ONCE, FileProblem, check_complete, check_size, data_file
from flawlens.formats.lazy import at_once, mapped
from flawlens.formats.stored import Stored
from flawlens.scan import Pixels

_HEADER_LINES = 1000


def read(path: Path) -> Stored:
    fields, data_path, offset = _locate_data(path)
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    grid, channels = reader.GetSize()[::-1], reader.GetNumberOfComponents()
    if len(grid) not in (2, 3):
        raise FileProblem(f"has the axes {grid}, which are no image or volume. Save each volume as its own file.")
    dtype = SimpleITK.GetArrayFromImage(SimpleITK.Image(1, 1, reader.GetPixelID())).dtype
    shape = (*grid, channels)

    samples: Pixels
    says = {name: value.upper().startswith(("T", "1")) for name, value in fields.items()}
    if not says.get("BinaryData", True):
        raise FileProblem("holds its pixels as text. Save it with binary data.")
    if says.get("CompressedData"):
        check_size(grid, channels, max_voxels=MAX_VOXELS_AT_ONCE)
        check_complete(data_path, offset + int(fields.get("CompressedDataSize", 0)))
        samples = at_once(path, shape, dtype, lambda: SimpleITK.GetArrayFromImage(reader.Execute()).reshape(shape))
    else:
        check_size(grid, channels)
        header_size = int(fields.get("HeaderSize", 0))
        if header_size == -1:  # The pixels are the end of the file.
            header_size = data_path.stat().st_size - math.prod(shape) * dtype.itemsize
        big_endian = says.get("BinaryDataByteOrderMSB", says.get("ElementByteOrderMSB"))
        samples = mapped(data_path, shape, dtype.newbyteorder(">" if big_endian else "<"), max(offset, header_size))
    return from_samples(samples, path, scale.from_unitless(reader.GetSpacing()[::-1]))


def _locate_data(path: Path) -> tuple[dict[str, str], Path, int]:
    """The header's fields and where the data start. ITK would follow any path and overlook missing data."""
    fields = {}
    with path.open("rb") as file:
        for _ in range(_HEADER_LINES):
            name, _, value = (part.strip() for part in file.readline(2**16).decode(errors="replace").partition("="))
            fields[name] = value
            if name == "ElementDataFile":  # Always the last field.
                if value.startswith("LIST") or "%" in value:
                    raise FileProblem("spreads its data over several files. Save it as one .mha file.")
                is_attached = value in ("LOCAL", "Local", "local")
                return (fields, path, file.tell()) if is_attached else (fields, data_file(path, value), 0)
            if "ElementDataFile" in name:  # ITK also takes a colon, and would see a field that this loop does not.
                break
    raise FileProblem("is not a MetaImage header, or is incomplete. Copy or export it again.")
