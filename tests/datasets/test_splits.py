import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from specimens import spotted

from flawlens.datasets.splits import Labelled, split


def coverage(images, pieces):
    counts = np.zeros((len(images), *images[0].mask.shape), int)
    for piece in pieces:
        counts[piece.index, *piece.window] += 1
    return counts


@given(groups=st.lists(st.sampled_from("abcdef"), min_size=1, max_size=12), folds=st.integers(1, 3))
def test_each_pixel_is_on_exactly_one_side(groups, folds):
    images = [Labelled(group, spotted(seed, (50, 60))[1], None) for seed, group in enumerate(groups)]
    result = split(images, class_count=2, share=0.2, folds=folds, seed=0)
    for fold in result.folds:
        assert fold.training
        assert fold.validation
        assert (coverage(images, fold.training + fold.validation) == 1).all()
        if "strip" not in result.basis:
            assert not {groups[p.index] for p in fold.training} & {groups[p.index] for p in fold.validation}
    if folds > 1:
        assert (coverage(images, [piece for fold in result.folds for piece in fold.validation]) == 1).all()


def test_the_only_image_with_a_class_stays_in_training():
    images = [Labelled(str(seed), spotted(seed, classes=1 + (seed == 4))[1], None) for seed in range(10)]
    for seed in range(5):
        (fold,) = split(images, class_count=3, share=0.3, folds=1, seed=seed).folds
        assert len(fold.validation) == 3
        assert 4 not in [piece.index for piece in fold.validation]


def test_strips_cut_across_a_band():
    mask = np.zeros((100, 100), np.uint8)
    mask[5:15] = 1
    (fold,) = split([Labelled(name, mask, None) for name in "abcd"], class_count=2, share=0.2, folds=1, seed=0).folds
    assert [mask[piece.window].shape for piece in fold.validation] == [(100, 20)] * 4
