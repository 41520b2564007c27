"""Lengths as people write them."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal

import numpy as np

from flawlens.errors import UsageError

Spacing = tuple[float, ...]
"""Millimetres per pixel, in axis order (z,) y, x."""

# Keys are case-folded, which also turns the micro sign into the Greek letter.
_MILLIMETRES = {
    name: Decimal(size)
    for size, names in {
        "1e-9": "pm picometer picometre",
        "1e-7": "å angstrom",
        "1e-6": "nm nanometer nanometre",
        "1e-3": "um \N{GREEK SMALL LETTER MU}m micron micrometer micrometre",
        "1": "mm millimeter millimetre",
        "10": "cm centimeter centimetre",
        "1000": "m meter metre",
        "25.4": "in inch inches",
    }.items()
    for name in names.split()
}
_PER_PIXEL = re.compile(r"\s*(/|\bper\b)\s*(px|pixel|voxel)\b")
_BETWEEN_VALUES = re.compile(r"\s*[x×*;]\s*|,\s+|(?<=[^\W\d]),|\s+(?=[\d.])")
_LENGTH = re.compile(r"((?:\d+(?:[.,]\d*)?|\.\d+)(?:e[+-]?\d{1,3})?)\s*([^\W\d]*)")
# "1,234.5" and "1 200" would otherwise pass for one value per axis.
_THOUSANDS = re.compile(r"([1-9]\d{0,2}(,\d{3}\.|\.\d{3},)\d+|[1-9]\d? \d{3}([.,]\d+)?)\s*\D*")
_EXAMPLES = "Write it like 8.696um, or with one value per axis like 0.5x0.1x0.1mm."


def to_millimetres(value: float | str, unit: str) -> float | None:
    """The length in millimetres, or None when `unit` is no unit of length."""
    name = _fold(unit)
    size = _MILLIMETRES.get(name) or (_MILLIMETRES.get(name.removesuffix("s")) if len(name) > 4 else None)
    # Decimal arithmetic keeps 8.696 um from becoming 0.008695999999999999 mm.
    return None if size is None else float(Decimal(str(value)) * size)


def parse_spacing(value: str | float | Sequence[float], axes: int) -> Spacing:
    """The pixel size per axis, from one value for all axes or one for each, in the order (z,) y, x.

    Text needs a unit ("8.696um", "8,696 µm", "0.5x0.1x0.1mm"); numbers are millimetres.
    """
    if isinstance(value, str):
        sizes = _parse_lengths(value)
    else:
        try:
            sizes = [float(size) for size in (value if isinstance(value, Iterable) else [value])]
        except (TypeError, ValueError) as error:
            raise UsageError(f"The spacing {value!r} is neither text nor numbers in millimetres.") from error
    if not is_spacing(sizes):
        raise UsageError(f"The spacing {value!r} must be a finite length above zero. {_EXAMPLES}")
    if len(sizes) == 1:
        return tuple(sizes * axes)
    if len(sizes) != axes:
        raise UsageError(
            f"The spacing {value!r} has {len(sizes)} values, but the image has {axes} axes. "
            f"Give one value for all axes, or one each in the order {', '.join('zyx'[-axes:])}."
        )
    return tuple(sizes)


def is_spacing(sizes: Iterable[float | None]) -> bool:
    return all(size is not None and 0 < size < math.inf for size in sizes)


def format_spacing(spacing: Spacing) -> str:
    """Such as "8.696 µm" or "500 × 106 × 106 µm", which `parse_spacing` accepts."""
    finest = min(spacing)
    unit, size = ("mm", 1.0) if finest >= 0.1 else ("µm", 1e-3) if finest >= 1e-3 else ("nm", 1e-6)
    values = [f"{value / size:.6g}" for value in spacing]
    return f"{values[0] if len(set(values)) == 1 else ' × '.join(values)} {unit}"


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def _parse_lengths(text: str) -> list[float]:
    plain = _PER_PIXEL.sub("", _fold(text))
    if _THOUSANDS.fullmatch(plain):
        raise UsageError(f"The spacing {text!r} seems to have a thousands separator. Leave that out. {_EXAMPLES}")
    parts = [
        part
        for word in _BETWEEN_VALUES.split(plain)
        # A lone comma between digits is a decimal comma; any other comma separates axes.
        for part in (word.split(",") if "." in word or word.count(",") > 1 else [word])
    ]
    lengths: list[float] = []
    unit = ""
    for part in reversed(parts):  # A unit also holds for the bare numbers before it.
        if not (match := _LENGTH.fullmatch(part)):
            raise UsageError(f"The spacing {text!r} is not a length. {_EXAMPLES}")
        if not (unit := match[2] or unit):
            raise UsageError(f"The spacing {text!r} has no unit. Add one, as in {part}um or {part}mm.")
        if (length := to_millimetres(match[1].replace(",", "."), unit)) is None:
            raise UsageError(f"The spacing {text!r} has the unknown unit {unit!r}. Use nm, um, mm, cm, m or in.")
        lengths.append(length)
    return lengths[::-1]


def elongations(spacing: Sequence[float] | None, axes: int) -> np.ndarray:
    """The length of a voxel along each axis, in units of its shortest."""
    return np.ones(axes) if spacing is None else np.divide(spacing, min(spacing), dtype=float)
