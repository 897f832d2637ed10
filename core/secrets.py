"""Hiding tokens. An address's query or password may be one, so neither is written anywhere."""

import re
from typing import Any

HIDDEN = "[hidden]"
QUERY = re.compile(r"""((?:://|/vsi)[^\s?]*\?)[^\s'"]*[^\s'".,:)]""")
PASSWORD = re.compile(r"(://)[^\s/]+(?=@)")


def redact(value: Any) -> Any:
    """Return text, or any JSON value, with the query and password of every address hidden."""
    if isinstance(value, dict):
        return {redact(name): redact(item) for name, item in value.items()}
    if isinstance(value, list):
        return [redact(item) for item in value]
    if isinstance(value, str):
        return PASSWORD.sub(rf"\1{HIDDEN}", QUERY.sub(rf"\1{HIDDEN}", value))
    return value
