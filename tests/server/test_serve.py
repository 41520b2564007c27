import base64
import hashlib
import io
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import httpx
import numpy as np
import pytest
from line import RULES, picture, wait_for
from PIL import Image

import flawlens
from flawlens.api.batch import WORKERS
from flawlens.api.station import Station
from flawlens.errors import UsageError
from flawlens.report.files import Extras
from flawlens.report.ledger import Ledger, LedgerError
from flawlens.server import uploads
from flawlens.server.access import Access
from flawlens.server.base import running
from flawlens.server.serving import _access, line_app

TOKEN = "a-token-for-these-tests"
THIS_PC = Access()


@pytest.fixture(scope="module")
def model(dark_model):
    return flawlens.load(dark_model)


@pytest.fixture
def start(model, tmp_path):
    with ExitStack() as stack:

        def client(model=model, access=THIS_PC, queue=8):
            reading = {"spacing": None, "magnification": None}
            station = Station(model, reading=reading, threshold=None, rules=RULES, memory=None, extras=Extras())
            app = stack.enter_context(line_app(station, tmp_path / "record.sqlite", access, 10**5, 10**5, queue))
            url = stack.enter_context(running(app))
            return stack.enter_context(httpx.Client(base_url=url, trust_env=False, verify=False, timeout=120))

        yield client


def entries(tmp_path):
    with Ledger(tmp_path / "record.sqlite") as ledger:
        return list(ledger.entries())


def test_answers_are_those_of_inspect_and_are_recorded(start, model, tmp_path):
    (path := tmp_path / "a.png").write_bytes(content := picture(2))
    expected = flawlens.inspect(model, path, tmp_path / "out", spacing="0.1mm", rules=RULES, report=False)
    client, options = start(), {"spacing": "0.1mm", "part": "S-1"}
    for sent in ({"files": {"file": ("a.png", content)}}, {"content": content}):
        answer = client.post("/inspect", params=options, **sent).json()
        assert (answer["verdict"], answer["totals"]) == ("reject", expected.images[0].totals)
        assert [{"image": str(path)} | row for row in answer["findings"]] == expected.findings
        assert base64.b64decode(answer["mask"]) == (tmp_path / "out/masks/a.png").read_bytes()
    assert client.post("/inspect?mask=false", content=picture(1)).json()["mask"] is None
    first, *others = entries(tmp_path)
    assert (first["image"], first["part"], first["model_hash"]) == ("a.png", "S-1", model.hash)
    assert first["file_hash"] == hashlib.sha256(content).hexdigest() and first["rules_hash"]
    assert [entry["verdict"] for entry in others] == ["reject", "accept"]
    assert 'flawlens_images_total{verdict="reject"} 2.0' in client.get("/metrics").text
    assert client.get("/health").json()["model_hash"] == model.hash


def test_bad_uploads_get_their_cause(start, tmp_path):
    Image.fromarray(np.zeros((1000, 1000), np.uint8)).save(bomb := io.BytesIO(), "PNG")
    pointer = f"NRRD0004\ntype: uint8\ndimension: 2\nsizes: 2 2\nencoding: raw\ndata file: {tmp_path}/record.sqlite\n\n"
    client = start()
    for sent, status, cause in [
        ({"content": b""}, 400, "holds no file"),
        ({"content": b"text", "params": {"name": "../a.png"}}, 422, r"^\.\./a.png is not a PNG"),
        ({"content": picture()[:3000]}, 422, "^upload is damaged"),
        ({"content": bomb.getvalue()}, 413, "unpacks to 1,000,000 pixels"),
        ({"content": pointer.encode()}, 415, "may point to other files"),
        ({"content": bytes(10**5 + 1)}, 413, "limit of 100,000 bytes"),
        ({"content": iter([bytes(10**4)] * 11)}, 413, "limit of 100,000 bytes"),
        ({"content": picture(), "params": {"spacing": "wide"}}, 400, "wide"),
        ({"content": picture(), "params": {"spaceing": "1mm"}}, 422, "spaceing"),
        ({"files": {"file": picture()}, "data": {"spacing": "1mm"}}, 400, "Options go in the address"),
        ({"content": b"--", "headers": {"content-type": "multipart/form-data"}}, 400, "boundary"),
    ]:
        answer = client.post("/inspect", **sent)
        assert answer.status_code == status and re.search(cause, answer.json()["detail"]), answer.text
    assert {entry["verdict"] for entry in entries(tmp_path)} == {"error"}
    assert client.get("/health").json()["pending"] == 0


