import numpy as np
from specimens import iou, spotted

from flawlens.datasets.splits import Piece
from flawlens.scan import Scan
from flawlens.training.examples import Example
from flawlens.training.plan import Plan
from flawlens.training.sampling import Sampler
from flawlens.training.survey import survey

GEOMETRY_ONLY = dict.fromkeys(("brightness", "contrast", "blur", "noise", "erasing"), 0)


def crops(image, mask, *, valid=None, window=None, **settings):
    example = Example("part", mask, valid, "image", Scan(image), "")
    normalisation = survey([example], ["background", "flaw"]).normalisation
    sampler = Sampler([example], [Piece(0, window or example.whole)], normalisation, Plan(crop=64, **settings))
    rng = np.random.default_rng(0)
    return [np.concatenate(part) for part in zip(*(sampler.batch(rng) for _ in range(25)), strict=True)]


def test_image_and_mask_are_warped_together():
    images, masks, _ = crops(*spotted(0), augmentation=GEOMETRY_ONLY | {"rotation": 90, "elastic": 6})
    assert iou(images[:, 0] < images[:, 0][masks == 1].mean() / 2, masks == 1) > 0.85


def test_a_rare_flaw_is_in_about_the_stated_share_of_the_crops():
    mask = np.zeros((1000, 1000), np.uint8)
    mask[500:504, 300:304] = 1
    _, masks, _ = crops(spotted(0, mask.shape)[0], mask, flaw_share=0.5)
    assert 0.4 < masks.any((1, 2)).mean() < 0.6


def test_nothing_outside_the_piece_is_seen():
    image, mask = spotted(0)
    image[:, 100:] = 255
    images, _, _ = crops(image, mask, window=np.s_[0:96, 0:100], augmentation=GEOMETRY_ONLY)
    assert images.max() < (200 - image.mean()) / image.std()


def test_unlabelled_pixels_stay_unlabelled():
    image, mask = spotted(0)
    image[:, 60:] = 255
    images, _, valid = crops(image, mask, valid=image < 255, augmentation=GEOMETRY_ONLY)
    assert 0.2 < valid.mean() < 0.9
    assert images[:, 0][valid].max() < images.max() - 0.1
