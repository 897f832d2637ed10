"""The base of the values that a plan is made of, and their digests."""

import json
from typing import Any, Self

from pydantic import BaseModel
from pydantic_core import to_json

from ...core.files import key
from ...core.lazy import cached_property


class Value(BaseModel, frozen=True, ignored_types=(cached_property,)):
    """An immutable value that `plan.json` stores, and that caches what it derives."""

    def replace(self, **fields: Any) -> Self:
        """Return the value with some fields replaced, and with nothing cached."""
        return type(self)(
            **{name: getattr(self, name) for name in type(self).model_fields} | fields
        )


def digest_of(*values: Any) -> str:
    """Return a digest of some values that storing them does not change: 1 counts as 1.0."""
    return key(json.loads(to_json(values), parse_int=float))
