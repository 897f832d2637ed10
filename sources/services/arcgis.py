"""What ArcGIS's REST services share: their addresses, errors and spatial references."""

import re
from typing import Any, NamedTuple

from pyproj import CRS
from pyproj.exceptions import CRSError

from ...core.errors import InputError
from .addresses import Address
from .web import TransientError, request, retrying

ADDRESS = re.compile(
    r"(?P<root>.*?/(?P<name>[^/]+)/(?P<kind>Image|Map|Feature)Server)(?:/(?P<layer>\d+))?"
    r"(?:/(?:query|export|exportImage))?/?",
    re.IGNORECASE,
)
KEPT = "token", "where", "layers", "time", "renderingrule", "mosaicrule", "bandids"
"""The parameters of a copied address that still bear on what is asked for."""
REFUSALS = 401, 403, 404, 498, 499
"""The codes of the errors that another attempt would meet too."""


class Service(NamedTuple):
    """An ArcGIS service.

    Attributes:
        root: Its address, up to `FeatureServer` or the like.
        name: Its name.
        kind: `image`, `map` or `feature`.
        layer: The number of the layer that the user's address names, or "".
    """

    root: Address
    name: str
    kind: str
    layer: str

    @classmethod
    def of(cls, address: Address) -> "Service | None":
        """Return the service at an address, if it is ArcGIS's."""
        if not (parts := ADDRESS.fullmatch(address.base)):
            return None
        kept = tuple(pair for pair in address.parameters if pair[0].lower() in KEPT and pair[1])
        root = Address(parts["root"], kept)
        return cls(root, Address(parts["name"]).path, parts["kind"].lower(), parts["layer"] or "")

    def below(self, path: str) -> Address:
        """Return the address of a resource, such as `/0/query`."""
        return self.root.at(self.root.base + path)

    def ask(self, path: str = "", **parameters: Any) -> dict[str, Any]:
        """Return a resource as JSON."""
        address = self.below(path).asking(**parameters, f="json")

        def attempt() -> dict[str, Any]:
            reply = request("GET", str(address)).json()
            raise_error(reply, address)
            return reply

        return retrying(self.below(path).shown, attempt)


def raise_error(reply: dict[str, Any], address: Address) -> None:
    """Raise the error that a JSON reply holds, if any. ArcGIS sends those with HTTP 200."""
    if not isinstance(error := reply.get("error"), dict):
        return
    cause = address.quoting(f"error {error.get('code')}, {error.get('message')}").rstrip(".")
    if error.get("code") in REFUSALS:
        raise InputError(
            f"{Address(address.base).shown} answered {cause}. "
            "Check the address. If it needs a token, add one like `?token=…`."
        )
    raise TransientError(cause)


def crs_of(reference: dict[str, Any]) -> str | None:
    """Return the CRS of a `spatialReference`, or None if PROJ does not know it."""
    code = reference.get("latestWkid") or reference.get("wkid")
    for name in f"EPSG:{code}", f"ESRI:{code}", reference.get("wkt", ""):
        try:
            return CRS(name).to_string()
        except CRSError:
            continue
    return None
