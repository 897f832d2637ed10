"""What OGC's services WMS, WMTS and WFS share: their capabilities, errors and order of axes."""

import re
from collections.abc import Callable
from typing import TypeVar
from xml.etree import ElementTree

from pyproj import CRS

from ...core.errors import InputError
from .addresses import Address
from .web import TransientError, request, retrying

EXCEPTION = re.compile(rb"<(?:\w+:)?(?:Service)?ExceptionReport\b")
"""The root of a reply that is an error, whatever its HTTP status."""
T = TypeVar("T")


def exception_in(reply: bytes) -> str | None:
    """Return the message of a reply that is an exception report, or None."""
    if not EXCEPTION.search(reply[:2000]):
        return None
    return " ".join(re.sub(r"<[^>]*>", " ", reply.decode(errors="replace")).split())[:300]


def document(address: Address) -> bytes:
    """Return a whole XML reply. Raise `InputError` if the service refuses the request."""

    def attempt() -> bytes:
        reply = request("GET", str(address), taken=[400])
        if cause := exception_in(reply.content):
            if reply.ok and address["request"] == "GetFeature":
                raise TransientError(address.quoting(cause))
            raise InputError(
                f"{address.shown} answered: {address.quoting(cause).rstrip('.')}. "
                "Check the address."
            )
        try:
            ElementTree.fromstring(reply.content)
        except ElementTree.ParseError:
            if not reply.ok or "html" in reply.headers.get("Content-Type", ""):
                raise _no_service(address) from None
            raise TransientError("the reply is not whole XML") from None
        return reply.content

    return retrying(str(address), attempt)


def capabilities(address: Address, parse: Callable[[bytes, str], T]) -> T:
    """Return what `parse` makes of the capabilities at an address, and of their version."""
    xml = document(address.asking(request="GetCapabilities"))
    try:
        return parse(xml, ElementTree.fromstring(xml).get("version", ""))
    except (AttributeError, KeyError, TypeError, ValueError, NotImplementedError):
        raise _no_service(address) from None


def is_northing_first(crs: str) -> bool:
    """Return whether a CRS officially has y before x, as EPSG:4326 has latitude first."""
    return CRS(crs).axis_info[0].direction in ("north", "south")


def _no_service(address: Address) -> InputError:
    return InputError(
        f"{address.shown} does not answer as a {address['service']} does. Check the address."
    )
