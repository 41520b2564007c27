"""From a data set and the user's wishes to everything that is fixed before the first step."""

import hashlib
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flawlens import tasks
from flawlens.datasets import Dataset
from flawlens.datasets.splits import Fold, Piece, split
from flawlens.errors import UsageError
from flawlens.inference.builtin import CT_CRACKS
from flawlens.inference.card import ModelCard, read_card
from flawlens.inference.likeness import Likeness, learn_likeness
from flawlens.inference.normalisation import BY_AIR, Normalisation
from flawlens.networks.layers import Network, Segmenter
from flawlens.training import cells, detection, segmentation
from flawlens.training.box_sampling import resizing_of
from flawlens.training.examples import Example
from flawlens.training.export import measure_geometry
from flawlens.training.methods import build_network, pretrained_name, take_over
from flawlens.training.plan import ARCHITECTURE, CELL_METHODS, Plan, Settings, merged, require_effect
from flawlens.training.sections import in_sections_if_apart
from flawlens.training.simulated import simulated_beside, simulated_instead
from flawlens.training.strokes import StrokeFiller, caveats, stroke_settings
from flawlens.training.survey import Survey, describe_survey, survey, survey_images
from flawlens.training.task import ImageTask, Task
from flawlens.training.volume_plans import starting_settings
from flawlens.weights import find_weights

TASKS: dict[str, Task] = {"segment": segmentation.TASK, "detect": detection.TASK}
METHOD_TASKS = dict.fromkeys(CELL_METHODS, cells.TASK)
"""The methods that are trained in a way of their own."""
RETINANET_SLOWDOWN = 10
"""Its pyramid and heads have no normalisation layers, and diverge at the usual rates."""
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
    """`start` is the network as it is before training, and `card` the model's as far as it is known by then.

    `description` says what the plan was derived from. `folds` are trained in turn; a task of whole images has none.
    """

    examples: list[Example]
    plan: Plan
    task: Task | ImageTask
    folds: list[Fold]
    basis: str
    card: ModelCard
    start: Network
    base: Base | None
    description: list[str]

    @property
    def fingerprint(self) -> str:
        """Equal for two jobs only if one may go on from the other's checkpoint."""
        digest = hashlib.sha256(f"{self.plan!r}{self.folds!r}{self.base and self.base.card!r}".encode())
        for example in self.examples:
            digest.update(f"{example.hash}{example.image_class}".encode())
            for labels in (example.mask, example.valid, example.boxes):
                digest.update(b"" if labels is None else np.ascontiguousarray(labels).data)
        return digest.hexdigest()[:12]


