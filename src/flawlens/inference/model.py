"""A trained model, ready to inspect."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from flawlens import tasks
from flawlens.errors import UsageError
from flawlens.findings import Inspection
from flawlens.inference import builtin
from flawlens.inference.card import CARD_FILE, GRAPH_FILE, REFERENCE_FILE, WEIGHTS_FILE, ModelCard, damaged, read_card
from flawlens.inference.detection import detect
from flawlens.inference.engine import Engine
from flawlens.inference.familiarity import doubts_about
from flawlens.inference.measuring import classified, image_without_specks, measured_volume
from flawlens.inference.prediction import Prediction, predict
from flawlens.inference.runtimes import Predictor, choose_runtime, release_memory
from flawlens.inference.workers import opened_once
from flawlens.measure.edges import measure_bands
from flawlens.measure.regions import measure_regions
from flawlens.scan import Pixels, Scan
from flawlens.units import Spacing


@dataclass(frozen=True, eq=False)
class Model:
    """`hash` is the SHA-256 of `model.json`, which holds the hashes of the model's other files."""

    folder: Path
    card: ModelCard
    hash: str
    runtime: str
    predictor: Predictor

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @property
    def name(self) -> str:
        """What a user gives to load it."""
        return self.folder.name if self.folder == builtin.CT_CRACKS else str(self.folder)

    def thresholds(self, override: float | None = None) -> tuple[float, ...]:
        """One per flaw class: those chosen in training, unless `override` replaces them."""
        if override is not None and not 0 < override < 1:
            raise UsageError(f"The threshold is a probability between 0 and 1, not {override}.")
        return tuple(override or own for own in self.card.thresholds)

    def inspect(self, scan: Scan, *, threshold: float | None = None, engine: Engine | None = None) -> Inspection:
        """Find and measure the flaws in one scan. `threshold` replaces the ones chosen in training.

        Without an `engine` that has a scratch folder, the mask and the probability maps are arrays in memory.
        """
        engine, thresholds, spacing = engine or Engine(), self.thresholds(threshold), scan.spacing
        if self.card.task == "detect":
            return detect(scan, self.predictor, self.card, thresholds, engine)
        if self.card.task in tasks.IMAGE_TASKS:
            return tasks.module("inference", self.card.task).inspect(
                scan, self.predictor, self.card, thresholds, engine
            )
        prediction = self.predict(scan, engine=engine)
        if engine.scratch:
            engine.workers.everywhere(release_memory)
        found = self.measure(prediction.probabilities, thresholds, spacing, engine)
        doubts = doubts_about(self.card, found.findings, scan=scan, grid=scan.grid, exposure=prediction.doubts)
        bands = [] if found.volume else measure_bands(found.mask, found.findings, spacing=spacing)  # type: ignore[arg-type]
        return replace(found, bands=bands, doubts=tuple(doubts))

    def measure(
        self, probabilities: Pixels, thresholds: Sequence[float], spacing: Spacing | None, engine: Engine
    ) -> Inspection:
        """The mask and its findings."""
        mask, min_areas = classified(probabilities, thresholds, engine), self.card.min_areas
        if len(mask.shape) == 3:
            mask, volume = measured_volume(mask, probabilities, min_areas, spacing, engine)
            return Inspection(mask, probabilities, volume.findings, [], spacing, volume=volume)
        mask = image_without_specks(mask, min_areas, engine)
        return Inspection(mask, probabilities, measure_regions(mask, probabilities, spacing=spacing), [], spacing)

    def predict(self, scan: Scan, *, engine: Engine | None = None) -> Prediction:
        card, engine = self.card, engine or Engine()
        if engine.is_local and card.runtime != "filter":
            # A network takes all cores for one block. A second thread reads and stores meanwhile.
            engine = replace(engine, threads=min(engine.threads, 2))
        if card.runtime == "filter" and card.is_porous:
            from flawlens.inference.baselines import predict_baseline

            return predict_baseline(scan, card.plan["method"], engine)
        if card.is_porous and len(scan.grid) > card.geometry.axes and not card.normalisation.by_air:
            from flawlens.inference.sections import predict_sections

            return predict_sections(scan, self.predictor, card, engine)
        if len(scan.grid) == 3 or card.geometry.axes == 3 or card.normalisation.by_air:
            from flawlens.inference.volumes import predict_volume  # SciPy, which an image need not wait for.

            return predict_volume(scan, self.predictor, card, engine)
        return predict(
            scan,
            self.predictor,
            engine,
            normalisation=card.normalisation,
            geometry=card.geometry,
            flaw_classes=len(self.classes) - 1,
        )


@dataclass(frozen=True, eq=False)
class _LoadedPredictor:
    """Sent to a worker, it travels as its model's folder, which the worker loads once."""

    predict: Predictor
    model: Path | str
    hash: str

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        return self.predict(batch)

    def __reduce__(self) -> tuple[Any, ...]:
        return _predictor_on_worker, (self.model, self.hash)


def _predictor_on_worker(model: Path | str, expected_hash: str) -> Predictor:
    def load_same() -> Model:
        if (loaded := load(model)).hash != expected_hash:
            raise UsageError(f"A worker finds another model at {model}. Give all of them the same one.")
        return loaded

    return opened_once(expected_hash, load_same).predictor


def load(model: str | Path | Model) -> Model:
    """Open a model folder or a built-in model, checking that it is whole and computes what it did in training."""
    if isinstance(model, Model):
        return model
    # A folder of that name comes first, as it would for any other name.
    is_builtin = str(model) in builtin.NAMES and not (Path(model) / CARD_FILE).is_file()
    found = builtin.open_builtin(str(model)) if is_builtin else Path(model)
    if not isinstance(found, Path):
        card, filter_ = found
        card_hash = hashlib.sha256(card.model_dump_json().encode()).hexdigest()
        return Model(Path(model), card, card_hash, card.runtime, filter_)  # type: ignore[arg-type]
    card = read_card(found)
    runtime, predictor = _start(found, card)
    card_hash = hashlib.sha256((found / CARD_FILE).read_bytes()).hexdigest()
    reference = str(model) if is_builtin else found.absolute()
    return Model(found, card, card_hash, runtime, _LoadedPredictor(predictor, reference, card_hash))


def _start(folder: Path, card: ModelCard) -> tuple[str, Predictor]:
    network = read_verified(folder, card, WEIGHTS_FILE if card.runtime == "torch" else GRAPH_FILE)
    reference = safetensors.numpy.load(read_verified(folder, card, REFERENCE_FILE))
    try:
        if card.runtime == "torch":
            return "torch", builtin.torch_predictor(card, network, reference["image"], reference["output"])
        return choose_runtime(network, reference["image"], reference["output"])
    except ValueError as error:
        raise UsageError(
            f"No runtime on this PC reproduces the reference output of {folder} ({error}). Reinstall flawlens."
        ) from error


def read_verified(folder: Path, card: ModelCard, name: str) -> bytes:
    try:
        content = (folder / name).read_bytes()
    except OSError as error:
        raise damaged(folder, f"{name} cannot be read ({error.strerror})") from error
    if hashlib.sha256(content).hexdigest() != card.file_hashes.get(name):
        raise damaged(folder / name, f"its checksum is not the one in {CARD_FILE}")
    return content


def write_model(folder: Path, card: ModelCard, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).write_bytes(content)
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    (folder / CARD_FILE).write_text(card.model_copy(update={"file_hashes": hashes}).model_dump_json(indent=1), "utf-8")
