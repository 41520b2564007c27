import numpy as np

from flawlens.api.drift import WINDOW, Drift
from flawlens.inference.familiarity import USUAL


def image(*, unusual=False, doubts=(), error=None):
    return {"error": error, "doubts": doubts, "unfamiliarity": USUAL * (1.1 if unusual else 0.5)}


def test_a_steady_line_with_odd_parts_raises_no_warning():
    drift, chances = Drift(), np.random.default_rng(0).random(20_000)
    assert not any(drift.after(image(unusual=chance < 0.06, doubts=["odd"] * int(chance < 0.01))) for chance in chances)


def test_a_shift_too_slight_for_reviews_is_noticed_and_errors_do_not_hide_it():
    drift = Drift()
    warnings = [drift.after(image(unusual=True)) for _ in range(20)]
    assert not any(warnings[:-1]) and "20 of the last 20" in warnings[-1]
    assert all(drift.after(image(error="damaged")) for _ in range(WINDOW + 1))
    assert drift.share == 1
