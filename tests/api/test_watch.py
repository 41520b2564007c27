import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from line import RULES, picture, rows, wait_for

import flawlens
from flawlens.api import arrivals
from flawlens.api.watch import MOST_CRASHES, watch
from flawlens.errors import UsageError
from flawlens.report.ledger import Ledger


@pytest.fixture
def camera(tmp_path):
    (tmp_path / "camera").mkdir()
    return tmp_path / "camera"


@pytest.fixture
def watching(dark_model, camera, tmp_path, monkeypatch):
    monkeypatch.setattr(arrivals, "SWEEP_PAUSE_SECONDS", 0.02)

    @contextmanager
    def run(output=tmp_path / "out", **options):
        """Yields a function that waits for so many entries, and gives them."""
        entries, stop = [], threading.Event()

        def until(count):
            wait_for(lambda: len(entries) >= count or (running.done() and running.result()))
            return entries

        with ThreadPoolExecutor(1) as pool:
            options |= {"settle": 0.02, "on_entry": entries.append, "stop": stop}
            running = pool.submit(watch, dark_model, camera, output, **options)
            try:
                yield until
            finally:
                stop.set()
        running.result()

    return run


def test_results_are_those_of_inspect(watching, camera, dark_model, tmp_path):
    (camera / "day 1").mkdir()
    for flaws, name in enumerate(["=a.png", "day 1/Öl.png", ".hidden.png", "b.png.part"], 1):
        (camera / name).write_bytes(picture(flaws))
    flawlens.inspect(dark_model, camera, tmp_path / "batch", rules=RULES, report=False)
    with watching(output := camera / "results", rules=RULES, probabilities=True) as until:
        until(2)
    for table in ("images.csv", "findings.csv"):
        found = sorted(rows(output / table), key=lambda row: row["image"])
        assert all(a.items() <= b.items() for a, b in zip(rows(tmp_path / "batch" / table), found, strict=True))
    assert (output / "masks/day 1/Öl.png").read_bytes() == (tmp_path / "batch/masks/day 1/Öl.png").read_bytes()
    assert (output / "probabilities/=a.png").is_file()


@pytest.mark.parametrize("has_notices", [True, False])
def test_a_reused_name_is_a_new_image_and_a_touched_file_is_not(watching, camera, tmp_path, monkeypatch, has_notices):
    if not has_notices:
        monkeypatch.setattr(arrivals.watchfiles, "watch", lambda *arguments, **options: ())
    (camera / "a-2.png").write_bytes(picture(0))
    with watching() as until:
        for flaws in (1, 2):
            until(flaws)
            (camera / "a.bmp").write_bytes(picture(flaws, format="BMP"))
        until(3)
    os.utime(camera / "a.bmp", (0, 0))
    with watching() as until:
        (camera / "z.png").write_bytes(picture(3))
        until(1)
    found = [(row["mask"], row["findings"]) for row in rows(tmp_path / "out/images.csv")]
    assert found == [("masks/a-2.png", "0"), ("masks/a.png", "1"), ("masks/a-3.png", "2"), ("masks/z.png", "3")]


def test_half_written_files_are_waited_for(watching, camera, monkeypatch):
    monkeypatch.setattr(arrivals, "PATIENCE", 10**6)
    png, bmp, jpeg = (picture(format=each) for each in ("PNG", "BMP", "JPEG"))
    begun = {"a.png": png[:-12], "b.bmp": bmp[:3000].ljust(len(bmp), b"\0"), "c.jpg": jpeg[:1500], "d.png": b""}
    for name, content in (begun | {"whole.png": png}).items():
        (camera / name).write_bytes(content)
    with watching() as until:
        assert until(1)[0]["image"] == "whole.png"
        for name, content in zip(begun, (png, bmp, jpeg, png), strict=True):
            (camera / name).write_bytes(content)
        assert [entry["totals"]["findings"] for entry in until(5)] == [1] * 5


def test_a_file_that_stays_damaged_is_an_error(watching, camera):
    (camera / "a.png").write_bytes(picture()[:500])
    with watching() as until:
        assert until(1)[0]["error"].startswith("a.png is damaged")


def test_an_error_is_tried_again_only_with_other_options(watching, camera):
    for name in ("a.png", "b.png"):
        (camera / name).write_bytes(picture())
        with watching(magnification=2) as until:
            assert [(entry["image"], entry["verdict"]) for entry in until(1)] == [(name, "error")]
    with watching(magnification=2, spacing="1mm") as until:
        assert [entry["verdict"] for entry in until(2)] == ["measured"] * 2


def test_a_folder_may_go_and_come_back(watching, camera, tmp_path):
    (camera / "a.png").write_bytes(picture())
    with watching() as until:
        until(1)
        camera.rename(tmp_path / "away")
        camera.mkdir()
        (camera / "b.png").write_bytes(picture())
        assert until(2)[1]["image"] == "b.png"


def test_wrong_folders_are_refused(watching, dark_model, camera, tmp_path, cli):
    (camera / "a.png").write_bytes(picture())
    (served := tmp_path / "served").mkdir()
    with Ledger(served / "record.sqlite"):
        (served / "images.csv").write_text("somebody's own")
    with watching() as until:
        until(1)
        for folder, output, cause in [
            (camera, tmp_path / "out", "Another watch"),
            (camera, camera, "mixed with"),
            (tmp_path / "out", camera, "not an empty folder"),
            (camera, served, "not an empty folder"),
            (camera / "a.png", tmp_path / "new", "not a folder"),
        ]:
            with pytest.raises(UsageError, match=cause):
                watch(dark_model, folder, output)
    status, _, message = cli("inspect", dark_model, camera, "-o", tmp_path / "new", "--watch", "--stack")
    assert status == 2 and "--stack" in message


def test_a_file_that_keeps_killing_the_watch_becomes_an_error(watching, camera, tmp_path, monkeypatch):
    """A crash is played by ending the watch, and putting back what it had on disk at that moment."""
    read, scratch = flawlens.formats.read, tmp_path / "out/.unfinished"

    def read_or_die(path, **options):
        if path.suffix == ".bmp":
            shutil.copytree(scratch, tmp_path / "left")
            raise SystemExit
        return read(path, **options)

    monkeypatch.setattr(flawlens.formats, "read", read_or_die)
    (camera / "a.bmp").write_bytes(picture(format="BMP"))
    for _ in range(MOST_CRASHES):
        with pytest.raises(SystemExit), watching() as until:
            until(1)
        (tmp_path / "left").rename(scratch)
    (camera / "0.png").write_bytes(picture())
    with watching() as until:
        failed, other = until(2)
    assert failed["error"].startswith("a.bmp was being inspected at each of 3 crashes") and not other["error"]
    monkeypatch.setattr(flawlens.formats, "read", read)
    with watching(memory="2GB") as until:
        assert until(1)[0]["verdict"] == "measured"


def test_a_killed_watch_loses_and_repeats_nothing(watching, dark_model, camera, tmp_path):
    names, output = [f"{number}.png" for number in range(80)], tmp_path / "out"
    for number, name in enumerate(names):
        (camera / name).write_bytes(picture(2, seed=number))
    command = [sys.executable, "-m", "flawlens", "inspect", dark_model, camera, "-o", output, "--watch"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.kill()
    with Ledger(output / "record.sqlite") as ledger:
        done = ledger.last_number()
    with watching() as until:
        until(len(names) - done)
    assert sorted(row["image"] for row in rows(output / "images.csv")) == sorted(names)
    assert sorted(path.name for path in (output / "masks").iterdir()) == sorted(names)
    assert len(rows(output / "findings.csv")) == 2 * len(names)
