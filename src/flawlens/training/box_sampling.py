"""Batches of crops with their boxes."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from flawlens.blocks import Window
from flawlens.datasets.splits import Piece
from flawlens.inference.card import Resizing
from flawlens.inference.detection import resized
from flawlens.inference.normalisation import Normalisation
from flawlens.training.augmentation import erase, vary_appearance
from flawlens.training.examples import Example
from flawlens.training.plan import Augmentation, Plan
from flawlens.training.sampling import NO_AUGMENTATION, Sampler, Source, View
from flawlens.training.transplants import Transplants

MOST_BOXES = 256
LEAST_VISIBLE = 0.5
SMALLEST_SIDE = 2


def resizing_of(plan: Plan) -> Resizing:
    return Resizing(longer_side=plan.input_size, reduction=plan.scale) if plan.task == "detect" else Resizing()


class BoxSampler(Sampler):
    """A crop's boxes are rows of (y_min, x_min, y_max, x_max, class number, 1 if its size is to be learnt).

    Rows of zeros fill them up. A box that is mostly outside the crop is left out, and its pixels are not valid.
    """

    def __init__(
        self, examples: Sequence[Example], pieces: Sequence[Piece], normalisation: Normalisation, plan: Plan
    ) -> None:
        super().__init__(examples, pieces, normalisation, plan)
        sources = [source for source, _ in self.anywhere.members if plan.transplant and not source.example.origin]
        self.transplants = Transplants(sources, largest=plan.crop // 2)

    def _source(self, example: Example, window: Window, normalisation: Normalisation) -> Source:
        source = super()._source(example, window, normalisation)
        zoom = resizing_of(self.plan).zoom(example.mask.shape)
        boxes = example.boxes.copy()
        boxes[:, :4] = (boxes[:, :4] - [side.start for side in window] * 2) * zoom
        if zoom == 1:
            return replace(source, boxes=boxes)
        pixels = resized(source.pixels, zoom)

        def nearest(labels: np.ndarray) -> np.ndarray:
            small = cv2.resize(labels.view(np.uint8), pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            return small.view(labels.dtype)

        valid = None if source.valid is None else nearest(source.valid)
        return replace(source, pixels=pixels, mask=nearest(source.mask), valid=valid, boxes=boxes)

    def batch(self, rng: np.random.Generator, *, augment: bool = True) -> tuple[np.ndarray, ...]:
        images, boxes, valid = super().batch(rng, augment=augment)
        return images, boxes[:, : max(1, np.count_nonzero(boxes[..., 4], axis=1).max())], valid

    def _crop(self, view: View, strength: Augmentation, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        source = view.source
        image, valid = view.image(), view.valid()
        inside = view.warp(np.ones_like(source.mask[view.window]), cv2.INTER_NEAREST, cv2.BORDER_CONSTANT) > 0
        whole = _in_crop(source.boxes, view)
        boxes = np.column_stack([whole.clip(0, self.plan.crop), source.boxes[:, 4], np.ones(len(whole))])
        if source.example.origin:
            # People draw boxes with a margin of their own, which a simulator cannot know.
            boxes[:, 5] = 0
        sides = boxes[:, 2:4] - boxes[:, :2]
        shown = sides.prod(1) >= LEAST_VISIBLE * (whole[:, 2:] - whole[:, :2]).clip(max=self.plan.crop).prod(1)
        shown &= sides.min(1) >= SMALLEST_SIDE
        shown &= np.cumsum(shown) <= MOST_BOXES
        for top, left, bottom, right in boxes[~shown & (sides.min(1) > 0), :4].astype(int):
            valid[top : bottom + 1, left : right + 1] = False
        boxes = boxes[shown]
        if strength is not NO_AUGMENTATION and rng.random() < self.plan.transplant:
            boxes = self.transplants.add(image, boxes, valid & inside, rng)
        # Beyond the image there are zeros, as at inspection: a mirrored flaw would hide where its box ends.
        image = vary_appearance(image, strength, rng) * inside[..., None]
        erase(image, valid, strength, rng)
        rows = np.zeros((MOST_BOXES, 6), np.float32)
        rows[: len(boxes)] = boxes[:MOST_BOXES]
        return image, rows, valid


def _in_crop(boxes: np.ndarray, view: View) -> np.ndarray:
    """Each box becomes the one around its turned ellipse, since flaws rarely fill their corners."""
    origin = np.array([view.y[0, 0], view.x[0, 0]])
    steps = np.array([[along[-1, 0], along[0, -1]] for along in (view.y, view.x)]) - origin[:, None]
    inverse = np.linalg.inv(steps / (len(view.y) - 1))
    corner = origin + [side.start for side in view.window]
    middles = ((boxes[:, :2] + boxes[:, 2:4]) / 2 - 0.5 - corner) @ inverse.T + 0.5
    halves = np.sqrt(((boxes[:, 2:4] - boxes[:, :2]) / 2) ** 2 @ (inverse**2).T)
    return np.column_stack([middles - halves, middles + halves])
