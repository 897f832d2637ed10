"""Choosing a job's recipe: the classes, the mapped ground and the training."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...core.errors import InputError
from ...models.bundle import Bundle
from ...pipeline.survey.forms import fitted
from ...tiling.grid import steady_wkt
from ..jobs.plan import Plan
from ..jobs.recipe import UNPAIRED_ALONE
from . import schedule
from .orientation import with_views
from .survey import LabelSample, mapped_ground, validation_cell_m

log = logging.getLogger("mapmend")


def with_recipe(plan: Plan, amounts: schedule.Amounts | None, sample: LabelSample | None) -> Plan:
    """Return a plan with the recipe that its labels allow.

    Args:
        plan: Its recipe has only the network, the first weights and the reviewed features.
        amounts: What the labels hold, or None if they are not counted yet.
        sample: Some of the labels, if they are counted.
    """
    job, known, resolution = plan.job, plan.labels.classes, plan.site.grid.resolution
    init = Bundle.read(Path(job.init)) if job.init else None
    assumed = schedule.fewest_labels(known) if amounts is None else amounts
    is_adapting = _is_adapting(plan, init)
    learning = job.replace(steps=0) if is_adapting else job
    classes, trains = schedule.choose_classes(
        learning, known, init, assumed, plan.training_in_words
    )
    if init and trains and not init.paired:
        log.info("The `--init` model was trained `--unpaired`. This job trains it on your labels.")
    if init and not trains and resolution != init.resolution:
        raise InputError(
            f"The bundle {job.init} was trained at {init.resolution} m, and is used as it is. "
            "Leave `--resolution` out, or train it further on labels."
        )
    zoom = schedule.choose_zoom(job, plan.recipe.bundle, is_adapting)
    bundle = plan.recipe.bundle.model_copy(update={"classes": classes, "zoom": zoom})
    if sample and not init:
        polygons = sample.polygons(known)
        tuned = {one: fitted(one, polygons[one], resolution) for one in polygons}
        bundle = bundle.with_classes([tuned.get(one, one) for one in known])
    mapped = _mapped(plan, bundle.trained_classes, sample) if sample and plan.site.scenes else {}
    areas = {name: (ground & plan.training.teaching).area for name, ground in mapped.items()}
    pixels = max(areas.get(name, plan.training.ground.area) for name in classes) / resolution**2
    # Where the labels cover all ground, the region that is trained on stands for all that may be.
    stands_for = pixels if mapped else plan.trainable.ground.area / resolution**2
    steps = schedule.choose_steps(job, pixels, stands_for, bool(mapped))
    first_steps = schedule.choose_first_steps(job, steps, pixels, zoom)
    recipe = plan.recipe.replace(
        bundle=bundle,
        is_surveyed=amounts is not None,
        steps=steps if trains else 0,
        first_steps=first_steps if trains and not mapped else None,
        most_steps=schedule.choose_most_steps(job, pixels, zoom) if trains else (0, 0),
        plants_faults=bool(job.rounds) and not job.later and not mapped,
        augmentation=schedule.choose_augmentation(job, steps, pixels, bool(mapped)),
        validation_cell_m=validation_cell_m(min(areas.values(), default=np.inf)),
        mapped_wkt={name: steady_wkt(ground, 2) for name, ground in mapped.items()},
    )
    if is_adapting:
        steps = job.steps or schedule.ADAPTING_STEPS
        ground = plan.training.ground.area / resolution**2
        recipe = recipe.replace(
            is_adapting=True,
            steps=steps,
            plants_faults=False,
            validation_cell_m=validation_cell_m(plan.training.ground.area),
            augmentation=schedule.choose_adapting_augmentation(job, steps, ground),
        )
    plan = plan.replace(recipe=recipe)
    return plan if trains or amounts is None else plan.replace(recipe=with_views(plan))


def _is_adapting(plan: Plan, init: Bundle | None) -> bool:
    """Return whether a job adapts its `init` model without labels. Refuse one that cannot."""
    if plan.job.paired or plan.job.steps == 0:
        return False
    if not init:
        raise InputError(UNPAIRED_ALONE)
    if plan.job.learn_from:
        raise InputError(
            "`--unpaired` trains on no labels and no review. Leave `--learn-from` out."
        )
    if plan.streaming and not plan.job.has_labels:
        raise InputError(
            "A job without labels cannot both stream and adapt. Adapt the model on a smaller "
            "`--area`, and give it to `mapmend predict`."
        )
    return True


def _mapped(
    plan: Plan, classes: Sequence[FeatureClass], sample: LabelSample
) -> dict[str, shapely.Geometry]:
    """Return, by class name, the ground of the labels that cover only a part of the imagery."""
    told = None if plan.trainable.is_whole else plan.trainable.teaching
    grounds = {
        one.name: mapped_ground(one, sample.members(one), plan.photos[0], told)
        for one in classes
        if one.name in sample.whole
    }
    return {name: ground for name, ground in grounds.items() if ground}
