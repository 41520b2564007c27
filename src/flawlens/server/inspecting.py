"""The routes of `serve`."""

import asyncio
import base64
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field

from flawlens import formats
from flawlens.api.batch import WORKERS
from flawlens.api.inspector import Outcome
from flawlens.api.station import Station
from flawlens.errors import FlawlensError, UsageError
from flawlens.formats.untrusted import NotTaken, TooLarge, require_harmless
from flawlens.report.ledger import Ledger, LedgerError
from flawlens.report.maps import write_map
from flawlens.report.records import Record
from flawlens.scan import Scan
from flawlens.server.answers import PROBLEMS, UPLOAD, Answer, Health
from flawlens.server.metrics import Metrics
from flawlens.server.uploads import receive

STATUSES = {TooLarge: 413, NotTaken: 415, UsageError: 400, FlawlensError: 422, MemoryError: 503, Exception: 500}
"""By the first of these that an image's failure is."""
TRIAL_BYTES = 2**20


class Options(BaseModel, extra="forbid"):
    """A misspelt option is refused, since it would change the result unnoticed."""

    name: str | None = Field(None, max_length=1000, description="For the record and the rules. Default: the file's.")
    part: str | None = Field(None, max_length=1000, description="A serial number, for the record.")
    spacing: str | None = Field(None, max_length=100, description="Pixel size with its unit, such as 8.696um.")
    magnification: float | None = Field(None, gt=0, description="Geometric magnification of a radiograph.")
    mask: bool = Field(True, description="Send the mask.")


class Inspecting:
    """At most `queue` uploads wait for the `workers`."""

    def __init__(self, station: Station, ledger: Ledger, workers: Executor, *, queue: int, max_pixels: int) -> None:
        self._station, self._ledger, self._workers = station, ledger, workers
        self._most_pending, self._max_pixels = WORKERS + queue, max_pixels
        self._pending, self._has_failed = 0, False
        self._metrics = Metrics(station, lambda: self._pending)

    def router(self, *, with_token: bool) -> APIRouter:
        # The guard checks the token. This only gives the OpenAPI page its button for it.
        router = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))] * with_token)
        router.post("/inspect", response_model=Answer, responses=PROBLEMS, openapi_extra={"requestBody": UPLOAD})(
            self.inspect
        )
        router.get("/health")(self.health)
        router.get("/metrics", response_class=Response)(self.metrics)
        router.get("/", include_in_schema=False)(lambda: RedirectResponse("docs"))
        return router

    async def inspect(self, request: Request, options: Annotated[Options, Query()]) -> Response:
        """Inspect one PNG, JPEG, BMP, TIFF, DICOM or NumPy file. It is in the record before it is answered."""
        if self._pending >= self._most_pending:
            self._metrics.busy.inc()
            raise HTTPException(503, "The queue is full. Send the image again.", {"Retry-After": "1"})
        self._pending += 1
        try:
            with (
                self._metrics.seconds.time(),
                self._storing(),
                tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
            ):
                name, path = await receive(request, options.name, Path(folder))
                answer = await asyncio.wrap_future(self._workers.submit(self._answer, name, path, options))
        finally:
            self._pending -= 1
        return Response(answer, media_type="application/json")

    async def health(self) -> Health:
        """After a failure to store an upload or its entry: 503 for as long as a trial write fails too."""
        if self._has_failed:
            await run_in_threadpool(self._try_storing)
        return Health(**self._station.about, pending=self._pending, drift=self._station.drift.warning)

    async def metrics(self) -> Response:
        """In the text format of Prometheus."""
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @contextmanager
    def _storing(self) -> Iterator[None]:
        try:
            yield
        except (LedgerError, OSError) as error:
            self._has_failed = True
            raise HTTPException(503, f"The server cannot store its work, so it gives no verdicts: {error}") from error
        self._has_failed = False

    def _try_storing(self) -> None:
        """A load balancer sends no image to a server that is down, so no image could show that it works again."""
        with self._storing(), tempfile.TemporaryFile() as file:
            file.write(bytes(TRIAL_BYTES))
            self._ledger.set_mark("health", time.time())

    def _answer(self, name: str, path: Path, options: Options) -> str:
        outcome = self._station.inspect(name, path, partial(self._read, options))
        mask = self._mask(outcome, path.parent) if options.mask else None
        record: Record = outcome.record | {"part": options.part, "findings": list(outcome.record["findings"])}
        entry = self._station.enter(self._ledger, record)
        self._metrics.images.labels(entry["verdict"]).inc()
        if cause := outcome.cause:
            raise HTTPException(next(STATUSES[kind] for kind in STATUSES if issubclass(cause, kind)), entry["error"])
        return Answer(**entry, findings=record["findings"], mask=mask).model_dump_json(by_alias=True)

    def _read(self, options: Options, path: Path) -> Scan:
        require_harmless(path, self._max_pixels)
        own = options.model_dump(include={"spacing", "magnification"}, exclude_none=True)
        return formats.read(path, **self._station.reading | own)

    def _mask(self, outcome: Outcome, folder: Path) -> str | None:
        if outcome.inspection is None or (mask := outcome.inspection.mask) is None:
            return None
        path = folder / ("mask.png" if len(mask.shape) == 2 else "mask.tif")
        write_map(path, mask, outcome.inspection.spacing, self._station.engine, is_mask=True)
        return base64.b64encode(path.read_bytes()).decode()
