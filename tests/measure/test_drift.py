import numpy as np
import pytest
from porous import drifted, imaged, jumps, specimen

from flawlens.measure.drift import estimate_drift

ALL = (slice(0, 96),) * 2
STILL = np.zeros((30, 2), int)


@pytest.mark.parametrize("slant", [0, 1])
@pytest.mark.parametrize("shifts", [STILL, jumps()])
def test_jumps_are_found_and_shine_through_is_no_drift(shifts, slant):
    drift = estimate_drift(drifted(imaged(specimen(), shine=0.9, slant=slant), shifts), ALL)
    assert drift.shifts.tolist() == shifts.tolist() and not drift.unmatched


def test_jitter_is_taken_out():
    shifts = np.random.default_rng(0).integers(-3, 4, (30, 2))
    left = estimate_drift(drifted(imaged(specimen()), shifts), ALL).shifts - shifts
    assert np.diff(left, axis=0).std() < 0.2 * np.diff(shifts, axis=0).std()


def test_steady_motion_is_slant_unless_a_landmark_shows_it():
    shifts = np.outer(np.arange(12), (1, 0))
    rods = drifted(imaged(specimen()[[5] * 12]), shifts)
    drift = estimate_drift(rods, ALL)
    assert not drift.shifts.any() and drift.steady == pytest.approx((1, 0), abs=0.05)
    assert estimate_drift(rods, (slice(0, 70), slice(20, 90)), is_landmark=True).shifts.tolist() == shifts.tolist()


def test_layers_and_lattices_do_not_slip_by_their_period():
    y, x = np.indices((96, 96)) % 12
    for pattern in (y < 6, (y < 6) & (x < 6)):
        assert not estimate_drift(imaged(np.array([pattern] * 20)), ALL).shifts.any()


@pytest.mark.parametrize("side", [64, 96])
def test_unrelated_sections_are_not_moved(side):
    drift = estimate_drift(imaged(specimen((300, side, side)))[::20], (slice(0, side),) * 2)
    assert not drift.shifts.any() and len(drift.unmatched) == 14


def test_a_blank_section_is_named_and_moves_nothing():
    sections = drifted(imaged(specimen()), jumps())
    sections[4] = 0
    drift = estimate_drift(sections, ALL)
    assert drift.unmatched == [4, 5] and drift.shifts.tolist() == jumps().tolist()
