import pytest

from flawlens.errors import UsageError
from flawlens.training.grid import read_grid


def grid(tmp_path, text):
    (tmp_path / "grid.toml").write_text(text)
    return read_grid(tmp_path / "grid.toml")


def test_a_full_grid_has_every_combination_and_a_single_value_is_no_factor(tmp_path):
    variants = grid(tmp_path, "gamma = [1, 2]\nanchors.ratios = [[1], [0.5, 2]]\nanchors.size = 16")
    assert len(variants) == 4
    assert variants[-1].name == "gamma = 2, anchors.ratios = [0.5, 2]"
    assert variants[-1].settings == {"gamma": 2, "anchors": {"ratios": [0.5, 2], "size": 16}}


def test_one_at_a_time_varies_each_factor_from_the_first_values(tmp_path):
    text = "one_at_a_time = true\ninput_size = ['default', 640, 1024]\n"
    text += "[variants.usual]\n[variants.calm]\naugmentation.noise = 0"
    assert [variant.settings for variant in grid(tmp_path, text)] == [
        {},
        {"augmentation": {"noise": 0}},
        {"input_size": 640},
        {"input_size": 1024},
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gama = [1, 2]", "gama is not a setting. Did you mean gamma"),
        ("batch_size = [4, 1]", "batch_size is 1"),
        ("[variants.a]\n[variants.b]\naugmentation.nose = 1", r"\[variants.b\]: augmentation.nose"),
        ("gamma = [1, 2]\n[variants.a]\ngamma = 3", "gamma is set twice"),
        ("variants = [1]", r"\[variants.mild\]"),
        ("seed = [1, 2]", "--repeats"),
        ("gamma = []", "gamma lists no values"),
        ("gamma = [2]", "nothing to compare"),
        ("one_at_a_time = 'yes'\ngamma = [1, 2]", "one_at_a_time"),
        (f"crop = {[*range(32, 99)]}\ngamma = [0, 1, 2, 3]", "268 combinations"),
    ],
)
def test_mistakes_are_named_by_key(tmp_path, text, message):
    with pytest.raises(UsageError, match=f"grid.toml.*{message}"):
        grid(tmp_path, text)
