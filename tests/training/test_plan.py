import numpy as np
import pytest

from flawlens.errors import UsageError
from flawlens.training.calibration import HeldOut, choose_thresholds
from flawlens.training.overrides import user_settings
from flawlens.training.plan import Plan, as_toml


def test_options_win_over_the_config_and_that_over_the_preset():
    plan = Plan(**user_settings("glass-paper", {"crop": 96, "seed": 1, "augmentation": {"blur": 2}}, {"seed": 7}))
    assert (plan.batch_size, plan.crop, plan.seed) == (8, 96, 7)
    assert (plan.augmentation.blur, plan.augmentation.noise) == (2, 0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_printed_plan_is_a_config(tmp_path, encoding):
    plan = Plan(learning_rate="find", threshold=0.3, final_rate=1e-5, augmentation={"flip_y": 0})
    (tmp_path / "plan.toml").write_text(as_toml(plan.model_dump(), "  "), encoding, newline="\r\n")
    assert Plan(**user_settings(None, tmp_path / "plan.toml", {})) == plan


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("batchsize = 4", "Did you mean batch_size"),
        ("augmentation.zom = 1", "augmentation.zom is not a setting"),
        ("crop = 5", "crop is 5"),
        ("learning_rate = nan", "learning_rate is nan"),
        ("learning_rate = 0,001", "cannot be read as TOML"),
        ("nesterov = true", "nesterov needs"),
    ],
)
def test_a_bad_config_names_the_file_and_the_setting(tmp_path, text, message):
    (tmp_path / "plan.toml").write_text(text)
    with pytest.raises(UsageError, match=rf"plan\.toml.*{message}"):
        user_settings(None, tmp_path / "plan.toml", {})


@pytest.mark.parametrize(("on_flaws", "elsewhere", "threshold"), [(250, 5, 0.5), (90, 5, 0.3), (250, 165, 0.7)])
def test_the_threshold_leaves_one_half_only_for_a_clear_gain(on_flaws, elsewhere, threshold):
    mask = np.eye(20, dtype=np.uint8)
    piece = HeldOut(np.where(mask, on_flaws, elsewhere).astype(np.uint8)[None], mask, None)
    assert choose_thresholds([piece] * 3, 2) == (threshold,)
