"""Pictures for the `dark_model`, and waiting for what another thread or process does."""

import csv
import io
import time

import numpy as np
from PIL import Image

RULES = {"rule": [{"name": "few flaws", "max_count": 1}]}


def picture(flaws=1, *, seed=0, format="PNG"):
    pixels = np.random.default_rng(seed).integers(190, 215, (96, 128), np.uint8)
    for number in range(flaws):
        pixels[10:20, 5 + 15 * number : 12 + 15 * number] = 20
    Image.fromarray(pixels).save(file := io.BytesIO(), format)
    return file.getvalue()


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines())) if path.is_file() else []


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
