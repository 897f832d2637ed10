"""What planning a job must know of a family of networks. It needs no torch."""

from ...core.classes import BASE_CLASSES, CLASSES
from ..bundle import Family


def output_classes(family: Family) -> tuple[str, ...]:
    """Return the names of the classes that a new network of a family has outputs for.

    A U-Net maps every class. The other family draws its map in three inks, which the base classes
    use up.
    """
    if family == "unet":
        return tuple(CLASSES)
    return tuple(feature_class.name for feature_class in BASE_CLASSES)
