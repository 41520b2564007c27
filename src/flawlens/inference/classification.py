"""The class of a whole image, with calibrated probabilities and the heat maps that show why."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from pydantic import BaseModel, PositiveFloat
from scipy.special import logsumexp, softmax

from flawlens.blocks import Block, corner_of, window_shape
from flawlens.findings import Inspection, Overall
from flawlens.inference.card import ModelCard
from flawlens.inference.class_tiles import POWERS, attention, exposure, tile_input, tiles
from flawlens.inference.engine import Engine
from flawlens.inference.familiarity import doubts_about
from flawlens.inference.prediction import require_image
from flawlens.inference.runtimes import Predictor
from flawlens.scan import Scan


class Calibration(BaseModel, frozen=True):
    """`learnt` are the numbers of the classes that the heads tell apart, and `good` those that are accepted.

    `mix` weighs the heads' pooled logits, and `bias` is added. Above a median surprise of `most_surprise`, an image
    is unfamiliar.
    """

    zoom: PositiveFloat
    learnt: tuple[int, ...]
    good: tuple[int, ...]
    mix: tuple[float, ...]
    bias: tuple[float, ...]
    most_surprise: float


def inspect(
    scan: Scan, predictor: Predictor, card: ModelCard, thresholds: Sequence[float], engine: Engine
) -> Inspection:
    require_image(scan)
    known = Calibration.model_validate(card.calibration)
    standardise, layout = exposure(scan, card.normalisation), tiles(scan, known.zoom)

    def look(block: Block) -> dict[str, np.ndarray]:
        return {"cells": predictor(tile_input(scan, block.core, standardise, known.zoom))[0]}

    looked = engine.tables("patches", look, layout)
    cells = {corner_of(block.core): looked[corner_of(block.core)]["cells"] for block in layout}
    evidence = np.concatenate([tile.reshape(len(tile), -1) for tile in cells.values()], 1)
    probabilities, heat = _pooled(evidence, known)
    ends = np.cumsum([tile[0].size for tile in cells.values()])
    heat_of = {
        corner: part.reshape(-1, *tile.shape[1:])
        for (corner, tile), part in zip(cells.items(), np.split(heat, ends[:-1], 1), strict=True)
    }

    def paint(block: Block) -> np.ndarray:
        maps = np.zeros((len(card.classes), *window_shape(block.core)), np.uint8)
        for number, plane in zip(known.learnt, heat_of[corner_of(block.core)], strict=True):
            if number not in known.good:
                maps[number] = cv2.convertScaleAbs(cv2.resize(plane, maps.shape[:0:-1]), alpha=255)
        return maps[1:]

    painted = replace(layout, bytes_per_pixel=len(card.classes) + 8)
    maps = engine.fill("heat", paint, painted, np.uint8, leading=(len(card.classes) - 1,))
    if scan.databar_rows:
        maps = np.pad(maps[:], [(0, 0), (0, scan.databar_rows), (0, 0)])

    overall = decide(probabilities, known, card.classes, thresholds[0])
    doubts = list(doubts_about(card, [], scan=scan, grid=layout.grid, exposure=standardise.doubts))
    if np.median(evidence[0]) > known.most_surprise:
        doubts.append("what the image shows is unlike the training images")
    if doubts:
        overall = replace(overall, verdict="review")
    return Inspection(None, maps, [], [], scan.spacing, tuple(doubts), overall=overall)


def decide(probabilities: np.ndarray, known: Calibration, classes: Sequence[str], threshold: float) -> Overall:
    """The likeliest class needs `threshold` of what it shares with the next; to be accepted, of all there is.

    However low the threshold, an accepted part is likelier good than flawed.
    """
    best, second = np.argsort(-probabilities)[:2].tolist()
    number, score = known.learnt[best], float(probabilities[best])
    names = [classes[each] for each in known.learnt]
    totals = {f"probability_{name}": round(float(p), 4) for name, p in zip(names, probabilities, strict=True)}
    called = f"{names[best]} {score:.2f}"
    if number in known.good:
        flawed = float(probabilities[~np.isin(known.learnt, known.good)].sum())
        if flawed < min(1 - threshold, 0.5):
            return Overall(number, score, "accept", totals=totals)
        return Overall(number, score, "review", f"a close call: {called} against any flaw {flawed:.2f}", totals)
    if score < threshold * (score + probabilities[second]):
        reason = f"a close call: {called} against {names[second]} {probabilities[second]:.2f}"
        return Overall(number, score, "review", reason, totals)
    if known.good:
        return Overall(number, score, "reject", f"classed as {names[best]}", totals)
    return Overall(number, score, "measured", totals=totals)


def _pooled(evidence: np.ndarray, known: Calibration) -> tuple[np.ndarray, np.ndarray]:
    """The classes' probabilities, and for each how much every patch speaks for it, with that probability at most."""
    weights, peaks = attention(evidence[0])
    heads = evidence[1:].reshape(-1, len(known.learnt), evidence.shape[1])
    averaged, peaked = heads[: len(POWERS)], heads[len(POWERS) :, :, peaks]
    pooled = [np.einsum("hcp,hp->c", averaged, weights), *logsumexp(peaked, 2)]
    probabilities = softmax(np.dot(known.mix, pooled) + known.bias)

    by_average = np.einsum("hcp,hp->cp", averaged - averaged.mean(1, keepdims=True), weights).clip(0)
    by_peak = np.zeros_like(by_average)
    by_peak[:, peaks] = softmax(peaked, 2).sum(0)
    heat = _to_one(_to_one(by_average) + _to_one(by_peak))
    return probabilities, (heat * probabilities[:, None]).astype(np.float32)


def _to_one(rows: np.ndarray) -> np.ndarray:
    return rows / rows.max(1, keepdims=True).clip(1e-12)
