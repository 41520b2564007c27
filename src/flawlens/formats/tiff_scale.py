"""The pixel size in a TIFF file, from whichever header states it."""

from typing import Any

from tifffile import RESUNIT, TiffFile, xml2dict

from flawlens.formats import scale, sem
from flawlens.formats.scale import Scale
from flawlens.formats.tiff_pages import TiffPixels
from flawlens.units import to_millimetres

_UNITS_PER_INCH: dict[int, float] = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 2.54}


def read_scale(tiff: TiffFile, pixels: TiffPixels, *, swapped: bool) -> Scale:
    """`swapped` says that y and x trade places when the image is turned upright."""
    grid, page = pixels.samples.shape[:-1], pixels.page
    header = tiff.imagej_metadata or next(iter(tiff.shaped_metadata or ()), {})
    if stamped := scale.from_stamp(header.get(scale.STAMP_KEY), grid):
        return stamped
    per_unit = [_resolution(page.tags.valueof(name)) for name in ("YResolution", "XResolution")]
    order = -1 if swapped else 1
    for depth, *in_plane in (_from_ome(tiff), _from_imagej(header, per_unit), (None, *sem.pixel_size(tiff))):
        if all(in_plane):
            # The step between the frames of a film is no length.
            depths = [depth if pixels.depth_axis != "T" else None] if pixels.is_volume else []
            return scale.from_lengths([*depths, *in_plane[::order]])
    if pixels.is_volume:
        return Scale()
    return scale.from_dpi([count * _UNITS_PER_INCH.get(page.resolutionunit, 0) for count in per_unit[::order]])


def ome_pixels(tiff: TiffFile) -> dict[str, Any]:
    """The attributes of the first image's Pixels element; empty for other files."""
    if not tiff.ome_metadata:
        return {}
    images = xml2dict(tiff.ome_metadata)["OME"].get("Image", {})
    return (images[0] if isinstance(images, list) else images).get("Pixels", {})


def _from_ome(tiff: TiffFile) -> tuple[float | None, ...]:
    stated = ome_pixels(tiff)
    return tuple(
        to_millimetres(stated.get(f"PhysicalSize{axis}", 0), stated.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
    )


def _from_imagej(header: dict[str, Any], per_unit: list[float]) -> tuple[float | None, ...]:
    def unit_of(axis: str) -> str:
        return str(header.get(f"{axis}unit", header.get("unit", ""))).replace("\\u00B5", "µ").replace("\\u00C5", "Å")

    # ImageJ turns the print setting of a photo that it opens into a calibration in inches or centimetres.
    dpi = per_unit[1] * {"inch": 1, "cm": 2.54}.get(unit_of("x"), 0)
    if not all(per_unit) or scale.is_print_default(dpi):
        return None, None, None
    # It also leaves out a slice distance of 1, which is what it assumes when nobody gave one.
    depth = abs(header.get("spacing", 1 if per_unit == [1, 1] else 0))
    sizes = (depth, 1 / per_unit[0], 1 / per_unit[1])
    return tuple(to_millimetres(f"{size:.12g}", unit_of(axis)) for size, axis in zip(sizes, "zyx", strict=True))


def _resolution(fraction: tuple[int, int] | None) -> float:
    return fraction[0] / fraction[1] if isinstance(fraction, tuple) and fraction[1] else 0.0
