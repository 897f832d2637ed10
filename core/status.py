"""What mending can say of a feature."""

from enum import StrEnum


class Status(StrEnum):
    """A feature's fate. The values are on disk and in every export."""

    KEPT = "kept"
    """A label that lies where the imagery shows it."""
    MOVED = "moved"
    """A label whose offset is over the job's `moved_over_m`."""
    ADDED = "added"
    """A detection that no label covers."""
    UNSEEN = "unseen"
    """A label that the imagery does not show. It stays in the map."""
