"""Inspect with an anomaly model. An image scores as the highest point of its map, so a rejected one has a finding."""

from collections.abc import Sequence

import numpy as np

from flawlens.blocks import Block, window_shape
from flawlens.findings import Inspection, Overall
from flawlens.inference.card import ModelCard
from flawlens.inference.engine import Engine
from flawlens.inference.familiarity import doubts_about
from flawlens.inference.measuring import classified
from flawlens.inference.normalisation import standardiser
from flawlens.inference.prediction import BLOCK_PIXELS, Prediction, highest, require_image
from flawlens.inference.runtimes import Predictor
from flawlens.inference.stretching import Stretched
from flawlens.measure.regions import measure_regions
from flawlens.scan import Scan


def inspect(
    scan: Scan, predictor: Predictor, card: ModelCard, thresholds: Sequence[float], engine: Engine
) -> Inspection:
    prediction = anomaly_map(scan, predictor, card, engine)
    maps, spacing = prediction.probabilities, scan.spacing
    mask = classified(maps, thresholds, engine)
    findings = measure_regions(mask, maps, spacing=spacing)
    doubts = tuple(doubts_about(card, findings, scan=scan, grid=scan.grid, exposure=prediction.doubts))
    overall = judged(highest(maps, engine), thresholds[0], card)
    return Inspection(mask, maps, findings, [], spacing, doubts, overall=overall)


def anomaly_map(scan: Scan, predictor: Predictor, card: ModelCard, engine: Engine) -> Prediction:
    """Each block sees the network's whole field of view, so the size of blocks changes nothing."""
    require_image(scan)
    geometry, standardise = card.geometry, standardiser(scan, card.normalisation)
    stretched, rows = Stretched(scan, standardise, geometry.stride), scan.grid[0] - scan.databar_rows

    def scores(block: Block) -> np.ndarray:
        found, (y, x) = np.zeros((1, *window_shape(block.core)), np.uint8), block.core
        if y.start < rows:
            found[0, : rows - y.start] = stretched.predict(
                (slice(y.start, min(y.stop, rows)), x), predictor, geometry.halo
            )
        return found

    maps = engine.array(
        "anomalies",
        scores,
        scan.grid,
        np.uint8,
        leading=(1,),
        halo=geometry.halo + 2 * geometry.stride,
        bytes_per_pixel=geometry.bytes_per_pixel,
        most_pixels=BLOCK_PIXELS,
    )
    return Prediction(maps, scan.spacing, standardise.doubts)


def judged(score: float, threshold: float, card: ModelCard) -> Overall:
    """Close calls are known only for the threshold that training chose."""
    totals = {"threshold": threshold}
    if score > threshold:
        return Overall(1, score, "reject", f"its score of {score:.3f} is above the threshold of {threshold:g}", totals)
    if threshold == card.thresholds[0] and score > card.calibration["review_above"]:
        return Overall(
            0, score, "review", f"its score of {score:.3f} is close to the threshold of {threshold:g}", totals
        )
    return Overall(0, score, "accept", None, totals)
