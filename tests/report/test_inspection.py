import base64
import html
import io
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

import flawlens
from flawlens.formats.masks import write_image
from flawlens.report import inspection, views

MARKUP = "<img src=x onerror=alert(1)>"


def pitted(count, shape=(300, 400)):
    """Bright, with dark squares of the sides 1, 2, ... `count`."""
    image = np.random.default_rng(0).integers(170, 190, shape, dtype=np.uint8)
    for side in range(1, count + 1):
        image[100 : 100 + side, 30 * side : 31 * side] = 20
    return image


def embedded(page, name):
    return json.loads(re.search(f'<script type="application/json" id="{name}">(.*?)</script>', page)[1])


def picture(uri):
    return np.array(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))))


def test_a_reduced_picture_keeps_tiny_flaws_and_shows_them_at_native_detail(dark_model, tmp_path, monkeypatch):
    monkeypatch.setattr(views, "LARGEST_PICTURE", 7500)
    page = flawlens.inspect(dark_model, pitted(1), tmp_path / "out").report.read_text("utf-8")
    whole, close_up = embedded(page, "view-0")["pictures"]
    assert picture(whole["photo"]).shape == (75, 100)
    assert np.argwhere(picture(whole["called"]["1"])).tolist() == [[25, 7]]
    assert close_up["box"] == [6, 76, 48, 48]
    assert np.argwhere(picture(close_up["called"]["1"])).tolist() == [[24, 24]]
    assert picture(close_up["photo"])[24, 24] < 60


def test_a_large_batch_keeps_the_worst_and_says_what_it_leaves_out(dark_model, tmp_path, monkeypatch):
    monkeypatch.setattr(inspection, "MOST_PICTURES", 2)
    monkeypatch.setattr(inspection, "MOST_FINDINGS", 4)
    results = flawlens.inspect(dark_model, [pitted(count) for count in (1, 5, 0, 3)], tmp_path / "out")
    page = results.report.read_text("utf-8")
    data = embedded(page, "data")
    findings = data["tables"]["findings"]
    assert data["shown"] == [1, 3]
    assert [row[findings["keys"].index("area_px")] for row in findings["rows"]] == [25, 16, 9, 4]
    assert "2 of the 4 images have a picture" in page and "4 of the 9 findings" in page
    assert len(results.findings) == 9


def test_names_stay_text_and_nothing_is_fetched(dark_model, tmp_path):
    page = flawlens.inspect(dark_model, [pitted(1), MARKUP], tmp_path / "out").report.read_text("utf-8")
    assert MARKUP not in page and embedded(page, "data")["names"][1] == MARKUP
    assert "default-src 'none'" in page and not re.search("https?://", page)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_works_in_a_browser(dark_model, tmp_path):
    for count in (2, 6):
        write_image(tmp_path / f"plate {count}.png", pitted(count))
    report = flawlens.inspect(dark_model, [tmp_path, MARKUP], tmp_path / "out", spacing=0.1).report
    visit = """<script>
      const all = (selector) => [...document.querySelectorAll(selector)];
      const least = all("#findings input")[1];
      all("#findings select")[0].value = "area_mm2";
      least.value = 0.1;
      least.oninput();
      all("#findings th button").find((button) => button.textContent === "Area (mm²)").click();
      all("#findings th button").find((button) => button.textContent === "Area (mm²)").click();
      all("#findings tbody tr")[0].click();
      setTimeout(() => {
        const canvas = byId("picture");
        const middle = canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height / 2, 1, 1).data;
        document.title = JSON.stringify([
          all("#findings tbody tr").map((row) => row.cells[3].textContent), byId("viewer-name").textContent,
          [...middle], document.images.length,
        ]);
      }, 1000);
    </script>"""
    report.write_text(report.read_text("utf-8") + visit, "utf-8")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    flags += ["--virtual-time-budget=5000", f"--user-data-dir={tmp_path / 'profile'}"]
    document = subprocess.run(["chromium", *flags, report.as_uri()], capture_output=True, check=True, timeout=120)
    title = re.search("<title>(.*?)</title>", document.stdout.decode())[1]

    areas, shown, middle, injected = json.loads(html.unescape(title))
    assert (areas, shown, injected) == (["0.160", "0.250", "0.360"], "plate 6.png", 0)
    # The viewer has zoomed onto the dark pit, which a quarter of its class colour tints.
    assert middle[:3] == pytest.approx(0.75 * 20 + 0.25 * np.array([230, 159, 0]), abs=15)
