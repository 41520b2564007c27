"""Examples made by putting simulated flaws into pieces of the user's own images, or by imitating them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from flawlens.console import progress_bar
from flawlens.datasets.dataset import boxes_around
from flawlens.datasets.splits import Fold, Piece
from flawlens.errors import UsageError
from flawlens.inference.normalisation import BY_AIR, standardiser
from flawlens.settings import check
from flawlens.simulation.kinds import simulator
from flawlens.simulation.windows import somewhere_in
from flawlens.training.cracked import cracked_examples
from flawlens.training.examples import Example, box_rows
from flawlens.training.plan import Plan
from flawlens.training.sections import section_examples

SIDES = {2: 384, 3: 64}
COUNT_PER_STEP = 2


def simulated_instead(examples: Sequence[Example], plan: Plan) -> tuple[tuple[str, ...], list[Example]]:
    """For images without labels, which are taken to be sound: the simulator's classes, and the new examples."""
    classes = simulator(str(plan.simulate)).classes
    if plan.simulate == "cracks" and plan.normalise == "air":
        return classes, cracked_examples(examples, plan, _count(plan))
    pieces = [Piece(index, example.whole) for index, example in enumerate(examples)]
    return classes, [replace(each, origin=None) for each in _impressed(examples, pieces, np.arange(len(classes)), plan)]


def simulated_beside(
    examples: Sequence[Example], folds: Sequence[Fold], classes: Sequence[str], plan: Plan
) -> tuple[list[Example], list[Fold]]:
    """A fold trains on those that were made from its own training pieces, and validates on real flaws only."""
    numbers = _class_numbers(simulator(str(plan.simulate)).classes, classes)
    made = list(_impressed(examples, [piece for fold in folds for piece in fold.training], numbers, plan))

    def extended(fold: Fold) -> Fold:
        pieces = [
            Piece(index, each.whole)
            for index, each in enumerate(made, len(examples))
            if any(each.origin and _holds(piece, each.origin) for piece in fold.training)
        ]
        return replace(fold, training=fold.training + pieces)

    return [*examples, *made], [extended(fold) for fold in folds]


def _class_numbers(simulated: Sequence[str], labelled: Sequence[str]) -> np.ndarray:
    """The label's number for each simulated class. A kind that the labels lack gets 0."""
    if len(labelled) == 2:
        return np.arange(len(simulated)).clip(max=1)
    numbers = np.array([labelled.index(name) if name in labelled else 0 for name in simulated])
    if not numbers.any():
        raise UsageError(
            f"The labels have several classes, and none is simulated: {', '.join(simulated[1:])}. "
            "Give your classes these names with --labels, or train without --simulate."
        )
    return numbers


def _impressed(
    examples: Sequence[Example], pieces: Sequence[Piece], numbers: np.ndarray, plan: Plan
) -> Iterator[Example]:
    if plan.simulate == "fibsem":
        for example in section_examples(examples, pieces, plan, _count(plan)):
            yield replace(example, mask=numbers.astype(np.uint8)[example.mask])
        return
    chosen = simulator(str(plan.simulate))
    if chosen.impress is None:
        raise UsageError(
            f"{plan.simulate} cannot be put into images. Run `flawlens simulate`, and train on that folder."
        )
    settings = check(chosen.settings, plan.simulation, "The config, under simulation")
    by_group: dict[str, list[Piece]] = {}
    for piece in pieces:
        by_group.setdefault(examples[piece.index].group, []).append(piece)
    groups = list(by_group.values())
    count = _count(plan)
    if plan.normalise == "air":
        examples = [replace(example, standardise=standardiser(example.scan, BY_AIR)) for example in examples]
    with progress_bar() as bar:
        for number in bar.track(range(count), description="Simulating"):
            rng = np.random.default_rng([plan.seed, number])
            group = groups[number * len(groups) // count if len(groups) > count else number % len(groups)]
            piece = group[rng.integers(len(group))]
            example, window = examples[piece.index], somewhere_in(piece.window, SIDES[plan.axes], rng)
            pixels, kinds = chosen.impress(rng, np.asarray(example.scan.pixels[window]), settings)
            mask = np.where(kinds > 0, numbers.astype(np.uint8)[kinds], example.mask[window])
            valid = np.ones(mask.shape, bool) if example.valid is None else example.valid[window].copy()
            valid[(kinds > 0) & (mask == 0)] = False
            real = example.boxes - np.array([*(side.start for side in window[-2:] * 2), 0], np.float32)
            added = box_rows(boxes_around(kinds) if plan.task == "detect" else ())
            added[:, 4] = numbers[added[:, 4].astype(int)]
            yield replace(
                example,
                scan=replace(example.scan, pixels=pixels),
                mask=mask,
                valid=None if valid.all() else valid,
                boxes=np.vstack([real, added[added[:, 4] > 0]]),
                origin=Piece(piece.index, window),
            )


def _count(plan: Plan) -> int:
    return min(plan.simulated_count, COUNT_PER_STEP * plan.steps + 8) if plan.steps else plan.simulated_count


def _holds(outer: Piece, inner: Piece) -> bool:
    pairs = zip(outer.window, inner.window, strict=True)
    return outer.index == inner.index and all(a.start <= b.start and b.stop <= a.stop for a, b in pairs)
