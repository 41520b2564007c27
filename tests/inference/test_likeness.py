import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import flawlens
from flawlens.formats.lazy import LazyPixels
from flawlens.inference.familiarity import USUAL
from flawlens.inference.likeness import UNLIKE, Likeness, learn_likeness, likeness_of
from flawlens.inference.signature import signature
from flawlens.scan import Scan

Y, X = np.indices((192, 256))


def casting(seed):
    rng = np.random.default_rng(seed)
    ribs = cv2.GaussianBlur(rng.normal(size=X.shape), (0, 0), 14) > 0
    return (70 + 0.15 * X + 70 * cv2.GaussianBlur(ribs * 1.0, (0, 0), 1) + rng.normal(0, 2, X.shape)).astype(np.uint8)


def as_scan(pixels):
    return Scan(pixels, channels=np.atleast_3d(pixels).shape[2])


def doubts(likeness, pixels):
    return list(likeness.doubts(signature(as_scan(pixels))))


@pytest.fixture(scope="module", params=[1, 12])
def likeness(request):
    return learn_likeness([Scan(casting(seed)) for seed in range(request.param)])


@pytest.mark.parametrize(
    ("words", "spoil"),
    [
        ("grainier", lambda image: np.random.default_rng(0).normal(image.mean(), image.std(), image.shape)),
        ("frame is blank", lambda image: image * (Y < 96)),
        ("frame is blank", lambda image: np.where(X < 128, 120, image)),
        ("saturated", lambda image: (image * 2.6).clip(0, 255)),
        ("blurred", lambda image: cv2.GaussianBlur(image * 1.0, (0, 0), 6)),
        ("test pattern", lambda image: 120 + 50 * np.sin(X / 2)),
        ("colourful", lambda image: image[..., None] * [1.2, 0.9, 0.5]),
        ("saturated", lambda image: 0 * image),
    ],
)
def test_a_spoilt_image_is_doubted_in_fitting_words(likeness, words, spoil):
    assert words in doubts(likeness, spoil(casting(20)))[0]


def test_other_parts_pass_also_with_a_large_flaw(likeness):
    cavity = np.hypot(X - 128, Y - 96) < 55
    for seed in range(20, 26):
        assert not doubts(likeness, casting(seed))
        assert not doubts(likeness, (casting(seed) * (1 + 0.4 * cavity)).clip(0, 255).astype(np.uint8))


def test_exposure_depth_and_orientation_do_not_matter():
    image = casting(0)
    for same in (image.astype(np.uint16) * 200 + 999, np.rot90(image), 255 - image, np.dstack([image] * 3)):
        assert signature(as_scan(same)) == pytest.approx(signature(Scan(image)), abs=0.25)


@settings(max_examples=25)
@given(arrays(np.float32, st.tuples(st.integers(32, 40), st.integers(32, 70))))
def test_any_image_gives_a_record_that_can_be_stored_and_accepts_that_image(pixels):
    stored = Likeness.model_validate_json(learn_likeness([Scan(pixels)]).model_dump_json())
    assert not doubts(stored, pixels)


def test_a_rare_blank_among_the_training_images_does_not_make_blanks_familiar():
    signatures = [signature(Scan(casting(0)))] * 300 + [signature(Scan(0 * casting(0)))]
    assert doubts(likeness_of(signatures), 0 * casting(0))


def test_the_work_is_bounded_however_large_and_many_the_images():
    read = []

    def read_window(window):
        read.append(np.zeros([side.stop - side.start for side in window]))
        return read[-1]

    signature(Scan(LazyPixels("huge", (10**6, 10**6), np.dtype("uint8"), read_window)))
    assert sum(part.size for part in read) == 256**2
    assert learn_likeness([Scan(np.zeros((32, 32)))] * 100_000).images == 500


def test_volumes_and_tiny_images_are_skipped():
    assert learn_likeness([Scan(np.ones((40, 40, 40))), Scan(np.ones((8, 400)))]) is None


def test_wood_is_unlike_castings_and_unseen_series_are_not(real_data):
    names = (real_data / "castings/by-part-train.txt").read_text().split()[::5]
    scans = {name: flawlens.read(real_data / "castings" / name) for name in names}
    unseen = [scans.pop(name) for name in names if "C0032" in name or "C0033" in name]
    learnt = learn_likeness(list(scans.values()))
    assert unseen
    assert not any(list(learnt.doubts(signature(scan))) for scan in unseen)
    wood = np.asarray(flawlens.read(real_data / "wood/train/images/100000000.jpg"))[:, 400:2400]
    assert doubts(learnt, wood)
    assert doubts(learnt, cv2.cvtColor(wood, cv2.COLOR_RGB2GRAY))


def test_a_black_border_in_training_does_not_make_a_burnt_out_part_familiar():
    outside = np.hypot(X - 128, Y - 96) > 85
    collimated = learn_likeness([Scan(casting(seed) * ~outside) for seed in range(12)])
    assert not doubts(collimated, casting(20) * ~outside)
    assert "white" in doubts(collimated, np.where(outside, 255, casting(20)))[0]


def test_much_air_in_training_does_not_make_a_nearly_white_frame_familiar():
    radius = np.hypot(X - 128, Y - 96)
    airy = learn_likeness([Scan(np.where(radius > 85, 255, casting(seed))) for seed in range(12)])
    assert "saturated" in doubts(airy, np.where(radius > 53, 255, casting(20)))[0]


def test_overexposure_is_doubted_although_training_had_as_much_white_air():
    airy = learn_likeness([Scan(np.where(X > 95, 255, casting(seed))) for seed in range(12)])
    assert not doubts(airy, np.where(X > 95, 255, casting(20)))
    assert "overexposed" in doubts(airy, (casting(20) * 255.0 / np.percentile(casting(20), 33)).clip(0, 255))[0]


def test_the_distance_grows_with_a_change_of_surface_until_it_is_doubted():
    learnt = learn_likeness([Scan(casting(seed)) for seed in range(12)])
    streaks = np.random.default_rng(0).normal(size=X.shape[1])
    traits = [signature(Scan(casting(20) + strength * streaks)) for strength in (0, 4, 12)]
    distances = list(map(learnt.distance, traits))
    assert distances == sorted(distances)
    assert distances[0] < USUAL
    assert list(learnt.doubts(traits[-1]))[-1] == UNLIKE
