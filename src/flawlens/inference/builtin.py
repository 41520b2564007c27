"""The models that need no training: one network inside the package, and classical filters for CT and FIB-SEM."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flawlens.errors import UsageError
from flawlens.inference.card import CARD_FILE, Geometry, ModelCard
from flawlens.inference.normalisation import BY_AIR
from flawlens.inference.runtimes import TOLERANCE, Predictor
from flawlens.units import Spacing

if TYPE_CHECKING:
    from flawlens.filters.levels import GreyLevels

CT_CRACKS = Path(__file__).parents[1] / "models" / "ct-cracks"
FILTERS = ("sheet-filter", "percolation", "template-matching")
BASELINES = ("otsu", "morphological")
NAMES = (CT_CRACKS.name, *FILTERS, *BASELINES)
SMALLEST_FILTER_FINDING = 200


@dataclass(frozen=True)
class Filter:
    """Stands where a network's predictor would: a filter takes its parameters from each scan."""

    name: str

    def suited_to(self, levels: "GreyLevels", spacing: Spacing) -> Any:
        from flawlens.filters.methods import METHODS

        return METHODS[self.name](levels, spacing)


def open_builtin(name: str) -> Path | tuple[ModelCard, Filter]:
    """The folder of the shipped network, or a filter with its card."""
    if name == CT_CRACKS.name:
        return CT_CRACKS
    for_cracks = name in FILTERS
    card = ModelCard(
        runtime="filter",
        classes=("background", "crack" if for_cracks else "solid"),
        normalisation=BY_AIR.model_copy(update={"by_air": for_cracks}),
        geometry=Geometry(stride=1, halo=0, axes=3),
        thresholds=(0.5,),
        min_areas=(SMALLEST_FILTER_FINDING if for_cracks else 1,),
        plan={"method": name},
    )
    return card, Filter(name)


def trained_folder(model: str | Path) -> Path:
    """Where the weights of a model lie that is given by its folder or by a built-in name."""
    if model in BASELINES:
        raise UsageError(f"{model} is a filter, which has no weights. Train with `--simulate fibsem` instead.")
    if model in FILTERS:
        raise UsageError(f"{model} is a filter, which has no weights to start from. Use `--from {CT_CRACKS.name}`.")
    return CT_CRACKS if model == CT_CRACKS.name and not Path(model, CARD_FILE).is_file() else Path(model)


def torch_predictor(card: ModelCard, weights: bytes, image: np.ndarray, expected: np.ndarray) -> Predictor:
    """For a network that ONNX cannot hold. Raises ValueError unless it gives `expected` for `image`."""
    if not find_spec("torch"):
        raise UsageError('A RieszNet runs on PyTorch. In the flawlens folder, run: pip install ".[train]"')
    # Loaded by name, so that nothing in this package depends on torch.
    restore: Callable[..., Predictor] = import_module("flawlens.networks.riesz").restored_predictor
    predictor = restore(weights, channels=card.normalisation.channels, classes=card.classes, axes=card.geometry.axes)
    if not (difference := np.abs(predictor(image) - expected).max()) <= TOLERANCE:
        raise ValueError(f"torch: off by {difference:.3g}")
    return predictor
