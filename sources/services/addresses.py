"""The addresses of map services, as users copy them from a browser or from QGIS."""

import re
import shlex
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from ...core.errors import InputError
from ...core.files import key
from ...core.secrets import HIDDEN, PUBLIC, redact

QGIS_SOURCE = re.compile(r"(?=[\w:-]+=).*\burl='?https?(?::|%3a)", re.IGNORECASE)
"""What QGIS shows as a layer's source, such as `crs=EPSG:3857&layers=ortho&url=https://…`."""
QGIS_SETTINGS = {"layers", "styles", "format", "crs", "tilematrixset", "typename"}
"""Those of its settings that are also parameters of the service."""
CREDENTIALS = "token", "access_token", "apikey", "api_key", "authkey", "subscription-key", "sig"
"""Parameters that are renewed, and change nothing in a reply."""
LISTED = 40
"""The most names in a message."""


@dataclass(frozen=True)
class Address:
    """A web address. Its parameters are named in any letter case, as OGC's and ArcGIS's are."""

    base: str
    parameters: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, url: str) -> "Address":
        """Return an address taken apart."""
        base, _, query = url.partition("#")[0].partition("?")
        return cls(base, tuple(parse_qsl(query, keep_blank_values=True)))

    def __getitem__(self, name: str) -> str:
        """Return the value of a parameter that is named in lower case, or ""."""
        return next((value for one, value in self.parameters if one.lower() == name), "")

    def __str__(self) -> str:
        query = urlencode(self.parameters, safe="{}:,/", quote_via=quote)
        return f"{self.base}?{query}" if query else self.base

    @property
    def path(self) -> str:
        """The path, without a slash at its end."""
        return unquote(urlsplit(self.base).path).rstrip("/")

    @property
    def shown(self) -> str:
        """The address without its secrets, for a message."""
        return redact(str(self))

    @property
    def identity(self) -> str:
        """A digest of what is asked for, which outlasts a renewed token."""
        return key(str(self.without(*CREDENTIALS)))

    def quoting(self, message: str) -> str:
        """Return a server's message without the secrets of this address, which it may repeat."""
        for name, value in self.parameters:
            if len(value) > 3 and not PUBLIC.fullmatch(f"{name}={value}"):
                message = message.replace(value, HIDDEN).replace(quote(value, ""), HIDDEN)
        return redact(message)

    def without(self, *names: str) -> "Address":
        """Return the address less some parameters, which are named in lower case."""
        kept = (pair for pair in self.parameters if pair[0].lower() not in names)
        return Address(self.base, tuple(kept))

    def asking(self, **parameters: Any) -> "Address":
        """Return the address with some parameters added or replaced."""
        kept = self.without(*map(str.lower, parameters)).parameters
        return Address(self.base, (*kept, *((name, str(one)) for name, one in parameters.items())))

    def at(self, base: str) -> "Address":
        """Return the same parameters at another base."""
        return Address(base, self.parameters)

    def following(self, link: str) -> "Address":
        """Return a link that the service gave, with all that it lacks of this address's own.

        Servers leave a token, a password or a filter out of their links. Another host gets none.
        """
        ours, theirs, linked = urlsplit(self.base), urlsplit(link), Address.of(link)
        if (ours.hostname, ours.port) != (theirs.hostname, theirs.port):
            return linked
        base = f"{ours.scheme}://{ours.netloc}{theirs.path}"
        lacking = self.without(*(name.lower() for name, _ in linked.parameters))
        return Address(base, (*linked.parameters, *lacking.parameters))


def plain_address(source: str) -> str:
    """Return QGIS's source of a layer as a web address. Any other source stays as it is."""
    if not QGIS_SOURCE.match(source := source.strip() if "url=" in source else source):
        return source
    pairs = parse_qsl(source.replace("+", "%2B"))
    with suppress(ValueError):  # a stray quotation mark leaves it as it is
        if "url='" in source:
            words, *sql = re.split(r"\s(?=sql=)", source, maxsplit=1)  # that is last, and unquoted
            pairs = [word.partition("=")[::2] for word in shlex.split(words) + sql]
    settings = {name.lower(): value for name, value in pairs if value}
    address = Address.of(settings.get("url", source))
    if "layers" in settings:
        for name in {"layers", "styles"} & {*settings}:  # each layer repeats them
            settings[name] = ",".join(value for one, value in pairs if one.lower() == name)
    if "layer" in settings and address.path.endswith("/MapServer"):
        address = address.at(f"{address.base.rstrip('/')}/{settings['layer']}")
    if "sql" in settings:
        if not re.search(r"/(?:Feature|Map)Server/\d+$", address.path):
            raise InputError(
                f"QGIS's filter on {address.shown} cannot be passed to that service. Take `sql=` "
                "out of the source, or save the filtered layer as a GeoPackage."
            )
        address = address.asking(where=settings["sql"])
    if "username" in settings:
        login = ":".join(quote(settings.get(name, ""), "") for name in ("username", "password"))
        address = address.at(address.base.replace("://", f"://{login}@", 1))
    if "tilematrixset" in settings:
        address = address.asking(service="WMTS")
    elif "layers" in settings:
        address = address.asking(service="WMS")
    elif "typename" in settings and settings.get("version", "").upper() == "OGC_API_FEATURES":
        return str(address.at(f"{address.base.rstrip('/')}/collections/{settings['typename']}"))
    elif "typename" in settings:
        address = address.asking(service="WFS")
    else:
        return str(address)
    return str(
        address.asking(
            **{name: settings[name] for name in sorted(QGIS_SETTINGS) if name in settings}
        )
    )


def chosen_layer(address: Address, named: str, offered: Collection[str], parameter: str) -> str:
    """Return the layer that an address names, or its service's only one. Else raise `InputError`.

    Args:
        address: For the message.
        named: The layer that it names, or "".
        offered: The service's layers.
        parameter: The one that names a layer.
    """
    if named in offered or (not named and len(offered) == 1):
        return named or next(iter(offered))
    cause = f"has no layer {named}" if named else "names no layer"
    raise InputError(
        f"{address.shown} {cause}. The service has {', '.join([*offered][:LISTED]) or 'none'}. "
        f"Name one in the address, like `?{parameter}=NAME`."
    )
