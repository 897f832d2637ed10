"""The socket that the preview listens on."""

import errno
import ipaddress
import socket
from collections.abc import Callable, Sequence

import uvicorn
from starlette.applications import Starlette
from starlette.routing import BaseRoute

from ...core.errors import InputError
from .access import Guard, choose_secret, secret_query


def serve(routes: Sequence[BaseRoute], host: str, port: int, ready: Callable[[str], None]) -> None:
    """Serve a page and its tiles to whoever has the secret, until the process is interrupted.

    Args:
        routes: What each address answers.
        host: The name or address to listen on.
        port: The port to listen on, or 0 for any free one.
        ready: Is called with the page's URL, which holds the secret, once the socket listens.

    Raises:
        InputError: If it cannot listen there.
    """
    with _listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        is_loopback = ipaddress.ip_address(address).is_loopback
        hosts = {"localhost", address, host} if is_loopback else None
        app = Guard(Starlette(routes=routes), choose_secret(), hosts)
        name = f"[{host}]" if ":" in host else host
        ready(f"http://{name}:{port}/{secret_query(app.secret)}")
        config = uvicorn.Config(
            app, lifespan="off", ws="none", log_level="error", timeout_graceful_shutdown=2
        )
        uvicorn.Server(config).run([listener])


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
