"""From probability maps to a mask without specks and its measures, block by block."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from flawlens.blocks import Block, Layout, corner_of, is_blank
from flawlens.inference.decoding import classify
from flawlens.inference.engine import Engine
from flawlens.measure.regions import drop_specks
from flawlens.scan import Pixels
from flawlens.units import Spacing

if TYPE_CHECKING:
    from flawlens.measure.volumes import VolumeMeasures

MEASURING_BYTES = 24
MEASURING_HALO = 28
MEASURED_PIXELS = 312**3


def classified(probabilities: Pixels, thresholds: Sequence[float], engine: Engine) -> Pixels:
    def classes(block: Block) -> np.ndarray | None:
        if is_blank(probabilities, block.core):
            return None
        return classify(np.asarray(probabilities[:, *block.core]), thresholds)

    grid = probabilities.shape[1:]
    return engine.array("thresholds", classes, grid, np.uint8, bytes_per_pixel=len(thresholds) + 4)


def image_without_specks(mask: Pixels, min_areas: Sequence[int], engine: Engine) -> Pixels:
    """A region that reaches from the core to the end of a halo as wide as the smallest area is no speck."""

    def cleaned(block: Block) -> np.ndarray:
        values = np.array(mask[block.padded])
        drop_specks(values, (0, *min_areas))
        return values[block.core_in_padded]

    if max(min_areas) <= 1:
        return mask
    return engine.array("specks", cleaned, mask.shape, np.uint8, halo=max(min_areas), bytes_per_pixel=8)


def measuring_layout(name: str, mask: Pixels, engine: Engine) -> Layout:
    return engine.layout(name, mask.shape, 1, MEASURING_HALO, MEASURING_BYTES, MEASURED_PIXELS)


def measured_volume(
    mask: Pixels, probabilities: Pixels, min_areas: Sequence[int], spacing: Spacing | None, engine: Engine
) -> tuple[Pixels, "VolumeMeasures"]:
    """The mask without specks, and its measures. A flaw that crosses blocks is one finding."""
    from flawlens.measure import volumes  # Numba, which an image need not wait for.

    min_voxels = (0, *min_areas)

    def summarise(block: Block) -> dict[str, np.ndarray]:
        return volumes.summarise_block(mask, probabilities, block.core, spacing=spacing, min_voxels=min_voxels)

    layout = measuring_layout("measuring", mask, engine)
    summaries = engine.tables("measuring", summarise, layout)
    each = (summaries[corner_of(block.core)] for block in layout)
    measures = volumes.merge_summaries(each, grid=mask.shape, spacing=spacing, min_voxels=min_voxels)
    if max(min_voxels) <= 1:
        return mask, measures
    speck_ports = measures.speck_ports

    def cleaned(block: Block) -> np.ndarray | None:
        if not (summary := summaries[corner_of(block.core)]):
            return None
        values = np.array(mask[block.core])
        volumes.erase_specks(values, summary, speck_ports)
        return values

    return engine.fill("specks", cleaned, layout, np.uint8), measures
