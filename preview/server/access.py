"""Who is answered: every request must have the server's secret in its query, as `token`.

No cookie stands in for it, because a browser sends a host's cookies to all of its ports.
The page keeps it in the storage of its own origin, for links from an exported table.
"""

import os
import secrets
from dataclasses import dataclass
from urllib.parse import quote

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

TOKEN = "token"
"""The secret's name in a query."""
REFUSAL = "The token is missing or out of date. Open the address that mapmend printed last."
REMINDER = f"""<!doctype html><title>mapmend</title><link rel="icon" href="data:,">
<p>{REFUSAL}</p><script>
const [token, url] = [localStorage.getItem("{TOKEN}"), new URL(location)];
url.searchParams.set("{TOKEN}", token);
if (token) location.replace(url);
</script>"""
"""The refusal of a link without the secret. A browser that has had the page open goes on to it."""


def choose_secret() -> str:
    """Return `MAPMEND_TOKEN`, or 128 random bits if that is unset or empty."""
    return os.environ.get("MAPMEND_TOKEN") or secrets.token_hex(16)


def secret_query(secret: str) -> str:
    """Return the query that carries a secret, such as `?token=a%26b` for `a&b`."""
    return f"?{TOKEN}={quote(secret, safe='')}"


@dataclass
class Guard:
    """An ASGI app that passes on only the requests that have the secret.

    Its replies tell the browser to send no `Referer`, which would hold the secret.

    Attributes:
        app: The app that answers those requests.
        secret: The value that `token` must have.
        hosts: The host names that are answered, or None for all. On loopback, a request for any
            other comes from a site that has pointed its name here (DNS rebinding).
    """

    app: ASGIApp
    secret: str
    hosts: set[str] | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer or refuse one HTTP request."""

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Referrer-Policy"] = "no-referrer"
            await send(message)

        await (self._refusal(Request(scope)) or self.app)(scope, receive, send_with_policy)

    def _refusal(self, request: Request) -> Response | None:
        sent = request.query_params.get(TOKEN, "")
        if not secrets.compare_digest(sent.encode(), self.secret.encode()):
            is_link = request.url.path == "/" and TOKEN not in request.query_params
            return HTMLResponse(REMINDER, 403) if is_link else PlainTextResponse(REFUSAL, 403)
        if self.hosts and request.url.hostname not in self.hosts:
            return PlainTextResponse("Unknown host name.", 400)
        return None


def require_own_page(request: Request, run: str) -> None:
    """Refuse a post from another site's page, or from a tab that shows another folder.

    Both can have the secret: an editor such as iD is given it for the tiles, and `MAPMEND_TOKEN`
    outlasts a server.

    Args:
        request: The post. A page names what it shows as `run` in the query.
        run: The digest of the folder that is served.
    """
    origin = str(request.base_url).rstrip("/")
    if request.headers.get("Origin", origin) != origin:
        raise HTTPException(403, "Only mapmend's own page can save.")
    if request.query_params.get("run", run) != run:
        raise HTTPException(409, "The server now shows another run. Reload the page.")