def plan_job(
    dataset: Dataset,
    examples: list[Example],
    settings: Settings,
    *,
    base: Base | None,
    weights: Path | None,
    minutes: float,
) -> Job:
    if settings.get("task") in tasks.IMAGE_TASKS:
        return _plan_image_job(dataset, examples, settings, base, weights)
    labelled = dataset.kind != "none"
    known: Settings = (
        {key: base.card.plan[key] for key in ("method", "normalise") if key in base.card.plan} if base else {}
    )
    examples = in_sections_if_apart(examples, settings | ({"axes": base.card.geometry.axes} if base else {}))
    start = starting_settings(examples, known | settings, labelled=labelled, classes=dataset.classes, minutes=minutes)
    start = merged(start, stroke_settings(examples, Plan(**merged(start, known, settings))))
    wish = Plan(**merged(start, known, settings))
    if not base and (wish.simulate, wish.method, wish.normalise, wish.pretrained) == ("cracks", "slim", "air", True):
        base = Base(CT_CRACKS, read_card(CT_CRACKS))
    if base and base.card.geometry.axes != wish.axes:
        raise UsageError(f"{base.folder} takes {base.card.geometry.axes}D data, unlike these. Train without --from.")
    by_air = wish.normalise == "air"
    likeness = None if by_air else _likeness(examples)
    task = METHOD_TASKS.get(wish.method, TASKS[wish.task])
    classes, hashes = dataset.classes, {example.name: example.hash for example in examples}
    if not labelled:
        classes, examples = simulated_instead(examples, wish)
    found = survey(examples, classes)
    filler = StrokeFiller(examples, pretrained=wish.pretrained, weights=weights) if wish.fill_strokes else None
    if filler:
        found = filler.with_layers(found, classes)
    suggested = merged(OPTIMIZER_SETTINGS[wish.optimizer], task.suggest(found, examples, wish), start)
    if wish.method == "retinanet":
        suggested["learning_rate"] /= RETINANET_SLOWDOWN
    if base:
        suggested |= _inherited(base, settings) | {"learning_rate": suggested["learning_rate"] / FINE_TUNING_SLOWDOWN}
    plan = Plan.model_validate(merged(suggested, settings))
    require_effect(plan, settings)
    name = pretrained_name(plan)
    if not base and not name:
        plan = plan.model_copy(update={"frozen": 0})

    normalisation = _normalisation(found, plan, base)
    file = find_weights(name, weights) if name and not base else None
    network = build_network(plan, channels=normalisation.channels, class_count=len(classes), weights=file)
    if isinstance(network, Segmenter):
        network.expect(found.shares)
    if base:
        take_over(network, base.folder, base.card, keep_head=base.card.classes == classes)
    crop = math.ceil(plan.crop / network.stride) * network.stride
    plan = plan.model_copy(update={"crop": crop, "pretrained": bool(name)})

    card = ModelCard(
        **_basics(dataset, plan, network, normalisation),
        classes=classes,
        likeness=likeness,
        levels=plan.levels,
        resizing=resizing_of(plan),
        spacing_range_mm=_spacing_range(examples) if labelled or not by_air else None,
        layer_axes={} if plan.augmentation.transpose else found.layer_axes,
        thresholds=(plan.threshold or 0.5,) * (len(classes) - 1),
        min_areas=(plan.min_area,) * (len(classes) - 1) if plan.min_area else task.smallest_areas(found),
        data_hashes=_with_earlier(hashes, base),
    )
    seed = plan.seed if plan.split_seed is None else plan.split_seed
    divided = split(examples, class_count=len(classes), share=plan.validation_share, folds=plan.folds, seed=seed)
    folds = list(divided.folds)
    if plan.final_share if plan.folds == 1 else not plan.ensemble:
        folds.append(Fold([Piece(index, example.whole) for index, example in enumerate(examples)], []))
    folds = [replace(fold, training=_thinned(fold.training, examples, plan)) for fold in folds]
    description = [*dataset.notes, *describe_survey(found, classes)]
    if base:
        description.append(f"Starting from the model {base.folder.name}")
    if filler:
        examples, folds = filler.filled(folds)
    if labelled and plan.simulate:
        examples, folds = simulated_beside(examples, folds, classes, plan)
    basis = divided.basis if labelled else f"SIMULATED flaws only, which say little about real ones: {divided.basis}"
    basis = ". ".join([basis, *caveats(dataset, examples, folds)])
    return Job(examples, plan, task, folds, basis, card, network, base, description)


def _plan_image_job(
    dataset: Dataset, examples: list[Example], settings: Settings, base: Base | None, weights: Path | None
) -> Job:
    if volumes := [example.name for example in examples if len(example.scan.grid) == 3]:
        raise UsageError(f"{volumes[0]} is a volume, and `--task {settings['task']}` takes 2D images. Give its slices.")
    if base:
        raise UsageError(f"`--task {settings['task']}` learns from all its images at once. Train without --from.")
    task: ImageTask = tasks.module("training", settings["task"]).TASK
    found, classes = survey_images(examples), dataset.classes
    plan = Plan.model_validate(merged(task.suggest(found, examples, Plan(**settings)), settings))
    require_effect(plan, settings)
    normalisation = _normalisation(found, plan, None)

    def find(name: str) -> Path | None:
        return find_weights(name, weights) if plan.pretrained else None

    network = task.build(plan, normalisation.channels, len(classes), find)
    card = ModelCard(
        **_basics(dataset, plan, network, normalisation),
        classes=classes,
        likeness=_likeness(examples),
        spacing_range_mm=_spacing_range(examples),
        thresholds=(plan.threshold or 0.5,) * (len(classes) - 1),
        min_areas=(1,) * (len(classes) - 1),
        data_hashes={example.name: example.hash for example in examples},
    )
    return Job(examples, plan, task, [], "", card, network, None, [*dataset.notes, *describe_survey(found, classes)])


