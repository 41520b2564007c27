"""The files of one image in a results folder: its mask, and whatever else was asked for."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flawlens.blocks import Block, corner_of, is_blank
from flawlens.errors import UsageError
from flawlens.findings import Band, Inspection
from flawlens.formats.arrays import is_read_at_once
from flawlens.formats.masks import write_image
from flawlens.inference.engine import Engine
from flawlens.inference.measuring import measuring_layout
from flawlens.report.maps import MAP_FORMATS, Layer, map_suffix, write_map
from flawlens.report.records import Record
from flawlens.scan import Scan

EXPORTS = ("coco", "labelme")


@dataclass(frozen=True)
class Extras:
    """The options of `inspect` that only concern which files are written."""

    probabilities: bool = False
    export: str | None = None
    apertures: bool = False
    mesh: bool = False
    mask_format: str | None = None

    def __post_init__(self) -> None:
        if self.export not in (None, *EXPORTS):
            raise UsageError(f"Results cannot be exported as {self.export}. Choose {' or '.join(EXPORTS)}.")
        if self.mask_format not in (None, *MAP_FORMATS):
            raise UsageError(f"Masks cannot be written as {self.mask_format}. Choose {' or '.join(MAP_FORMATS)}.")


@dataclass(frozen=True)
class FileWriter:
    classes: Sequence[str]
    extras: Extras

    def require_fit(self, scan: Scan) -> None:
        """Before the work is done, not after."""
        if self.extras.export and not is_read_at_once(scan.grid):
            raise UsageError(f"{scan.name} is a volume or too large for a labelling tool. Leave out --export.")
        if (self.extras.mesh or self.extras.apertures) and len(scan.grid) == 2:
            raise UsageError(f"{scan.name} is a 2D image. Leave out --mesh and --apertures, which are for volumes.")

    def write(self, root: Path, stem: str, scan: Scan, inspection: Inspection, engine: Engine) -> Record:
        """Gives the paths of the main files inside the folder, for the image's record."""
        files: Record = {}
        name, spacing = stem + map_suffix(scan, self.extras.mask_format), inspection.spacing
        if inspection.mask is not None:
            files["mask"] = f"masks/{name}"
            write_map(_made(root / files["mask"]), inspection.mask, spacing, engine.within("mask"), is_mask=True)
        if self.extras.probabilities and inspection.probabilities is not None:
            for number in range(1, len(self.classes)):
                path, layer = self._of_class(root / "probabilities", number, name), inspection.probabilities
                write_map(path, Layer(layer, number - 1), spacing, engine.within(f"probabilities {number}"))
        for band in inspection.bands:
            _write_profile(self._of_class(root / "profiles", band.class_number, f"{stem}.csv"), band)
        if inspection.volume:
            self._write_volume(root, stem, name, inspection, engine)
        if inspection.pores:
            from flawlens.report.pores import write_pores, write_shifts

            write_pores(root, stem, inspection.pores)
            if inspection.drift:
                write_shifts(root / f"aligned/{stem}.csv", inspection.drift)
            if inspection.drift and inspection.drift.shifts.any() and scan.channels == 1:
                files["aligned"] = f"aligned/{name}"
                write_map(root / files["aligned"], scan.pixels, spacing, engine.within("aligned"))
        if self.extras.export:
            files["export"] = self._write_for_correction(root, stem, scan, inspection)
        return files

    def _of_class(self, folder: Path, class_number: int, name: str) -> Path:
        """With several classes each gets a folder, named by its number because its name may be no file name."""
        return _made(folder / str(class_number) / name if len(self.classes) > 2 else folder / name)

    def _write_volume(self, root: Path, stem: str, name: str, inspection: Any, engine: Engine) -> None:
        from flawlens.measure.apertures import aperture_block
        from flawlens.measure.mesh import mesh_block, write_mesh
        from flawlens.report.volume import write_distribution

        mask, spacing = inspection.mask, inspection.spacing

        def apertures(block: Block) -> np.ndarray | None:
            return None if is_blank(mask, block.core) else aperture_block(mask, block.core, spacing=spacing)

        def surface(block: Block) -> dict[str, np.ndarray]:
            return {} if is_blank(mask, block.padded) else mesh_block(mask, block.core, spacing=spacing)

        write_distribution(_made(root / f"apertures/{stem}.csv"), inspection.volume, self.classes)
        if self.extras.apertures:
            widths = engine.fill("apertures", apertures, measuring_layout("apertures", mask, engine), np.float32)
            write_map(root / f"apertures/{name}", widths, spacing, engine.within("aperture map"))
        if self.extras.mesh:
            layout = measuring_layout("mesh", mask, engine)
            parts = engine.tables("mesh", surface, layout)
            each = (parts[corner_of(block.core)] for block in layout)
            write_mesh(_made(root / f"meshes/{stem}.vtp"), each, spacing=spacing)

    def _write_for_correction(self, root: Path, stem: str, scan: Scan, inspection: Inspection) -> str:
        """The image goes beside its labels, so that a labelling tool opens the folder and `train` takes it back."""
        folder = "coco/images" if self.extras.export == "coco" else "labelme"
        if scan.source and scan.source.suffix.lower() in (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"):
            name = f"{folder}/{stem}{scan.source.suffix}"
            shutil.copyfile(scan.source, _made(root / name))
        else:
            name = f"{folder}/{stem}{'.png' if scan.dtype == np.uint8 else '.tif'}"
            write_image(_made(root / name), np.asarray(scan), spacing=scan.spacing)
        if self.extras.export == "labelme":
            from flawlens.formats.labels.export import Boxes, write_labelme

            labels = Boxes(inspection.findings, scan.grid) if inspection.mask is None else np.asarray(inspection.mask)
            write_labelme(root / f"labelme/{stem}.json", root / name, labels, self.classes)
        return name


def _made(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write_profile(path: Path, band: Band) -> None:
    # One formatting call for the whole table: row by row, this took as long as measuring the image.
    numbers = tuple(np.column_stack([band.positions, band.widths]).ravel().tolist())
    path.write_text(f"position_{band.unit},width_{band.unit}\n" + "%.7g,%.5g\n" * len(band.widths) % numbers, "ascii")
