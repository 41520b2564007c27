"""Raw pixels, laid out as the user states or as a header beside them does."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flawlens.errors import UsageError
from flawlens.formats import registry
from flawlens.formats.arrays import as_numbers
from flawlens.formats.guards import FileProblem, blaming, check_size
from flawlens.formats.lazy import mapped
from flawlens.formats.stored import Stored

_DTYPE = re.compile(r"(u?int(?:8|16|32)|float(?:32|64))[ _-]?(le|be)?")


@dataclass(frozen=True)
class RawLayout:
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int = 0

    @classmethod
    def parse(cls, shape: str | Sequence[int] | None, dtype: str | np.dtype | type | None) -> "RawLayout | None":
        """From the user's options; None when they gave neither."""
        if shape is None and dtype is None:
            return None
        if shape is None or dtype is None:
            raise UsageError("A raw file needs both --raw-shape (such as 200x1024x1024) and --raw-dtype (uint16).")
        lengths = re.split(r"[\s,x×*]+", shape.strip().lower()) if isinstance(shape, str) else list(map(str, shape))
        if len(lengths) not in (2, 3) or not all(length.isdecimal() and int(length) for length in lengths):
            raise UsageError(f"The raw shape {shape!r} must be (slices,) height and width, such as 200x1024x1024.")
        return cls(tuple(map(int, lengths)), _parse_dtype(dtype))

    def read(self, path: Path) -> Stored:
        check_size(self.shape)
        # A wrong shape or type scrambles the picture without any error, so the size has to match exactly.
        size, needed = path.stat().st_size, self.offset + math.prod(self.shape) * self.dtype.itemsize
        if size != needed:
            raise FileProblem(
                f"does not match its stated layout: {' × '.join(map(str, self.shape))} values of {self.dtype.name} "
                f"take {needed:,} bytes, but {path.name} has {size:,}. Check the shape and type, or copy it again."
            )
        return Stored(as_numbers(mapped(path, self.shape, self.dtype, self.offset), path))


def read(path: Path) -> Stored:
    for header in sorted(path.parent.iterdir()):
        if header.stem == path.stem and header.suffix.lower() in registry.HEADER_SUFFIXES:
            with blaming(header):
                return registry.identify(header).module.read(header)
    raise FileProblem("is a raw file without a header. Give --raw-shape and --raw-dtype, or put its .vgi beside it.")


def _parse_dtype(dtype: str | np.dtype | type) -> np.dtype:
    if not isinstance(dtype, str):
        return np.dtype(dtype)
    if match := _DTYPE.fullmatch(dtype.strip().lower()):
        return np.dtype(match[1]).newbyteorder(">" if match[2] == "be" else "<")
    if re.fullmatch(r"[<>]([ui][124]|f[48])", dtype):
        return np.dtype(dtype)
    raise UsageError(
        f"The raw type {dtype!r} is unknown. Use uint8, int8, uint16, int16, uint32, int32, float32 or float64, "
        "and add 'be' for big-endian data."
    )
