from dataclasses import replace

import numpy as np
from specimens import spotted

from flawlens.datasets import Dataset
from flawlens.datasets.from_studio import Guessed
from flawlens.datasets.splits import Fold, Piece
from flawlens.scan import Scan
from flawlens.training.examples import Example
from flawlens.training.plan import Plan
from flawlens.training.strokes import MOST_CELLS, StrokeFiller, caveats, stroke_settings

LEFT, RIGHT = np.s_[0:96, 0:96], np.s_[0:96, 96:128]


def lined(mask=None):
    """Every twelfth row is labelled."""
    image, truth = spotted(0)
    valid = np.zeros(truth.shape, bool)
    valid[::12] = True
    return Example("part", (truth if mask is None else mask) * valid, valid, "part", Scan(image), "hash")


def filled(example):
    fold = Fold([Piece(0, LEFT)], [Piece(0, RIGHT)])
    examples, (fold,) = StrokeFiller([example], pretrained=False, weights=None).filled([fold])
    return examples[fold.training[0].index], examples[fold.validation[0].index]


def test_only_sparse_labels_are_filled():
    sparse = lined()
    full = Example("other", sparse.mask, None, "other", sparse.scan, "hash")
    assert stroke_settings([sparse], Plan())["fill_strokes"]
    assert not stroke_settings([sparse, full], Plan()) and not stroke_settings([sparse], Plan(task="detect"))
    assert not stroke_settings([sparse] * (MOST_CELLS + 1), Plan())


def test_a_score_on_strokes_or_on_guesses_says_so():
    examples = [lined(), replace(lined(), name="accepted", valid=None)]
    dataset = Dataset([Guessed("accepted", None, "accepted", None)], ("background", "flaw"), "masks")
    (on_strokes,), (on_guesses,) = (caveats(dataset, examples, [Fold([], [Piece(at, RIGHT)])]) for at in (0, 1))
    assert "painted pixels" in on_strokes and "a model labelled 1" in on_guesses


def test_guesses_are_right_and_leave_the_strokes_and_the_validation_alone():
    example, truth = lined(), spotted(0)[1]
    training, validation = filled(example)
    strokes = example.valid[LEFT]
    assert validation is example
    assert training.valid[LEFT][strokes].all() and (training.mask[LEFT] == truth[LEFT])[strokes].all()
    assert training.valid.mean() > 0.9
    assert training.mask[~example.valid].any() and (training.mask == truth)[training.valid].mean() > 0.98


def test_held_out_strokes_have_no_say_in_the_guesses():
    swapped = spotted(0)[1]
    swapped[RIGHT] = 1 - swapped[RIGHT]
    assert (filled(lined())[0].mask == filled(lined(swapped))[0].mask).all()
