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


class Proposal(StrEnum):
    """A change that is only proposed. Each value but `CANDIDATE` is the `kind` of a reshape."""

    CANDIDATE = "candidate"
    """A detection that is not mapped, and not sure enough to be added."""
    EXTENDED = "extended"
    REDUCED = "reduced"
    SPLIT = "split"
    """The label draws several buildings as one."""


class Obstacle(StrEnum):
    """Why the photo cannot tell whether a label is right. The label is kept, and not `unseen`."""

    NO_DATA = "no_data"
    NEWER = "newer"
    """The feature is known to be newer than the photo, which shows other ground in its place."""
    TOO_SMALL = "too_small"
    SHADOW = "shadow"
    CANOPY = "canopy"
    CLOUD = "cloud"
    """Only a comparison of two photos tells it from a bright roof."""


class Change(StrEnum):
    """What became of a feature between two photos. The values are on disk and in every export."""

    NEW = "new"
    GONE = "gone"
    RESHAPED = "reshaped"
    SAME = "same"
    UNSURE = "unsure"
    """One of the photos does not show its ground, or they do not tell."""
