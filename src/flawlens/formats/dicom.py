"""DICOM and DICONDE images and multi-frame volumes. DICONDE renames attributes, but keeps their tags."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from flawlens.formats import scale
from flawlens.formats.arrays import plain_colours
from flawlens.formats.dicom_frames import Frame, read_frames
from flawlens.formats.guards import FileProblem
from flawlens.formats.lazy import by_slice
from flawlens.formats.scale import Scale
from flawlens.formats.stored import Stored
from flawlens.units import Spacing, format_spacing, is_spacing

_RADIOGRAPHY = ("CR", "DX", "MG", "RF", "RG", "XA")
_POSITION_TOLERANCE = 0.15
"""In slice distances. Positions are stored as rounded text."""


def read(path: Path) -> Stored:
    frames = read_frames(path)
    if len(frames) > 1:
        return read_volume(path, frames)
    pixels, channels = plain_colours(frames[0].values())
    return Stored(pixels, channels, _plane_scale(frames[0]), _bits(frames), notes=_notes(frames[0]))


def read_volume(source: Path, frames: Sequence[Frame]) -> Stored:
    """Frames in the order of their positions; without positions, as they are stored."""
    first = frames[0]
    notes, in_plane = _notes(first), _pixel_spacing(first)
    for frame in frames:
        if (frame.file.shape, _pixel_spacing(frame)) != (first.file.shape, in_plane):
            raise FileProblem(
                f"mixes slices of different sizes: {_name(first)} and {_name(frame)}. Export the scan again."
            )
    if has_positions(frames):
        frames, step = _in_position_order(frames)
        shift = np.linalg.norm(np.cross(frames[-1].position - frames[0].position, first.normal))  # type: ignore[operator]
        if shift > max(in_plane or (step,)):
            notes += ("The slices are shifted against each other (a tilted gantry), so shapes appear sheared.",)
    else:
        step = abs(first.get("SpacingBetweenSlices", "PixelMeasuresSequence") or 0)
    dtype = np.result_type(*{frame.dtype for frame in frames})
    is_as_stored = all((f.file, f.index, f.rescale) == (first.file, z, first.rescale) for z, f in enumerate(frames))
    read_whole = partial(first.values, of_all_frames=True) if is_as_stored else None
    pixels = by_slice(source, (len(frames), *first.file.shape), dtype, lambda z: frames[z].values(), read_whole)
    plane = _plane_scale(first).spacing
    stated = scale.from_lengths((step, *plane)) if plane else Scale()
    return Stored(pixels, 3 if len(first.file.shape) == 3 else 1, stated, _bits(frames), notes=notes)


def has_positions(frames: Sequence[Frame]) -> bool:
    """Whether the frames lie at different depths, as slices do and repeated radiographs do not."""
    return all(frame.position is not None for frame in frames) and bool(np.ptp(_depths(frames)) > 1e-9)


def _depths(frames: Sequence[Frame]) -> np.ndarray:
    return np.array([frame.position for frame in frames]) @ frames[0].normal


def _in_position_order(frames: Sequence[Frame]) -> tuple[list[Frame], float]:
    depths = _depths(frames)
    ordered, depths = [frames[at] for at in np.argsort(depths, kind="stable")], np.sort(depths)
    even, step = np.linspace(depths[0], depths[-1], len(depths), retstep=True)
    if np.abs(depths - even).max() > _POSITION_TOLERANCE * step:
        steps = np.diff(depths)
        at = int(steps.argmin() if steps.min() == 0 else np.abs(steps - np.sort(steps)[(len(steps) - 1) // 2]).argmax())
        pair = f"{_name(ordered[at])} and {_name(ordered[at + 1])}"
        if steps[at] == 0:
            raise FileProblem(f"has two slices at one position: {pair}. Keep one of them.")
        raise FileProblem(
            f"has a gap or an uneven step of {steps[at]:.4g} mm between {pair}. "
            "Add the missing slices, or export the scan at even steps."
        )
    return ordered, float(f"{step:.9g}")


def _plane_scale(frame: Frame) -> Scale:
    """A radiograph's Pixel Spacing is a size on the part only when it was calibrated (DICOM PS3.3, 10.7.1.1)."""
    header, spacing = frame.file.header, _pixel_spacing(frame)
    pitch = _pair(header.get("ImagerPixelSpacing")) or _pair(header.get("NominalScannedPixelSpacing"))
    if spacing and (header.get("PixelSpacingCalibrationType") or (pitch and not np.allclose(spacing, pitch, 1e-3, 0))):
        return Scale(spacing, pitch)
    if pitch is None:
        doubt = "The file does not say whether its pixel size allows for magnification. If not, give --magnification."
        return Scale(spacing, note=doubt if spacing and header.get("Modality") in _RADIOGRAPHY else None)
    to_detector, to_part = header.get("DistanceSourceToDetector"), header.get("DistanceSourceToPatient")
    factor = header.get("EstimatedRadiographicMagnificationFactor") or (to_part and (to_detector or 0) / to_part)
    stated = f"The detector pitch is {format_spacing(pitch)}"
    if factor and factor > 1:  # Exactly 1 is what equipment writes when it knows nothing.
        note = f"{stated}, divided here by the magnification of {float(factor):.4g} that the file states."
        return Scale(tuple(size / factor for size in pitch), pitch, note)
    return Scale(None, pitch, f"{stated}, which is not the size on the part. Give --magnification.")


def _pixel_spacing(frame: Frame) -> Spacing | None:
    return _pair(frame.get("PixelSpacing", "PixelMeasuresSequence"))


def _pair(stated: Sequence[float] | float | None) -> Spacing | None:
    sizes = np.broadcast_to(np.array(stated or 0, float), 2).tolist()
    return tuple(sizes) if is_spacing(sizes) else None


def _bits(frames: Sequence[Frame]) -> int | None:
    """Rescaled values no longer span a number of bits."""
    if any(frame.rescale != (1, 0) for frame in frames):
        return None
    bits = max(frame.file.bits for frame in frames)
    return bits if bits < 8 * frames[0].dtype.itemsize else None


def _notes(frame: Frame) -> tuple[str, ...]:
    notes = ["Inverted, since the file stores white as zero (MONOCHROME1)."] if frame.file.is_inverted else []
    if frame.file.lookup_table:
        notes.append("Values went through the file's look-up table.")
    elif frame.rescale != (1, 0):
        notes.append("Values were rescaled with the file's slope of {:g} and intercept of {:g}.".format(*frame.rescale))
    return tuple(notes)


def _name(frame: Frame) -> str:
    return f"frame {frame.index + 1}" if int(frame.file.header.get("NumberOfFrames") or 1) > 1 else frame.file.path.name
