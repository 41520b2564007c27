"""Training on a few strokes. A network that sees nothing else calls whatever is unfamiliar a flaw, so the pixels
between the strokes get the guesses of the heads that also make the studio's preview."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from flawlens.datasets.dataset import UNLABELLED, Dataset
from flawlens.datasets.from_studio import Guessed
from flawlens.datasets.splits import Fold, Piece
from flawlens.networks.pixel_features import Level, PixelFeatures
from flawlens.training.examples import Example
from flawlens.training.plan import CELL_METHODS, Plan, Settings
from flawlens.training.stroke_cells import CELLS_IN_MEMORY, Corner, cells_of, painted_cells
from flawlens.training.stroke_head import StrokeHead, can_learn, sample_painted
from flawlens.training.survey import Survey, survey
from flawlens.weights import ENCODERS, find_weights

SPARSE_SHARE = 0.15
MOST_CELLS = 100
"""Each painted cell takes seconds and some 25 MB, and so many strokes leave little that is unfamiliar."""
HEADS = 3
THRESHOLD = 0.7
"""The guesses are generous with rare flaws, and so is a network that learns them."""

Planes = dict[int, np.ndarray]
"""Class numbers or `UNLABELLED`, by the index of the example."""


def stroke_settings(examples: Sequence[Example], wish: Plan) -> Settings:
    """Strokes are too few to hold any out for good, and too unlike the whole image to choose a threshold on."""
    if (wish.task, wish.axes) != ("segment", 2) or wish.method in CELL_METHODS or not _is_sparse(examples):
        return {}
    cells = ((each.valid, block.core) for each in examples for block in cells_of(each.mask.shape).values())
    if sum(valid is None or valid[core].any() for valid, core in cells) > MOST_CELLS:
        return {}
    return {"fill_strokes": True, "threshold": THRESHOLD, "final_share": 0.3 if wish.folds == 1 else 0}


def caveats(dataset: Dataset, examples: Sequence[Example], folds: Sequence[Fold]) -> Iterator[str]:
    """Why a score on these labels is too good."""
    scored = [examples[index] for index in {piece.index for fold in folds for piece in fold.validation}]
    if any(_is_sparse([example]) for example in scored):
        yield "Only the painted pixels were scored, and strokes say little about the rest of an image"
    guessed = {sample.name for sample in dataset.samples if isinstance(sample, Guessed)}
    if count := sum(example.name in guessed for example in scored):
        yield f"UNCHECKED LABELS: a model labelled {count} of the scored images, so the score is too high"


def _is_sparse(examples: Sequence[Example]) -> bool:
    labelled = sum(each.mask.size if each.valid is None else np.count_nonzero(each.valid) for each in examples)
    return bool(labelled < SPARSE_SHARE * sum(each.mask.size for each in examples))


class StrokeFiller:
    def __init__(self, examples: Sequence[Example], *, pretrained: bool, weights: Path | None) -> None:
        self._examples, self._levels = examples, lru_cache(CELLS_IN_MEMORY)(self._describe)
        self._features = PixelFeatures(find_weights(ENCODERS["pyramid"], weights) if pretrained else None)

    def with_layers(self, found: Survey, classes: Sequence[str]) -> Survey:
        """No stroke runs right through an image, so only the guesses show that a class is a layer."""
        guessed = survey([self._example(index, plane) for index, plane in self._from_all.items()], classes)
        pairs = zip(found.classes, guessed.classes, strict=True)
        return replace(
            found, classes=[own and other and replace(own, layer_axis=other.layer_axis) for own, other in pairs]
        )

    def filled(self, folds: Sequence[Fold]) -> tuple[list[Example], list[Fold]]:
        """A fold trains on guesses from its own training strokes, and validates on real strokes only."""
        examples, filled_folds = list(self._examples), []
        for fold in folds:
            strokes = self._strokes_in(fold.training)
            uses_all = not fold.validation and len(strokes) == len(self._examples)
            guesses = self._from_all if uses_all else self._guess(strokes)
            places = {index: place for place, index in enumerate(guesses, len(examples))}
            examples += [self._example(index, plane) for index, plane in guesses.items()]
            training = [replace(piece, index=places[piece.index]) for piece in fold.training]
            filled_folds.append(replace(fold, training=training))
        return examples, filled_folds

    @cached_property
    def _from_all(self) -> Planes:
        return self._guess(self._strokes_in([Piece(index, each.whole) for index, each in enumerate(self._examples)]))

    def _guess(self, strokes: Planes) -> Planes:
        """The strokes, and in the cells that hold one, the class on which all heads agree."""
        cells = [(index, *cell) for index, plane in strokes.items() for cell in painted_cells(plane).items()]
        painted = [sample_painted(self._levels(index, at), strokes[index][block.padded]) for index, at, block in cells]
        if not can_learn(painted):
            return strokes
        heads = [StrokeHead(painted, seed) for seed in range(HEADS)]
        guesses = {index: plane.copy() for index, plane in strokes.items()}
        for index, at, block in reversed(cells):  # The last ones are still in memory.
            first, *others = (head(self._levels(index, at))[0][block.core_in_padded] for head in heads)
            core = guesses[index][block.core]
            np.copyto(core, first, where=np.equal(others, first).all(0) & (core == UNLABELLED))
        return guesses

    def _strokes_in(self, pieces: Sequence[Piece]) -> Planes:
        planes: Planes = {}
        for piece in pieces:
            example, window = self._examples[piece.index], piece.window
            plane = planes.setdefault(piece.index, np.full(example.mask.shape, UNLABELLED, np.uint8))
            np.copyto(plane[window], example.mask[window], where=example.valid is None or example.valid[window])
        return planes

    def _example(self, index: int, plane: np.ndarray) -> Example:
        valid = plane != UNLABELLED
        return replace(self._examples[index], mask=plane * valid, valid=valid)

    def _describe(self, index: int, corner: Corner) -> list[Level]:
        scan = self._examples[index].scan
        return self._features(np.asarray(scan.pixels), cells_of(scan.grid)[corner].padded)
