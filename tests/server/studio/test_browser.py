"""The page in a real Chromium, against the real command."""

import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright
from specimens import iou, spotted

from flawlens.datasets import open_dataset

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE = 300_000
TO_SCREEN = """async (points) => {
    const { map, latLng } = await import("./viewer.js");
    const { x, y } = map.getContainer().getBoundingClientRect();
    return points.map((point) => map.latLngToContainerPoint(latLng(point))).map((at) => [at.x + x, at.y + y]);
}"""
SHOWS_MORE_THAN = """(pixels) => [...document.querySelectorAll(".marks canvas")]
    .flatMap((tile) => [...new Uint32Array(tile.getContext("2d").getImageData(0, 0, 128, 96).data.buffer)])
    .filter(Boolean).length > pixels"""

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
expect.set_options(timeout=PATIENCE)


@pytest.fixture
def browser():
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=CHROMIUM).new_context(
            viewport={"width": 1366, "height": 768}
        )
        context.set_default_timeout(PATIENCE)
        faults = []
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on(
            "request", lambda asked: re.match(r"http://127\.0\.0\.1:|data:", asked.url) or faults.append(asked.url)
        )
        yield context
        assert not faults


@contextmanager
def serving(folder, port=0):
    """It is killed without warning, as by a power cut."""
    (config := folder.parent / "quick.toml").write_text("steps = 60\ncrop = 64\ncontext = 1\n")
    options = ["--port", str(port), "--no-browser", "--from-scratch", "--config", config]
    with subprocess.Popen(
        [sys.executable, "-m", "flawlens", "studio", folder, *options], stderr=subprocess.PIPE
    ) as server:
        try:
            announced = server.stderr.readline().decode()
            address = re.search(r"http://127\.0\.0\.1:\d+", announced)
            assert address, announced
            yield address[0]
        finally:
            server.kill()


def drag(page, points):
    first, *others = page.evaluate(TO_SCREEN, points)
    page.mouse.move(*first)
    page.mouse.down()
    for point in others:
        page.mouse.move(*point)
    page.mouse.up()


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_from_an_unlabelled_folder_to_a_signed_report(browser, photos, strokes):
    page, other = browser.new_page(), browser.new_page()
    truth = spotted(0)[1] > 0
    with serving(photos) as address:
        for tab in (other, page):
            tab.goto(address)
            expect(tab.locator("#label-state")).to_have_text("Not labelled")
        page.keyboard.press("[")
        page.keyboard.press("[")
        for number, points, _ in strokes(truth):
            page.keyboard.press(str(number))
            drag(page, points)
        expect(page.locator("#saved")).to_contain_text("All saved")
        expect(page.locator("#preview-status")).to_have_attribute("data-phase", "shown")
        painted = open_dataset(photos).samples[0].read_mask()[1].sum()
        page.wait_for_function(SHOWS_MORE_THAN, arg=float(painted + truth.sum() / 2))

        other.evaluate("document.querySelector('#mark-sound').click()")
        expect(other.locator("#saved")).to_contain_text("was not saved")
        expect(other.locator("#label-state")).to_have_text("Strokes")
        other.close()

        page.reload()
        click(page, "Accept preview as label")
        expect(page.locator("#label-state")).to_have_text("Unchecked")
        assert iou(open_dataset(photos).samples[0].read_mask()[0] > 0, truth) > 0.6
        click(page, "Mark as complete")
        expect(page.locator("#label-state")).to_have_text("Complete")
        page.keyboard.press("Control+z")
        page.keyboard.press("Control+z")
        expect(page.locator("#label-state")).to_have_text("Strokes")

        page.keyboard.press("r")
        drag(page, [[10, 50], [110, 50]])
        page.keyboard.type("10 mm\n")
        expect(page.locator("#scale")).to_have_text(re.compile(r"(0\.1\d* mm|99[.\d]* µm) per pixel"))

        click(page, "Continue to training")
        click(page, "Start training")
        expect(page.locator("#train-status")).to_have_text(re.compile("Finished|Failed"), timeout=5 * PATIENCE)
        assert page.locator("#train-status").inner_text() == "Finished", page.locator("#train-error").inner_text()
        assert page.locator("#curves circle").count() > 10
        click(page, "Inspect all images")
        expect(page.locator("#finding-title")).to_have_text(re.compile(r"[1-9]\d* findings"))

        page.get_by_label("Threshold").fill("0.9")
        expect(page.locator("#threshold-effect")).to_contain_text("as inspected")
        expect(page.locator("#sign .reject")).to_be_disabled()
        page.locator("#reset-threshold").click()
        click(page, "Next finding")
        expect(page.locator("#finding")).to_contain_text("mm²")
        page.get_by_label("Your name").fill("Ada")
        page.get_by_label("Comment").fill("too porous")
        click(page, "Real flaw")
        expect(page.locator("#finding-title")).to_contain_text("Finding 2")
        click(page, "Reject")
        expect(page.locator("#signed")).to_contain_text("Rejected by Ada")
        click(page, "Judged findings")
        expect(page.locator("#label-state")).to_be_visible()
        corrected = open_dataset(photos).samples[0].read_mask()[1].sum()
        assert corrected > painted

    # A stroke that is painted while the studio is down is saved when it is back.
    page.keyboard.press("f")
    page.keyboard.press("0")
    drag(page, [[2, 2], [2, 93]])
    expect(page.locator("#saved")).to_contain_text("Not saved yet")
    with serving(photos, address.rpartition(":")[2]):
        expect(page.locator("#saved")).to_contain_text("All saved")
        assert open_dataset(photos).samples[0].read_mask()[1].sum() > corrected
        page.reload()
        click(page, "3 Review")
        expect(page.locator("#signed")).to_contain_text("too porous")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download report").click()
        report = download.value.path().read_text("utf-8")
        assert download.value.suggested_filename == "report.html"
        assert "1 of 3 images signed off" in report and "too porous" in report
