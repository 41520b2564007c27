"""Who may talk to a server, and how much they may send."""

import ipaddress
import secrets
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from fastapi import HTTPException
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

DOCS_FILES = "/docs/files"
OPEN_PATHS = ("/", "/docs", "/openapi.json")
"""A browser cannot send the token for the page on which it is typed in. These are the same for every model."""
PAGE_HEADERS = {
    "content-security-policy": "default-src 'self' 'unsafe-inline' data: blob:; frame-ancestors 'self'",
    "x-content-type-options": "nosniff",
}


@dataclass(frozen=True)
class Access:
    """Without a `token`, only this PC. With one, whoever has it and calls the server by an address or by `names`."""

    token: str | None = field(default=None, repr=False)
    names: tuple[str, ...] = ()

    def refusal(self, scope: Scope) -> HTTPException | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        # A foreign name that resolves to this PC would let that name's web pages read the answers.
        if not self._is_own(host):
            return HTTPException(400, f"This server is not known as {host!r}. Call it by the address that it printed.")
        is_own_origin = headers.get("origin") in (None, f"http://{host}", f"https://{host}")
        is_link = scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
        if not is_own_origin or (headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link):
            return HTTPException(403, "Pages of other web sites may not use this server.")
        if self.token and scope["path"] not in OPEN_PATHS and not scope["path"].startswith(f"{DOCS_FILES}/"):
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.strip().encode(), self.token.encode()):
                remedy = "The token is missing or wrong. Send the header 'Authorization: Bearer TOKEN'."
                return HTTPException(401, remedy, {"WWW-Authenticate": "Bearer"})
        return None

    def _is_own(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name == "localhost" or name in map(str.lower, self.names):
                return True
            return ipaddress.ip_address(name).is_loopback or bool(self.token)
        except ValueError:
            return False


@dataclass(frozen=True)
class Guard:
    """Middleware that refuses a request before its body is read, or as soon as that grows past `max_body` bytes."""

    app: ASGIApp
    access: Access
    max_body: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self.max_body:
                raise self._too_large()
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in PAGE_HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        refusal = self.access.refusal(scope)
        if not refusal and int(Headers(scope=scope).get("content-length", 0)) > self.max_body:
            refusal = self._too_large()
        app = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers) if refusal else self.app
        return await app(scope, receive_within_limit, send_with_headers)

    def _too_large(self) -> HTTPException:
        return HTTPException(413, f"The upload is above this server's limit of {self.max_body:,} bytes.")
