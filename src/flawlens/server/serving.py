"""Inspect images that are posted over HTTP."""

import ipaddress
import os
import re
import socket
import ssl
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from fastapi import FastAPI

from flawlens.api.batch import WORKERS
from flawlens.api.station import Station
from flawlens.console import say
from flawlens.errors import UsageError
from flawlens.formats.arrays import MOST_PIXELS_AT_ONCE
from flawlens.formats.text import as_text
from flawlens.inference.budget import parse_memory
from flawlens.inference.model import Model
from flawlens.report.files import Extras
from flawlens.report.ledger import RECORD_FILE, Ledger
from flawlens.server.access import Access
from flawlens.server.base import LOOPBACK, create_app, run
from flawlens.server.inspecting import Inspecting

if TYPE_CHECKING:
    from flawlens.api.judging import GivenRules

TOKEN_VARIABLE = "FLAWLENS_TOKEN"
SHORTEST_TOKEN = 16
_MAKE_TOKEN = 'python -c "import secrets; print(secrets.token_urlsafe())"'


def serve(
    model: str | Path | Model,
    *,
    port: int = 8700,
    host: str = LOOPBACK,
    token_file: str | Path | None = None,
    names: Sequence[str] = (),
    certificate: str | Path | None = None,
    record: str | Path = RECORD_FILE,
    spacing: str | float | Sequence[float] | None = None,
    magnification: float | None = None,
    threshold: float | None = None,
    rules: "GivenRules | None" = None,
    memory: str | int | None = None,
    max_body: str | int = "200MB",
    max_pixels: int = MOST_PIXELS_AT_ONCE,
    queue: int = 32,
) -> None:
    """Answer as `inspect` would until interrupted, and enter each image in the SQLite file `record`.

    Any `host` but loopback needs a token, from `token_file` or the variable FLAWLENS_TOKEN. `names` are further host
    names by which clients call this PC. `certificate` is a PEM file with a key and its certificate, for HTTPS.
    `max_body` and `max_pixels` limit one upload, and `queue` those that wait. The rest is as for `inspect`.
    """
    access = _access(host, token_file, names)
    if certificate:
        _require_certificate(certificate)
    reading = {"spacing": spacing, "magnification": magnification}
    station = Station(model, reading=reading, threshold=threshold, rules=rules, memory=memory, extras=Extras())
    with line_app(station, record, access, parse_memory(max_body), max_pixels, queue) as app:

        def announce(url: str) -> None:
            say(f"Serving {station.model.name} at {url} (try it at {url}/docs). The record is {record}.")

        run(app, host=host, port=port, on_ready=announce, ssl_certfile=certificate)


@contextmanager
def line_app(
    station: Station, record: str | Path, access: Access, max_body: int, max_pixels: int, queue: int
) -> Iterator[FastAPI]:
    with Ledger(record) as ledger, ThreadPoolExecutor(WORKERS) as workers:
        station.recall_drift(ledger)
        app = create_app("flawlens", max_body=max_body, access=access, docs=True)
        routes = Inspecting(station, ledger, workers, queue=queue, max_pixels=max_pixels)
        app.include_router(routes.router(with_token=bool(access.token)))
        yield app


def _access(host: str, token_file: str | Path | None, names: Sequence[str]) -> Access:
    """A token is never an option itself, since every user of a PC can read its list of processes."""
    try:
        token = as_text(Path(token_file).read_bytes()) or "" if token_file else os.environ.get(TOKEN_VARIABLE)
    except OSError as error:
        raise UsageError(f"The token file {token_file} cannot be read ({error.strerror}). Check the path.") from error
    if token is None and not _is_loopback(host):
        raise UsageError(
            f"Other PCs could reach {host}, so it needs a token. "
            f"Make one with {_MAKE_TOKEN}, and give it with --token-file or in {TOKEN_VARIABLE}."
        )
    if token is None:
        return Access(names=tuple(names))
    if not re.fullmatch(f"[!-~]{{{SHORTEST_TOKEN},}}", token.strip()):
        raise UsageError(f"A token is one word of {SHORTEST_TOKEN} or more ASCII signs. Make one with {_MAKE_TOKEN}.")
    return Access(token.strip(), (*names, host, socket.gethostname()))


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _require_certificate(path: str | Path) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(path, password="")
    except OSError as error:
        raise UsageError(
            f"{path} cannot be used ({error.strerror}). Give one PEM file with an unencrypted key and its certificate."
        ) from error
