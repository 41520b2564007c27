"""The .vgi header that CT scanners write beside a raw volume for VGSTUDIO."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from flawlens.formats import scale
from flawlens.formats.guards import FileProblem, data_file
from flawlens.formats.raw import RawLayout
from flawlens.formats.scale import Scale
from flawlens.formats.stored import Stored
from flawlens.units import to_millimetres

_KINDS = {"unsigned integer": "u", "signed integer": "i", "integer": "i", "float": "f"}


def read(path: Path) -> Stored:
    sections = _sections(path)
    if "file2" in sections:
        raise FileProblem("spreads its data over several files. Export the volume as one raw file.")
    # The representation is what VGSTUDIO converts to on loading; the file section describes the data on disk.
    fields = sections["representation"] | sections["file1"]
    if missing := [name for name in ("name", "size", "datatype", "bitsperelement") if name not in fields]:
        raise FileProblem(f"does not state the {missing[0]} of its data. Export it again.")
    if fields.get("fileformat", "raw").lower() != "raw" or fields["datatype"].lower() not in _KINDS:
        raise FileProblem("describes data that are not raw grey values. Export the volume as raw or TIFF.")
    layout = RawLayout(
        tuple(int(length) for length in reversed(fields["size"].split())),
        np.dtype(f"<{_KINDS[fields['datatype'].lower()]}{int(fields['bitsperelement']) // 8}"),
        int(fields.get("skipheader", 0)),
    )
    # Scanners write the full path on their own disk; the data that travelled with the header lie beside it.
    name = PureWindowsPath(fields["name"])
    stored = layout.read(data_file(path, name.name if name.anchor else fields["name"]))
    return replace(stored, scale=_scale(sections["geometry"]))


def _sections(path: Path) -> dict[str, dict[str, str]]:
    """Like an INI file, but with {group} lines between the sections and names in any letter case."""
    sections: dict[str, dict[str, str]] = defaultdict(dict)
    current = ""
    for line in path.read_text("utf-8-sig", errors="replace").splitlines():
        if heading := re.fullmatch(r"\s*\[(.*)\]\s*", line):
            current = heading[1].lower()
        elif line.strip().lower() == "{volume2}":
            raise FileProblem("describes several volumes. Export each on its own.")
        elif "=" in line:
            name, value = line.split("=", 1)
            sections[current][name.strip().lower()] = value.strip()
    return sections


def _scale(geometry: dict[str, str]) -> Scale:
    sizes = [float(size.replace(",", ".")) for size in reversed(geometry.get("resolution", "").split())]
    if len(sizes) != 3:
        return Scale()
    if "unit" not in geometry:
        return scale.from_unitless(sizes)
    return scale.from_lengths([to_millimetres(size, geometry["unit"]) for size in sizes])
