"""A trained model, ready to inspect."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import safetensors.numpy

from flawlens.errors import UsageError
from flawlens.findings import Inspection
from flawlens.inference.card import CARD_FILE, GRAPH_FILE, REFERENCE_FILE, ModelCard, damaged, read_card
from flawlens.inference.decoding import decode
from flawlens.inference.detection import detect
from flawlens.inference.familiarity import doubts_about
from flawlens.inference.prediction import Prediction, predict
from flawlens.inference.runtimes import Predictor, choose_runtime
from flawlens.measure.edges import measure_bands
from flawlens.measure.regions import measure_regions
from flawlens.scan import Scan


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

    def thresholds(self, override: float | None = None) -> tuple[float, ...]:
        """One per flaw class: those chosen in training, unless `override` replaces them."""
        if override is not None and not 0 < override < 1:
            raise UsageError(f"The threshold is a probability between 0 and 1, not {override}.")
        return tuple(override or own for own in self.card.thresholds)

    def inspect(self, scan: Scan, *, threshold: float | None = None) -> Inspection:
        """Find and measure the flaws in one scan. `threshold` replaces the ones chosen in training."""
        if self.card.task == "detect":
            return detect(scan, self.predictor, self.card, self.thresholds(threshold))
        return self.measure(self.predict(scan), threshold)

    def predict(self, scan: Scan) -> Prediction:
        return predict(
            scan,
            self.predictor,
            normalisation=self.card.normalisation,
            geometry=self.card.geometry,
            flaw_classes=len(self.classes) - 1,
        )

    def measure(self, prediction: Prediction, threshold: float | None = None) -> Inspection:
        mask = decode(prediction.probabilities, self.thresholds(threshold), self.card.min_areas)
        findings = measure_regions(mask, prediction.probabilities, spacing=prediction.spacing)
        bands = measure_bands(mask, findings, spacing=prediction.spacing)
        doubts = (*prediction.doubts, *doubts_about(self.card, findings, grid=mask.shape, spacing=prediction.spacing))
        return Inspection(mask, prediction.probabilities, findings, bands, prediction.spacing, doubts)


def load(model: str | Path | Model) -> Model:
    """Open a model folder, checking that it is whole and that this PC computes what the training PC did."""
    if isinstance(model, Model):
        return model
    folder = Path(model)
    card = read_card(folder)
    graph = read_verified(folder, card, GRAPH_FILE)
    reference = safetensors.numpy.load(read_verified(folder, card, REFERENCE_FILE))
    try:
        runtime, predictor = choose_runtime(graph, reference["image"], reference["output"])
    except ValueError as error:
        raise UsageError(
            f"No runtime on this PC reproduces the reference output of {folder} ({error}). Reinstall flawlens."
        ) from error
    return Model(folder, card, hashlib.sha256((folder / CARD_FILE).read_bytes()).hexdigest(), runtime, predictor)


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
