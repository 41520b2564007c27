"""From a data set and the user's wishes to everything that is fixed before the first step."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path

from flawlens.datasets import Dataset
from flawlens.datasets.splits import Split, split
from flawlens.errors import UsageError
from flawlens.inference.card import ModelCard
from flawlens.inference.normalisation import Normalisation
from flawlens.networks.layers import Segmenter
from flawlens.training.examples import Example
from flawlens.training.methods import build_network, take_over
from flawlens.training.plan import ARCHITECTURE, Plan, Settings, merged
from flawlens.training.suggestions import smallest_areas, suggested_settings
from flawlens.training.survey import describe_survey, survey
from flawlens.weights import ENCODERS, find_weights

FINE_TUNING_SLOWDOWN = 3
OPTIMIZER_SETTINGS: dict[str, Settings] = {
    "muon": {"learning_rate": Plan().learning_rate},
    "adam": {"learning_rate": 3e-3},
    "sgd": {"learning_rate": 0.05, "weight_decay": 1e-4},
}


@dataclass(frozen=True)
class Base:
    """The model that fine-tuning starts from."""

    folder: Path
    card: ModelCard


@dataclass(frozen=True, eq=False)
class Job:
    """`start` is the network as it is before training. `description` says what the plan was derived from."""

    dataset: Dataset
    examples: list[Example]
    plan: Plan
    split: Split
    normalisation: Normalisation
    min_areas: tuple[int, ...]
    layer_axes: dict[int, int]
    start: Segmenter
    base: Base | None
    description: list[str]

    @property
    def fingerprint(self) -> str:
        """Equal for two jobs only if one may go on from the other's checkpoint."""
        digest = hashlib.sha256(f"{self.plan!r}{self.split!r}{self.base and self.base.card!r}".encode())
        for example in self.examples:
            digest.update(example.hash.encode())
            for labels in (example.mask, example.valid):
                digest.update(b"" if labels is None else labels.tobytes())
        return digest.hexdigest()[:12]


def plan_job(
    dataset: Dataset, examples: list[Example], settings: Settings, *, base: Base | None, weights: Path | None
) -> Job:
    class_count = len(dataset.classes)
    found = survey(examples, dataset.classes)
    suggested = merged(suggested_settings(found), OPTIMIZER_SETTINGS[Plan(**settings).optimizer])
    if base:
        suggested |= _inherited(base, settings) | {"learning_rate": suggested["learning_rate"] / FINE_TUNING_SLOWDOWN}
    plan = Plan.model_validate(merged(suggested, settings))
    pretrained = plan.pretrained and plan.method in ENCODERS
    if not base and not (pretrained and plan.method == "pyramid"):
        plan = plan.model_copy(update={"frozen": 0})

    normalisation = found.normalisation.model_copy(update={"per_scan": plan.normalise == "scan"})
    if base:
        known = base.card.normalisation
        if normalisation.channels != known.channels and {normalisation.channels, known.channels} != {1, 3}:
            raise UsageError(
                f"{base.folder} takes {known.channels} channel(s) and the images have {normalisation.channels}. "
                "Train without --from."
            )
        normalisation = normalisation.model_copy(update={"channels": known.channels})
    file = find_weights(ENCODERS[plan.method], weights) if pretrained and not base else None
    network = build_network(plan, channels=normalisation.channels, class_count=class_count, weights=file)
    network.expect(found.shares)
    if base:
        take_over(network, base.folder, base.card, keep_head=base.card.classes == dataset.classes)

    crop = math.ceil(plan.crop / network.stride) * network.stride
    plan = plan.model_copy(update={"crop": crop, "pretrained": pretrained})
    return Job(
        dataset=dataset,
        examples=examples,
        plan=plan,
        split=split(examples, class_count=class_count, share=plan.validation_share, folds=plan.folds, seed=plan.seed),
        normalisation=normalisation,
        min_areas=(plan.min_area,) * (class_count - 1) if plan.min_area else smallest_areas(found),
        layer_axes={} if plan.augmentation.transpose else found.layer_axes,
        start=network,
        base=base,
        description=[*dataset.notes, *describe_survey(found, dataset.classes)],
    )


def _inherited(base: Base, settings: Settings) -> Settings:
    fixed = {key: base.card.plan[key] for key in ARCHITECTURE}
    for key, value in fixed.items():
        if settings.get(key, value) != value:
            raise UsageError(f"{base.folder} has {key} = {value!r}, which fine-tuning cannot change. Leave {key} out.")
    kept = {key: base.card.plan[key] for key in ("normalise", "pretrained")}
    return fixed | kept
