import numpy as np
import pytest

from flawlens.scan import Scan
from flawlens.training.examples import Example
from flawlens.training.suggestions import suggested_settings
from flawlens.training.survey import survey


def suggested(shape=(300, 300), width=4, levels=(120, 125)):
    mask = np.zeros(shape, np.uint8)
    mask[20 : 20 + width, 20:120] = 1
    noise = np.random.default_rng(0).normal(0, 10, shape)
    images = [(level - 40.0 * mask + noise).clip(0, 255).astype(np.uint8) for level in levels]
    return suggested_settings(survey([Example("", mask, None, "", Scan(image), "") for image in images], ["", "flaw"]))


@pytest.mark.parametrize(("shape", "width", "scale"), [((500, 4000), 40, 2), ((500, 4000), 4, 1), ((600, 600), 40, 1)])
def test_only_wide_flaws_in_large_images_are_seen_reduced(shape, width, scale):
    assert suggested(shape, width)["scale"] == scale


def test_images_are_standardised_one_by_one_when_their_exposure_varies():
    assert suggested()["normalise"] == "fixed"
    assert suggested(levels=(80, 180))["normalise"] == "scan"


def test_small_images_get_small_crops():
    assert suggested((200, 200))["crop"] == 192
    assert suggested((2000, 300))["crop"] == 256
