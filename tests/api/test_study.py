import csv
import json
from types import SimpleNamespace

import pytest
from specimens import QUICK, write_spotted

from flawlens.api import study_runs
from flawlens.api.study import study
from flawlens.errors import UsageError
from flawlens.training.overrides import user_settings


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_spotted(tmp_path_factory.mktemp("study") / "data", count=10)


@pytest.fixture
def jobs(monkeypatch):
    """The jobs that were run. Each gets the same score without training, unless it is meant to go wrong."""
    jobs = []
    validation = {"summary": {"mean_iou": 0.8, "pixel_accuracy": 0.99, "intervals": {}}, "steps": [3]}

    def train_job(job, folder, **options):
        jobs.append(job)
        if job.plan.batch_size == 999:
            raise MemoryError
        if job.plan.batch_size == 3 and len(jobs) == 2:
            raise KeyboardInterrupt
        folder.mkdir(parents=True)
        (folder / "training.html").touch()
        return SimpleNamespace(card=SimpleNamespace(validation=validation))

    monkeypatch.setattr(study_runs, "train_job", train_job)
    return jobs


def test_a_diverging_run_is_reported_and_the_study_goes_on(data, tmp_path):
    grid = {"variants": {"<wild>": {"learning_rate": 1e30}, "calm": {"gamma": 1}}}
    result = study(data, tmp_path / "out", grid=grid, task="detect", steps=4, repeats=1, config=QUICK)
    rows = list(csv.DictReader((result.folder / "study.csv").read_text().splitlines()))
    assert [(row["variant"], row["status"], bool(row["ap50"])) for row in rows] == [
        ("<wild>", "diverged", False),
        ("calm", "scored", True),
    ]
    assert "&lt;wild&gt;, seed 0: Training diverged" in result.report.read_text("utf-8")
    assert {path.name for path in result.folder.iterdir()} == {
        "report.html",
        "runs",
        "study.csv",
        "study.json",
    }


def test_the_best_settings_are_a_config_without_the_length_of_the_studys_runs(data, tmp_path, jobs):
    result = study(data, tmp_path / "out", grid={"augmentation": {"zoom": [0.1, 0]}}, steps=3, repeats=1, config=QUICK)
    best = user_settings(None, result.folder / "best.toml", {})
    assert best == QUICK | {"task": "segment", "augmentation": {"zoom": 0.1}}


def test_a_learning_curve_scores_every_size_and_seed_on_the_same_unseen_images(data, tmp_path, jobs):
    result = study(data, tmp_path / "out", learning_curve=True, config=QUICK | {"final_share": 0.3})
    assert [trial.training_images for trial in result.trials] == [8, 4, 2, 1]
    assert [job.plan.seed for job in jobs] == [0] * 4 + [1] * 4
    assert len({repr([fold.validation for fold in job.folds]) for job in jobs}) == 1
    assert {len(job.folds) for job in jobs} == {1}
    assert "hardly help" in result.summary["conclusion"]


def test_the_page_says_when_the_split_is_a_factor(data, tmp_path, jobs):
    result = study(data, tmp_path / "out", grid={"validation_share": [0.2, 0.4]}, repeats=1, config=QUICK)
    assert "different validation data" in result.report.read_text("utf-8")


def test_a_study_resumes_and_grows_but_never_mixes_with_another(data, tmp_path, jobs):
    def run(sizes, **options):
        return study(data, tmp_path / "out", grid={"batch_size": sizes}, repeats=1, config=QUICK, **options)

    with pytest.raises(KeyboardInterrupt):
        run([2, 3])
    assert not json.loads((tmp_path / "out/study.json").read_text())["finished"]
    assert not (tmp_path / "out/best.toml").exists()
    assert run([2, 3]).summary["finished"]
    assert run([2, 3, 999, 4]).summary["runs_failed"] == 1
    run([2, 3, 999, 4])
    assert [job.plan.batch_size for job in jobs] == [2, 3, 3, 999, 4, 999]
    with pytest.raises(UsageError, match="other data, settings, seeds or length"):
        run([2, 3, 4], minutes=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": {"gamma": [2, 3]}}, "With gamma = 3: gamma has no effect"),
        ({"grid": {"nesterov": [False, True]}}, "With nesterov = true.*sgd"),
        ({"grid": {"gamma": [2, "default"]}}, "nothing to compare"),
        ({"grid": {"steps": [2, 3]}, "minutes": 1}, "only one of them"),
        ({}, "either"),
        ({"learning_curve": True, "repeats": 0}, "--repeats"),
    ],
)
def test_mistakes_are_refused_before_the_first_run(data, tmp_path, jobs, options, message):
    with pytest.raises(UsageError, match=message):
        study(data, tmp_path / "out", config=QUICK, **options)
    assert not jobs
    assert not list(tmp_path.iterdir())
