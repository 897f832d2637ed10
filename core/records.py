"""The typed JSON that stages hand to each other."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from .files import read_json, sealed, write_json


class JsonModel(BaseModel, frozen=True, populate_by_name=True, defer_build=True):
    """An immutable value that is stored as JSON.

    A field that is added needs a default, or a migration, because stored files lack it.
    """

    @classmethod
    def read(cls, path: Path) -> Self:
        """Return the value that a JSON file holds. Members that begin with `_` are no fields."""
        members = read_json(path)
        return cls.model_validate({name: members[name] for name in members if name[0] != "_"})

    def write(self, path: Path) -> None:
        """Write the value to a JSON file, atomically and sealed."""
        write_json(path, sealed(self.to_json()))

    def to_json(self) -> dict[str, Any]:
        """Return the fields that were set, under their stored names, as plain JSON values."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


class Record(JsonModel, frozen=True):
    """What a task reports of its work. A stage with more to say extends it."""

    seconds: float = 0
    """How long the task took."""
    files: dict[str, int] = Field({}, exclude=True)
    """The size of each file that the task wrote, by its path in the stage's folder.

    The executor stores and checks it. It is left out of whatever a stage makes of its records.
    """
