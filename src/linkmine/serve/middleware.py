"""Authentication, request body limits and the fast path, which all precede FastAPI's routing."""

import asyncio
import hmac
import ipaddress
from collections.abc import Awaitable, Callable
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from linkmine.serve.errors import build_error_response
from linkmine.serve.schemas import MAX_BODY_BYTES, READ_TIMEOUT

KEY_HEADER = "X-API-Key"
_PUBLIC_PATHS = ("/health", "/docs", "/openapi.json")
_PROXY_HEADERS = (b"forwarded", b"x-forwarded-for", b"x-real-ip")
_LARGE_BODY_BYTES = 1 << 13


def is_loopback_host(host: str) -> bool:
    """Return whether ``host`` is ``localhost`` or a loopback address."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def get_route_path(scope: Scope) -> str:
    """Return the path of a request, without the prefix at which the application is mounted."""
    path: str = scope["path"]
    return path.removeprefix(scope.get("root_path", "").rstrip("/"))


class AccessMiddleware:
    """Requires the API key, or else a local request, and limits the body's size and read time.

    Large requests are serialised, so a small one waits for at most one step of one of them.
    """

    def __init__(self, app: ASGIApp, api_key: str | None) -> None:
        self._app = app
        self._key = api_key.encode() if api_key else None
        self._large_request_lock = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        if error_response := self._authorise(scope, headers):
            return await error_response(scope, receive, send)
        if scope["method"] == "GET":
            return await self._app(scope, receive, send)
        try:
            async with asyncio.timeout(READ_TIMEOUT):
                body = await _read_body(receive)
        except TimeoutError:
            error_response = build_error_response(
                408, "body", f"the body was not received within {READ_TIMEOUT} s"
            )
            error_response.headers["Connection"] = "close"
            return await error_response(scope, receive, send)
        if len(body) > MAX_BODY_BYTES:
            error_response = build_error_response(
                413, "body", f"the body exceeds {MAX_BODY_BYTES:,} bytes"
            )
            return await error_response(scope, receive, send)

        async def replay_body() -> Message:
            return {"type": "http.request", "body": body}

        if len(body) <= _LARGE_BODY_BYTES:
            return await self._app(scope, replay_body, send)
        messages: list[Message] = []

        async def buffer_message(message: Message) -> None:  # so that a slow reader holds no lock
            messages.append(message)

        try:
            async with self._large_request_lock:
                await self._app(scope, replay_body, buffer_message)
        finally:
            for message in messages:
                await send(message)

    def _authorise(self, scope: Scope, headers: dict[bytes, bytes]) -> JSONResponse | None:
        if self._key:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            bearer = token.strip() if scheme.lower() == b"bearer" else scheme + token
            client_key = headers.get(b"x-api-key") or bearer
            if get_route_path(scope) in _PUBLIC_PATHS or hmac.compare_digest(client_key, self._key):
                return None
            return build_error_response(401, KEY_HEADER, "the API key is missing or wrong")
        # Prevents DNS rebinding, in which a web page resolves its host name to a loopback address.
        if not _is_local_host_header(headers.get(b"host", b"")):
            return build_error_response(403, "Host", "without an API key, only localhost is served")
        # A remote client can send any Host, and so can a proxy on its behalf.
        client_host = (scope.get("client") or [""])[0]
        if not headers.keys().isdisjoint(_PROXY_HEADERS) or _is_remote_address(client_host):
            return build_error_response(
                403, KEY_HEADER, "a remote or proxied request needs an API key"
            )
        return None


class FastPathMiddleware:
    """Offers the JSON body of each POST to ``path`` to ``respond``, which may return None.

    That skips FastAPI's routing and dependency resolution, which cost as much as a top-10 list.
    It must follow `AccessMiddleware`, whose ``receive`` returns the whole body each time.
    """

    def __init__(
        self, app: ASGIApp, path: str, respond: Callable[[bytes], Awaitable[Response | None]]
    ) -> None:
        self._app, self._path, self._respond = app, path, respond

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = None
        if scope.get("method") == "POST" and get_route_path(scope) == self._path:
            content_type = dict(scope["headers"]).get(b"content-type", b"")
            if content_type.partition(b";")[0] == b"application/json":
                response = await self._respond((await receive())["body"])
        await (response or self._app)(scope, receive, send)


@lru_cache(16)
def _is_remote_address(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:  # a Unix socket, or a test client
        return False
    return not address.is_loopback


async def _read_body(receive: Receive) -> bytes:
    """Read the body, stopping once it exceeds `MAX_BODY_BYTES`."""
    body = bytearray()
    while True:
        message = await receive()
        body += message.get("body", b"")
        if not message.get("more_body") or len(body) > MAX_BODY_BYTES:
            return bytes(body)


@lru_cache(16)
def _is_local_host_header(host: bytes) -> bool:
    try:
        return is_loopback_host(urlsplit(b"//" + host).hostname.decode())  # type: ignore[union-attr]
    except ValueError, AttributeError:
        return False
