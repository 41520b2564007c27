import csv
import io

import numpy as np
import pytest
from PIL import Image

from flawlens.datasets import open_dataset
from flawlens.datasets.from_studio import without_guesses
from flawlens.errors import UsageError
from flawlens.server.studio.review_routes import signed_class


@pytest.fixture(scope="module")
def inspected(opened, dark_model, tmp_path_factory):
    """A black square and a grey one, rejected by a rule."""
    folder, rules = tmp_path_factory.mktemp("parts"), tmp_path_factory.mktemp("rules") / "rules.toml"
    pixels = np.full((64, 64), 220, np.uint8)
    pixels[10:20, 10:20], pixels[40:50, 30:40] = 0, 100
    Image.fromarray(pixels).save(folder / "part.png")
    rules.write_text('[[rule]]\nname = "No flaws"\nmax_count = 0\n')
    with opened(folder, model=str(dark_model), rules=rules) as tab:
        tab.post("inspect", {})
        assert (job := tab.finished("inspect"))["state"] == "done", job["error"]
        yield tab, folder


def test_another_threshold_shows_at_once(inspected):
    tab, _ = inspected
    assert tab.get("result/share", image="part.png") == 200 / 64**2
    assert np.count_nonzero(tab.tile("result", image="part.png", threshold=0.95)[..., 3]) == 100


def test_overruling_takes_a_name_and_a_reason_and_reaches_report_and_record(inspected):
    tab, _ = inspected
    decision = {"reviewer": "Zoë <b>", "verdict": "accept", "comment": "=only dust"}
    assert "name" in tab.post("review", decision | {"reviewer": " "}, 400, image="part.png")["detail"]
    assert "comment" in tab.post("review", decision | {"comment": ""}, 400, image="part.png")["detail"]
    assert "again" in tab.post("review", decision, 409, image="part.png", results="earlier")["detail"]
    tab.post("review", decision, image="part.png")

    assert tab.get("results")["images"] == {"part.png": {"verdict": "reject", "review": "accept"}}
    report = tab.client.get("/download/report.html").text
    assert "Zoë &lt;b&gt;" in report and "overrules the model" in report and "Inspection report" in report
    (row,) = csv.DictReader(io.StringIO(tab.client.get("/download/record.csv").content.decode("utf-8-sig")))
    assert (row["verdict"], row["review"], row["reviewer"]) == ("reject", "accept", "Zoë <b>")


def test_judged_findings_and_then_the_whole_result_become_labels(inspected):
    tab, folder = inspected
    weaker = tab.get("result", image="part.png")["findings"][1]["index"]
    tab.post("review", {"reviewer": "Zoë", "verdict": "no flaw", "comment": "oil", "finding": weaker}, image="part.png")
    assert not tab.change("result", {"whole": False}, image="part.png")["guessed"]
    mask, valid = open_dataset(folder).samples[0].read_mask()
    assert not mask.any() and valid.sum() == valid[40:50, 30:40].sum() == 100

    tab.change("result", {"whole": True}, image="part.png")
    mask, valid = open_dataset(folder).samples[0].read_mask()
    assert valid is None and mask.sum() == mask[10:20, 10:20].sum() == 100

    # What the model filled in scores no model, until a person has confirmed it.
    assert tab.dab("part.png", 1, 60, 60)["listed"]["guessed"]
    with pytest.raises(UsageError, match="taken from a model"):
        without_guesses(open_dataset(folder))
    assert not tab.edit("part.png", "complete")["guessed"] and without_guesses(open_dataset(folder)).samples
    assert tab.change("step", {"direction": "undo"}, image="part.png")["guessed"]


def test_an_overruled_class_is_not_taken_as_the_label():
    def taken(found, verdict, review, *classes):
        return signed_class({"class": found, "verdict": verdict, "review": review}, ["background", *classes])

    assert taken("chip", "reject", "accept", "good", "chip", "crack") == "good"
    assert taken("crack", "review", "reject", "good", "chip", "crack") == "crack"
    assert taken("good", "review", "reject", "good", "chip") == "chip"
    assert taken("anomaly", "reject", None, "OK", "chip") == "chip"
    assert taken("oak", "measured", "accept", "oak", "ash") == "oak"
    with pytest.raises(UsageError, match="Choose it"):
        taken("good", "accept", "reject", "good", "chip", "crack")


def test_a_job_can_be_cancelled_and_one_that_was_cut_off_is_taken_up(opened, photos):
    with opened(photos) as tab:
        tab.post("train", {"minutes": 5})
        assert "still running" in tab.post("train", {"minutes": 5}, 409)["detail"]
        tab.post("cancel")
        assert tab.get("jobs")["train"] is None and not any((photos / ".studio/train").iterdir())
        tab.post("train", {"minutes": 5})
    with opened(photos) as tab:
        job = tab.finished("train")
        assert job["state"] == "failed" and "no labels" in job["error"]
