"""The socket that the preview listens on."""

import errno
import ipaddress
import socket
from collections.abc import Callable
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import URL
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ...core.errors import InputError
from ..view import View
from .routes import Routes


def serve(
    look: Callable[[], View],
    progress: Callable[[], dict[str, Any]],
    host: str,
    port: int,
    ready: Callable[[str], None],
) -> None:
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        name = f"[{host}]" if ":" in host else host
        names = {"localhost", address, host} if ipaddress.ip_address(address).is_loopback else None
        routes = Routes(look, progress)
        routes.pool.submit(lambda: look().bounds).result()
        app = _only_as(names, Starlette(routes=routes.table()))
        ready(f"http://{name}:{port}/")
        config = uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([listener])


def _only_as(names: set[str] | None, app: ASGIApp) -> ASGIApp:
    """On loopback, a request under another name comes from a site that rebound its own to here."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        foreign = names and scope["type"] == "http" and URL(scope=scope).hostname not in names
        await (PlainTextResponse("Unknown host name.", 400) if foreign else app)(
            scope, receive, send
        )

    return guarded


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(
                f"Port {port} is in use. Name another with `--port`, or 0 for any free one."
            ) from None
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(
            f"Cannot listen on {host}:{port}: {cause}. Check `--host` and `--port`."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