def test_a_full_queue_turns_uploads_away(start, model):
    gate = threading.Event()
    client = start(replace(model, predictor=lambda batch: gate.wait() and model.predictor(batch)), queue=1)
    with ThreadPoolExecutor(WORKERS + 1) as pool:
        try:
            held = [pool.submit(client.post, "/inspect", content=picture()) for _ in range(WORKERS + 1)]
            wait_for(lambda: client.get("/health").json()["pending"] == WORKERS + 1)
            refused = client.post("/inspect", content=picture())
        finally:
            gate.set()
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert sorted(each.result().json()["number"] for each in held) == list(range(1, WORKERS + 2))


def test_a_stalled_upload_loses_its_place(start, monkeypatch):
    monkeypatch.setattr(uploads, "UPLOAD_SECONDS", 0.05)
    client = start()

    def stalling():
        yield b"a"
        wait_for(lambda: "flawlens_seconds_count 1" in client.get("/metrics").text)

    assert client.post("/inspect", content=stalling()).status_code == 408


def test_no_verdict_is_given_that_cannot_be_recorded_and_health_returns_by_itself(start, monkeypatch):
    def fail(*arguments):
        raise LedgerError("disk full")

    client = start()
    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "add", fail)
        patch.setattr(Ledger, "set_mark", fail)
        assert client.post("/inspect", content=picture()).status_code == client.get("/health").status_code == 503
    assert client.get("/health").status_code == client.post("/inspect", content=picture()).status_code == 200


def test_other_hosts_and_origins_are_refused(start):
    client = start()
    for headers, status in [
        ({"host": "localhost:1"}, 200),
        ({"host": "[::1]"}, 200),
        ({"origin": str(client.base_url)}, 200),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 200),
        ({"host": "localhost.example"}, 400),
        ({"host": "192.0.2.1"}, 400),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-site", "sec-fetch-dest": "image"}, 403),
    ]:
        assert client.get("/health", headers=headers).status_code == status, headers


def test_a_token_guards_all_but_the_page_which_needs_no_network(start):
    client, right = start(access=Access(TOKEN, ("Line-PC",))), {"authorization": f"Bearer {TOKEN}"}
    for path in ("/health", "/metrics", "/inspect"):
        assert client.get(path).status_code == 401
    assert client.get("/health", headers={"authorization": "Bearer ä".encode()}).status_code == 401
    for host, status in {"line-pc:8700": 200, "192.0.2.1": 200, "other.example": 400}.items():
        assert client.get("/health", headers=right | {"host": host}).status_code == status
    links = re.findall(r'(?:src|href)="(.*?)"', client.get("/docs").text)
    assert links and all(link.startswith("/docs/") and client.get(link).status_code == 200 for link in links)
    assert "securitySchemes" in client.get("/openapi.json").json()["components"]


def test_other_addresses_need_a_token(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {})
    assert _access("::1", None, ()).token is None
    for host in ("0.0.0.0", "::", "", "line-pc"):
        with pytest.raises(UsageError, match="needs a token"):
            _access(host, None, ())
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / "token").write_text(f"{TOKEN}\r\n", encoding)
        assert _access("0.0.0.0", tmp_path / "token", ()).token == TOKEN
    os.environ["FLAWLENS_TOKEN"] = ""
    with pytest.raises(UsageError, match="16 or more"):
        _access("0.0.0.0", None, ())


def test_drift_is_raised_kept_across_a_restart_and_cleared(start):
    Image.fromarray(np.zeros((96, 128), np.uint8)).save(black := io.BytesIO(), "PNG")
    client = start()
    warnings = [client.post("/inspect", content=black.getvalue()).json()["drift"] for _ in range(10)]
    assert warnings[:9] == [None] * 9 and warnings[9].startswith("10 of the last 10")
    client = start()
    assert client.get("/health").json()["drift"] and "flawlens_drift 1.0" in client.get("/metrics").text
    warnings = [client.post("/inspect", content=picture()).json()["drift"] for _ in range(46)]
    assert all(warnings[:-1]) and warnings[-1] is None
