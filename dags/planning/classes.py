"""The classes of a job: buildings and roads, and the user's own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...core.classes import CLASSES, FeatureClass, own_class
from ...core.errors import InputError
from ...models.bundle import Bundle
from ...models.networks.families import output_classes
from ...sources.formats.layer import Layer
from ...sources.layers.choice import LayerChoice
from ...sources.layers.own import geometry_of, own_choice, own_layers
from ..jobs.job import Job


def own_classes(
    job: Job, files: Mapping[str, Sequence[Path]]
) -> tuple[list[FeatureClass], list[LayerChoice]]:
    """Return the classes that a job declares, and what becomes of the layers of their files.

    Args:
        job: The settings.
        files: Those of each class, by its name.
    """
    classes, taken = [], dict[Layer, Layer]()
    for number, (name, declared) in enumerate(job.classes.items()):
        layers = own_layers(name, files[name], job.layer)
        geometry = geometry_of(name, layers)
        classes.append(own_class(name, geometry, number, declared.tag, declared.width_m))
        for layer in layers:
            first = taken.setdefault(replace(layer, own_class=""), layer).own_class
            if first != name:
                raise InputError(
                    f"Both `{first}` and `{name}` would read {layer}. Give each its own."
                )
    return classes, [*map(own_choice, taken.values())]


def with_classes(
    bundle: Bundle, job: Job, own: Sequence[FeatureClass], earlier: Bundle | None
) -> Bundle:
    """Return a new network with outputs for a job's classes, or check that a trained one has them.

    Args:
        bundle: The network's description.
        job: The settings.
        own: The classes that it declares.
        earlier: The network of the plan that the run folder holds, if any.
    """
    if job.init:
        _require_outputs(bundle, job, own)
        return bundle
    if own and bundle.architecture == "cyclegan":
        raise InputError("A CycleGAN draws only buildings and roads. Leave `--model` out.")
    names = output_classes(bundle.architecture) if job.labels else ()
    if names and earlier and earlier.architecture == bundle.architecture:
        # A built-in class that was added since would else make it another job.
        names = tuple(one.name for one in earlier.feature_classes if not one.is_own) or names
    return bundle.with_classes([*(CLASSES[name] for name in names), *own])


def _require_outputs(bundle: Bundle, job: Job, own: Sequence[FeatureClass]) -> None:
    has = {(one.name, one.geometry) for one in bundle.feature_classes}
    lacking = [one.layer for one in own if (one.name, one.geometry) not in has]
    if job.labels and not any(one.is_base for one in bundle.feature_classes):
        lacking.append("buildings and roads")
    if lacking:
        layers = ", ".join(one.layer for one in bundle.feature_classes)
        raise InputError(
            f"The bundle {job.init} has outputs for {layers}, and none for such {lacking[0]}. "
            "Leave `--init` out, or name the class as the bundle does."
        )
