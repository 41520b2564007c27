"""The frames of a DICOM file: what the header says about each, and its values."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import apply_color_lut, apply_modality_lut, as_pixel_options, get_decoder

from flawlens.formats import dicom_codecs
from flawlens.formats.arrays import inverted
from flawlens.formats.guards import FileProblem, blaming, check_complete, check_size
from flawlens.formats.lazy import mapped

_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_UNDEFINED_LENGTH = 0xFFFFFFFF

# Industrial equipment breaks many formal rules, such as the length of names, that have no bearing on the pixels.
warnings.filterwarnings("ignore", category=UserWarning, module=r"pydicom\.")


def read_frames(path: Path) -> list["Frame"]:
    """Reads the header only."""
    header = pydicom.dcmread(path, defer_size=4096, force=True)
    keyword = next((keyword for keyword in _PIXEL_KEYWORDS if keyword in header), None)
    if keyword is None:
        raise FileProblem("holds no DICOM image, or is incomplete. Copy or export it again.")
    if "TransferSyntaxUID" not in header.file_meta:
        header.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if header.original_encoding[0] else uid.ExplicitVRLittleEndian
        )
    count = int(header.get("NumberOfFrames") or 1)
    check_size((count, header.Rows, header.Columns), header.SamplesPerPixel)
    element: Any = header.get_item(keyword, keep_deferred=True)
    if count > path.stat().st_size:
        raise FileProblem(f"is too small for the {count:,} frames that it states. Export it again.")
    if element.length != _UNDEFINED_LENGTH and not header.file_meta.TransferSyntaxUID.is_deflated:
        check_complete(path, element.value_tell + element.length)
    file = DicomFile(path, header, keyword, element.value_tell, element.length)
    return [Frame(file, index) for index in range(count)]


@dataclass(frozen=True, eq=False)
class DicomFile:
    """What holds for all frames. It is looked up once, since a look-up takes about as long as copying a small frame."""

    path: Path
    header: pydicom.Dataset
    pixel_keyword: str
    pixel_offset: int
    pixel_length: int
    _shared: dict[str, Any] = field(default_factory=dict)

    def get(self, keyword: str, group: str, index: int) -> Any:
        """Enhanced files keep an attribute in a functional `group`, per frame or shared; others at the top."""
        if holder := _holder(keyword, group, self._frame_groups[index : index + 1]):
            return holder.get(keyword)
        if keyword not in self._shared:
            shared = self.header.get("SharedFunctionalGroupsSequence") or ()
            self._shared[keyword] = (_holder(keyword, group, shared) or self.header).get(keyword)
        return self._shared[keyword]

    @cached_property
    def _frame_groups(self) -> list[pydicom.Dataset]:
        return list(self.header.get("PerFrameFunctionalGroupsSequence") or ())

    @cached_property
    def lookup_table(self) -> pydicom.Dataset | None:
        return next(iter(self.header.get("ModalityLUTSequence") or ()), None)

    @cached_property
    def is_inverted(self) -> bool:
        return self.header.PhotometricInterpretation == "MONOCHROME1"

    @cached_property
    def is_palette(self) -> bool:
        return self.header.PhotometricInterpretation == "PALETTE COLOR"

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """Of one frame."""
        is_colour = self.is_palette or self.header.SamplesPerPixel == 3
        return (self.header.Rows, self.header.Columns, *((3,) if is_colour else ()))

    @cached_property
    def bits(self) -> int:
        """The depth of the integers before any rescale."""
        if self.is_palette:
            return self.header.RedPaletteColorLookupTableDescriptor[2]
        if self.lookup_table:
            return self.lookup_table.LUTDescriptor[2]
        return self.header.get("BitsStored") or self.header.BitsAllocated

    @cached_property
    def dtype(self) -> np.dtype:
        """The type of the values before any rescale."""
        if self.pixel_keyword != "PixelData":
            return np.dtype(f"f{self.header.BitsAllocated // 8}")
        if self.is_palette or self.lookup_table:
            return np.dtype(np.uint8 if self.bits <= 8 else np.uint16)
        signed = self.header.PixelRepresentation == 1
        return np.dtype(f"{'i' if signed else 'u'}{math.ceil(self.header.BitsAllocated / 8)}")

    def decode(self, index: int | None) -> np.ndarray:
        """A frame, or all of them, as stored."""
        syntax = self.header.file_meta.TransferSyntaxUID
        try:
            decoder = get_decoder(syntax)
        except NotImplementedError as error:
            raise FileProblem(
                f"is compressed as {syntax.name}, which cannot be read. Export it uncompressed."
            ) from error
        if syntax.is_deflated:
            return decoder.as_array(self.header, index=index)[0]
        if not syntax.is_encapsulated:  # From a file, pydicom would copy the pixels twice.
            stored = mapped(self.path, [self.pixel_length], np.dtype(np.uint8), self.pixel_offset)
            return decoder.as_array(stored.data, index=index, **self._decoding)[0]
        with self.path.open("rb") as file:
            file.seek(self.pixel_offset)
            return decoder.as_array(file, index=index, **self._decoding)[0]

    @cached_property
    def _decoding(self) -> dict[str, Any]:
        has_plugin = self.header.file_meta.TransferSyntaxUID in dicom_codecs.SYNTAXES
        return as_pixel_options(self.header) | {
            "pixel_keyword": self.pixel_keyword,
            "pixel_vr": self.header.get_item(self.pixel_keyword, keep_deferred=True).VR,
            "decoding_plugin": dicom_codecs.PLUGIN if has_plugin else "",
        }


def _holder(keyword: str, group: str, candidates: Iterable[pydicom.Dataset]) -> pydicom.Dataset | None:
    return next((items[0] for groups in candidates if (items := groups.get(group)) and keyword in items[0]), None)


@dataclass(frozen=True, eq=False)
class Frame:
    file: DicomFile
    index: int

    def get(self, keyword: str, group: str) -> Any:
        return self.file.get(keyword, group, self.index)

    @cached_property
    def position(self) -> np.ndarray | None:
        stated = self.get("ImagePositionPatient", "PlanePositionSequence")
        return np.array(stated, float) if stated else None

    @cached_property
    def normal(self) -> np.ndarray:
        stated = self.get("ImageOrientationPatient", "PlaneOrientationSequence") or (1, 0, 0, 0, 1, 0)
        return np.cross(*np.array(stated, float).reshape(2, 3))

    @cached_property
    def rescale(self) -> tuple[float, float]:
        group = "PixelValueTransformationSequence"
        return float(self.get("RescaleSlope", group) or 1), float(self.get("RescaleIntercept", group) or 0)

    @cached_property
    def dtype(self) -> np.dtype:
        """The type of `values`. It follows from the header alone, so that it is the same for every image of a kind."""
        file = self.file
        if self.rescale == (1, 0) or file.dtype.kind == "f" or file.is_palette or file.lookup_table:
            return file.dtype
        slope, intercept = self.rescale
        lowest = -(2 ** (file.bits - 1)) if file.dtype.kind == "i" else 0
        ends = [slope * stored + intercept for stored in (lowest, lowest + 2**file.bits - 1)]
        fits_int16 = slope.is_integer() and intercept.is_integer() and all(-(2**15) <= end < 2**15 for end in ends)
        return np.dtype(np.int16 if fits_int16 else np.float32)

    def values(self, *, of_all_frames: bool = False) -> np.ndarray:
        """After the look-up table or rescale, with white high. Display windows are not applied: they discard depth."""
        file = self.file
        with blaming(file.path):
            values = file.decode(None if of_all_frames else self.index)
            if file.is_palette:
                return apply_color_lut(values, file.header)[..., :3]
            if file.lookup_table:
                values = apply_modality_lut(values, file.header)
            if file.is_inverted:
                values = inverted(values, file.bits)
            if self.rescale != (1, 0) and not file.lookup_table:
                slope, intercept = self.rescale
                values = values * np.float32(slope)
                values += np.float32(intercept)
            return values.astype(self.dtype, copy=False)
