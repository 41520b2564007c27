"""A guarded FastAPI application, and running it."""

import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline

from flawlens.errors import FlawlensError, ImageError, UsageError
from flawlens.server.access import DOCS_FILES, Access, Guard
from flawlens.version import __version__

LOOPBACK = "127.0.0.1"
SECONDS_TO_FINISH = 30
"""What requests in progress are given when the server is told to stop."""


def create_app(
    title: str, *, max_body: int, access: Access | None = None, docs: bool = False, **options: Any
) -> FastAPI:
    """Every error is answered as {"detail": a sentence}. `docs` adds the OpenAPI page; `options` are FastAPI's."""
    options |= {"title": title, "version": __version__}
    if docs:
        app = FastAPIOffline(redoc_url=None, static_url=DOCS_FILES, **options)
    else:
        app = FastAPI(openapi_url=None, **options)
    app.add_middleware(Guard, access=access or Access(), max_body=max_body)

    @app.exception_handler(FlawlensError)
    async def explain(request: Request, error: FlawlensError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422 if isinstance(error, ImageError) else 400)

    @app.exception_handler(RequestValidationError)
    async def name_parameters(request: Request, error: RequestValidationError) -> JSONResponse:
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors())
        return JSONResponse({"detail": " ".join(problems)}, 422)

    return app


def run(app: FastAPI, *, port: int, host: str = LOOPBACK, on_ready: Callable[[str], object], **options: Any) -> None:
    """Serve until interrupted. `on_ready` is given the address; `options` are uvicorn's."""
    server = _server(app, **options)
    with _listen(host, port) as listener, suppress(KeyboardInterrupt):
        on_ready(_url(listener, server))
        server.run([listener])


@contextmanager
def running(app: FastAPI) -> Iterator[str]:
    """Serve on a thread and a free port of this PC. Yields the address."""
    server = _server(app)
    with _listen(LOOPBACK, 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield _url(listener, server)
        finally:
            server.should_exit = True
            thread.join()


def _server(app: FastAPI, **options: Any) -> uvicorn.Server:
    plain: dict[str, Any] = {"log_level": "warning", "ws": "none", "proxy_headers": False, "server_header": False}
    return uvicorn.Server(uvicorn.Config(app, timeout_graceful_shutdown=SECONDS_TO_FINISH, **plain, **options))


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno and error.errno > 0 else error
        raise UsageError(f"Port {port} of {host} cannot be used ({cause}). Choose another with --port.") from error
    # Connections inherit this. Without it, each answer waits 40 ms between its head and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(listener: socket.socket, server: uvicorn.Server) -> str:
    host, port = listener.getsockname()[:2]
    return f"http{'s' * server.config.is_ssl}://{f'[{host}]' if ':' in host else host}:{port}"
