"""A 2D model of solid and pores on a stack: each section gives what it would as an image of its own."""

import math

import numpy as np

from flawlens.blocks import Block, Layout
from flawlens.inference.card import ModelCard
from flawlens.inference.engine import Engine
from flawlens.inference.normalisation import standardiser
from flawlens.inference.prediction import BLOCK_PIXELS, Prediction, predict
from flawlens.inference.runtimes import Predictor
from flawlens.inference.stacks import section_of
from flawlens.scan import Scan


def predict_sections(scan: Scan, predictor: Predictor, card: ModelCard, engine: Engine) -> Prediction:
    depth, *sides = scan.grid
    classes, pixels = len(card.classes) - 1, math.prod(sides)
    network = int(min(card.geometry.bytes_per_pixel * min(pixels, BLOCK_PIXELS), engine.largest_block / 2))

    def maps(block: Block) -> np.ndarray:
        found = predict(
            section_of(scan, block.core[0].start),
            predictor,
            Engine(memory=network, threads=1),
            normalisation=card.normalisation,
            geometry=card.geometry,
            flaw_classes=classes,
        )
        return np.asarray(found.probabilities)[:, None]

    doubted: dict[str, int] = {}
    for z in range(depth):
        for doubt in standardiser(section_of(scan, z), card.normalisation).doubts:
            doubted.setdefault(doubt, z)
    layout = Layout(scan.grid, (1, *sides), 0, network / pixels + classes + scan.channels * scan.dtype.itemsize)
    probabilities = engine.fill("solid", maps, layout, np.uint8, leading=(classes,))
    return Prediction(probabilities, scan.spacing, tuple(f"at z = {z}, {doubt}" for doubt, z in doubted.items()))