def _basics(dataset: Dataset, plan: Plan, network: Network, normalisation: Normalisation) -> Settings:
    """The fields that every task's card fills alike."""
    return {
        "task": plan.task,
        "legend": dataset.legend,
        "runtime": network.runtime,
        "normalisation": normalisation,
        "geometry": measure_geometry(network, normalisation.channels),
        "plan": plan.settings(),
    }


def _likeness(examples: list[Example]) -> Likeness | None:
    return learn_likeness([example.scan for example in examples], [example.group for example in examples])


def _spacing_range(examples: list[Example]) -> tuple[float, float] | None:
    sizes = [size for example in examples for size in example.scan.spacing or ()]
    return (min(sizes), max(sizes)) if sizes else None


def _normalisation(found: Survey, plan: Plan, base: Base | None) -> Normalisation:
    if plan.normalise == "air":
        return BY_AIR
    normalisation = found.normalisation.model_copy(update={"per_scan": plan.normalise == "scan"})
    channels = normalisation.channels
    if base:
        channels = base.card.normalisation.channels
        if normalisation.channels != channels and {normalisation.channels, channels} != {1, 3}:
            raise UsageError(
                f"{base.folder} takes {channels} channel(s) and the images have {normalisation.channels}. "
                "Train without --from."
            )
    elif (plan.local_contrast or plan.method == "retinanet") and channels not in (1, 3):
        raise UsageError(f"The images have {channels} channels; retinanet and local_contrast take grey or colour only.")
    return normalisation.model_copy(update={"channels": 1 if plan.local_contrast else channels})


def _thinned(pieces: list[Piece], examples: list[Example], plan: Plan) -> list[Piece]:
    """`plan.label_share` of the flawed images and of the sound ones, part by part. A larger share holds a smaller."""
    if plan.label_share == 1:
        return pieces
    rng = np.random.default_rng(plan.seed)
    turn = {group: rng.random() for group in sorted({example.group for example in examples})}
    order = sorted(rng.permutation(len(examples)).tolist(), key=lambda index: turn[examples[index].group])
    used, kept = {piece.index for piece in pieces}, set()
    for flawed in (True, False):
        side = [index for index in order if index in used and examples[index].mask.any() == flawed]
        kept |= set(side[: math.ceil(plan.label_share * len(side))])
    return [piece for piece in pieces if piece.index in kept]


def _with_earlier(hashes: dict[str, str], base: Base | None) -> dict[str, str]:
    own, earlier = set(hashes.values()), base.card.data_hashes if base else {}
    return {f"base model/{name}": known for name, known in earlier.items() if known not in own} | hashes


def _inherited(base: Base, settings: Settings) -> Settings:
    known = Plan(**base.card.plan).settings()
    fixed = {key: known[key] for key in ARCHITECTURE if key in known}
    wished = Plan(**merged(fixed, settings)).model_dump()
    for key, value in fixed.items():
        if wished[key] != value:
            raise UsageError(f"{base.folder} has {key} = {value!r}, which fine-tuning cannot change. Leave {key} out.")
    kept = {key: known.get(key) for key in ("normalise", "pretrained", "input_size")}
    return fixed | kept | {"levels": base.card.levels}
