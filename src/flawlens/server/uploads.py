"""From a request to a file on disk."""

import asyncio
import shutil
from pathlib import Path

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect

from flawlens.api.station import copy_name

UPLOAD_SECONDS = 120
"""A stalled client would otherwise keep its place in the queue for ever."""
UNNAMED = "upload"


async def receive(request: Request, name: str | None, folder: Path) -> tuple[str, Path]:
    """Save the body, or the one file of a form, in `folder`. Gives the image's name and the path."""
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):
            if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                return await _from_form(request, name, folder)
            return await _from_body(request, name or UNNAMED, folder)
    except (TimeoutError, ClientDisconnect) as error:
        raise HTTPException(408, f"The upload was not complete after {UPLOAD_SECONDS} s. Send it again.") from error


async def _from_body(request: Request, name: str, folder: Path) -> tuple[str, Path]:
    with (path := folder / copy_name(name)).open("wb") as file:
        async for chunk in request.stream():
            file.write(chunk)
    if not path.stat().st_size:
        raise HTTPException(400, "The request holds no file. Send it as the body, or as the field 'file' of a form.")
    return name, path


async def _from_form(request: Request, name: str | None, folder: Path) -> tuple[str, Path]:
    async with request.form(max_files=1) as form:
        values = [value for _, value in form.multi_items()]
        # A spacing that was passed over in silence would give wrong sizes.
        if len(values) != 1 or not isinstance(upload := values[0], UploadFile):
            raise HTTPException(400, "The form must hold one file and nothing else. Options go in the address.")
        name = name or upload.filename or UNNAMED
        with (path := folder / copy_name(name)).open("wb") as file:
            await run_in_threadpool(shutil.copyfileobj, upload.file, file)
    return name, path
