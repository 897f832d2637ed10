"""Keeping secrets in: an address's token and password, and a database's connection string."""

import re
from typing import Any

from .errors import InputError

HIDDEN = "[hidden]"
QUERY = re.compile(r"""((?:://|/vsi)[^\s?]*\?)([^\s'"]*[^\s'".,:)])""")
PUBLIC = re.compile(
    r"""(?:service|request|version|map|layers?|styles?|format|transparent|[cs]rs|bbox|width|height
        |time|tilematrix(?:set)?|tilerow|tilecol|typenames?|[xyzf]|size|bboxsr|imagesr|blanktile
        |compression|interpolation|renderingrule|mosaicrule|bandids|where
    )=(?!.*(?:@|%40|password)).*""",
    re.IGNORECASE | re.VERBOSE,
)
"""The parameters that say what a map service is asked for. Any other may be a secret."""
PASSWORD = re.compile(r"(://)[^\s/]+(?=@)")
KEY_IN_PATH = re.compile(
    r"""(?<=/apikey/)[^\s/?'"]+
    | (?<=/)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=/(?:wms|wmts|tms)\b)""",
    re.IGNORECASE | re.VERBOSE,
)
"""Where vendors of imagery put a customer's key: after `apikey/`, or as a GUID before `/wms`."""
CONNECTION = re.compile(
    r"""(?:
        \b(?:pgb?|mysql|mssql|odbc|oci|georaster|hana|idb|sde|jdbc):(?=\S|\s+\w+\s*=)
        | \b(?:postgres(?:ql)?|postgis|mariadb|mysql|mssql|sqlserver|oracle|mongodb)(?:\+\w+)?:/
        | (?:password|passwd|\bpwd)\s*=
    ).*""",
    re.IGNORECASE | re.VERBOSE,
)
"""GDAL's prefix for a database, a database's URL or a password, with the rest of its line.

Each database quotes in its own way, so nothing short of the line's end is sure to be past it.
"""
LOGIN = re.compile(
    r"""(?:^|[\s;])(?:host(?:addr)?|dbname|database|service|server|dsn|uid|user)\s*=[^/\\]*$
    | ^[^\s/\\:@]+:(?![/\\])\S+@""",
    re.IGNORECASE | re.VERBOSE,
)
"""A connection string with none of those, such as `host=db user=ann` or `ann:secret@db`."""
ADDRESS = re.compile(r"(?:https?|ftp|s3|gs|az)://|/vsi", re.IGNORECASE)
"""The start of the address of a file, whose query may name a password."""


def redact(value: Any) -> Any:
    """Return text, or any JSON value, with the secrets of addresses and databases hidden."""
    if isinstance(value, dict):
        return {redact(name): redact(item) for name, item in value.items()}
    if isinstance(value, list):
        return [redact(item) for item in value]
    if isinstance(value, str):
        value = PASSWORD.sub(rf"\1{HIDDEN}", QUERY.sub(_public_query, value))
        return CONNECTION.sub(HIDDEN, KEY_IN_PATH.sub(HIDDEN, value) if "://" in value else value)
    return value


def _public_query(address: re.Match[str]) -> str:
    """Return a match of `QUERY` with one `HIDDEN` for all parameters that are not `PUBLIC`."""
    parameters = address[2].split("&")
    public = [one for one in parameters if PUBLIC.fullmatch(one) or not one]
    return address[1] + "&".join(public + [HIDDEN] * (public != parameters))


def refuse_connection(source: object, name: str) -> None:
    """Raise `InputError` if a source is a database's connection string, without quoting it.

    Args:
        source: What the user gave in place of a file, an address or a place name.
        name: The setting that holds it, for the message.
    """
    text = str(source).strip()
    if not ADDRESS.match(text) and (CONNECTION.search(text) or LOGIN.search(text)):
        raise InputError(
            f"`{name}` is a database's connection string, and only labels are read from a "
            "database, which must be PostGIS. Save the data as a file, with `ogr2ogr` or "
            "`gdal_translate`, and give that."
        )
