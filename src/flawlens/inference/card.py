"""`model.json`: everything about a model except its weights."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, PositiveInt, ValidationError

from flawlens.errors import UsageError
from flawlens.inference.likeness import Likeness
from flawlens.inference.normalisation import Normalisation
from flawlens.tasks import TaskName
from flawlens.version import __version__

FORMAT_VERSION = 1
CARD_FILE = "model.json"
GRAPH_FILE = "model.onnx"
WEIGHTS_FILE = "weights.safetensors"
REFERENCE_FILE = "reference.safetensors"


class Geometry(BaseModel, frozen=True):
    """The network takes sizes that are multiples of `stride`, and sees at most `halo` pixels to each side.

    `bytes_per_pixel` is its working memory.
    """

    stride: PositiveInt
    halo: int
    axes: Literal[2, 3] = 2
    bytes_per_pixel: PositiveInt = 160


class Resizing(BaseModel, frozen=True):
    """A detector sees each image with a `longer_side` of so many pixels, or else smaller by the factor `reduction`."""

    longer_side: PositiveInt | None = None
    reduction: PositiveInt = 1

    def zoom(self, grid: tuple[int, ...]) -> float:
        return self.longer_side / max(grid) if self.longer_side else 1 / self.reduction


class ModelCard(BaseModel, frozen=True):
    """`thresholds` and `min_areas` have one entry per flaw class; `classes` starts with the background.

    `layer_axes` holds the classes that ran through the training images along one axis, and were learnt that way only.
    `levels` are the reductions of a volume at which the network looks for flaws. `calibration` is what a task of
    whole images needs to turn the network's output into a score.
    """

    format_version: int = FORMAT_VERSION
    product_version: str = __version__
    task: TaskName = "segment"
    runtime: Literal["onnx", "torch", "filter"] = "onnx"
    classes: tuple[str, ...]
    legend: dict[str, Any] = {}
    normalisation: Normalisation
    geometry: Geometry
    resizing: Resizing = Resizing()
    levels: tuple[PositiveInt, ...] = (1,)
    spacing_range_mm: tuple[float, float] | None = None
    layer_axes: dict[int, int] = {}
    likeness: Likeness | None = None
    thresholds: tuple[float, ...]
    min_areas: tuple[int, ...]
    calibration: dict[str, Any] = {}
    plan: dict[str, Any] = {}
    validation: dict[str, Any] = {}
    export: dict[str, Any] = {}
    data_hashes: dict[str, str] = {}
    file_hashes: dict[str, str] = {}

    @property
    def is_porous(self) -> bool:
        """Whether it tells solid from pores, as a FIB-SEM model does."""
        return self.task == "segment" and (self.plan.get("simulate") == "fibsem" or self.classes[1:] == ("solid",))


def damaged(path: Path, problem: str) -> UsageError:
    return UsageError(f"{path} is damaged: {problem}. Copy the model folder again, or train again.")


def read_card(folder: Path) -> ModelCard:
    path = folder / CARD_FILE
    if not path.is_file():
        raise UsageError(
            f"{folder} is not a model: it has no {CARD_FILE}. Give the folder that `flawlens train` wrote."
        )
    try:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise UsageError(
                f"{path} has format version {fields['format_version']}, and this flawlens ({__version__}) reads "
                f"up to version {FORMAT_VERSION}. Upgrade flawlens."
            )
        card = ModelCard.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise damaged(path, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged(path, f"it cannot be read ({error})") from error
    if not len(card.thresholds) == len(card.min_areas) == len(card.classes) - 1:
        raise damaged(path, "it needs one threshold and one smallest area per flaw class")
    return card
