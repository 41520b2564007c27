import numpy as np

from flawlens.training.grafting import graft


def grafted(level, occupied=0):
    flaws = np.zeros((96, 96), np.uint8)
    flaws[40:56, 30:60] = 2
    image, mask = np.full((96, 96, 1), level, np.float32), np.full_like(flaws, occupied)
    graft(image, mask, -1.0 * flaws[..., None].astype(np.float32), flaws, np.random.default_rng(0))
    return image[..., 0] - level, mask


def test_a_flaw_arrives_with_its_label_and_without_a_seam():
    change, mask = grafted(1)
    assert mask.max() == 2 and change[mask > 0].mean() < -0.9 and np.abs(change[mask == 0]).mean() < 0.01


def test_no_flaw_goes_off_the_part_or_onto_another():
    assert not grafted(-3)[0].any() and not grafted(0, occupied=1)[0].any()
