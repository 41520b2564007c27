import io
import time
from contextlib import ExitStack, contextmanager

import cv2
import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from specimens import spotted

from flawlens.server.studio.app import open_studio
from flawlens.server.studio.session import Options


class Tab:
    """What the page asks of the studio."""

    def __init__(self, client):
        self.client = client

    def get(self, path, **query):
        response = self.client.get(f"/api/{path}", params=query)
        assert response.is_success, response.text
        return response.json()

    def post(self, path, body=None, status=200, **query):
        response = self.client.post(f"/api/{path}", json=body, params=query)
        assert response.status_code == status, response.text
        return response.json()

    def change(self, path, body, status=200, **place):
        return self.post(f"label/{path}", {"revision": self.get("label", **place)["revision"]} | body, status, **place)

    def edit(self, image, tool, status=200, z=None, **details):
        return self.change("edit", {"edit": {"tool": tool} | details}, status, image=image, **{"z": z} if z else {})

    def dab(self, image, number, x, y, radius=2, z=None):
        return self.edit(image, "brush", z=z, class_number=number, points=[[x, y]], radius=radius)

    def tile(self, layer, **query):
        response = self.client.get(f"/tiles/{layer}", params={"level": 0, "x": 0, "y": 0} | query)
        assert response.is_success, response.text
        return np.asarray(Image.open(io.BytesIO(response.content)))

    def finished(self, verb):
        while (job := self.get("jobs")[verb])["state"] == "running":
            time.sleep(0.1)
        return job


@pytest.fixture(scope="session")
def opened():
    @contextmanager
    def open_tab(folder, **options):
        with open_studio(folder, Options(**{"from_scratch": True} | options)) as app:
            yield Tab(TestClient(app, base_url="http://127.0.0.1"))

    return open_tab


@pytest.fixture
def studio(opened):
    with ExitStack() as stack:
        yield lambda folder, **options: stack.enter_context(opened(folder, **options))


@pytest.fixture
def photos(tmp_path):
    """Three images of dark spots, without labels."""
    (folder := tmp_path / "photos").mkdir()
    for seed in range(3):
        Image.fromarray(spotted(seed)[0]).save(folder / f"{seed}.png")
    return folder


@pytest.fixture(scope="session")
def strokes():
    """For a mask of spots: a dab on each, and strokes through the background. Each is (class, points, radius)."""

    def scripted(mask):
        centres = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[3][1:]
        clear = [y for y in range(2, len(mask) - 2) if not mask[y - 2 : y + 3].any()]
        lines = [(0, [[2, y], [mask.shape[1] - 2, y]], 1.5) for y in clear[:: len(clear) // 3]]
        return [(1, [centre], 2.5) for centre in (centres + 0.5).tolist()] + lines

    return scripted
