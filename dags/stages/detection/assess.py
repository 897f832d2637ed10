"""Finding out whether a round's model has learned anything."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from ....core.records import Record
from ....models.bundle import Bundle
from ....pipeline.skill import LEAST_SKILL, pixel_counts, skill
from ....pipeline.targets import MAPPED_WITHIN_M, make_targets
from ...executor.stage import Halo, Stage
from ...jobs.recipe import FEWEST_STEPS
from ..inputs.imagery import Imagery
from ..inputs.labels import TileLabels
from ..inputs.shift import FindShift
from .predict import Predict

ASSESSED_BLOCKS = 16
"""At most so many blocks, spread over the labels that may be learnt from, are measured."""


class SkillRecord(Record, frozen=True):
    """The model's skill at each class that has enough labels to tell."""

    skill: dict[str, float]


@dataclass(frozen=True, eq=False)
class Assess(Stage[SkillRecord]):
    """Compares a network's probabilities with the labels as given, in one task.

    It needs neither training nor validation cells, so an `init` model and a small area will do.
    """

    photo: Annotated[Imagery, Halo()]
    probabilities: Annotated[Predict, Halo()]
    labels: TileLabels
    shift: FindShift

    name, action, record_type = "skill", "assess", SkillRecord

    @property
    def blocks(self) -> Sequence[None]:
        """One task, if there are labels."""
        return self.labels.blocks

    def task(self, block: None) -> SkillRecord:
        """Measure each class on some of the blocks."""
        grid, region, shift = self.grid, self.region, self.shift.value
        bundle, blocks = self.probabilities.bundle, self.labels.blocks_in(region)
        counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(4, int))
        for one in blocks[:: len(blocks) // ASSESSED_BLOCKS + 1]:
            labels = region.marking(self.labels.store).around(one, grid.pixels(MAPPED_WITHIN_M))
            labels, mapped = shift.applied(labels[labels.teaches]), region.mapped_at(shift)
            target, weight = make_targets(
                labels, bundle, self.photo.pixels, one, region.teaching, mapped
            )
            probabilities = self.probabilities.pixels.read(grid.box(one))
            for feature_class in bundle.trained_classes:
                plane = bundle.planes(feature_class)[0]
                detected = probabilities[plane] > 255 * bundle.threshold(feature_class)
                counts[feature_class.name] += pixel_counts(
                    detected, target[plane], weight[plane], grid.resolution
                )
        skills = {name: skill(total, grid.resolution) for name, total in counts.items()}
        return SkillRecord(skill={name: j for name, j in skills.items() if j is not None})

    @property
    def skill(self) -> dict[str, float]:
        """By class, from about 0 for none to 1. Empty until it is measured."""
        return summary.skill if (summary := self.summary) else {}

    @property
    def unlearned(self) -> list[str]:
        """The names of the classes that the model cannot tell from the ground around them."""
        return [name for name, value in self.skill.items() if value < LEAST_SKILL]

    @property
    def is_blind(self) -> bool:
        """Whether the model was measured, and has learned none of the classes that were."""
        return 0 < len(self.unlearned) == len(self.skill)

    def diagnosis(self, effect: str) -> str:
        """Return the unlearned classes in words, then the sentence `effect`, then likely causes."""
        recipe, unlearned = self.probabilities.network.recipe, self.unlearned
        layers = [one.layer for one in recipe.bundle.trained_classes if one.name in unlearned]
        skills = [f"{max(self.skill[name], 0):.2f}" for name in unlearned]
        causes = [
            "the labels lie far from their features, or are of another place or time",
            "the imagery does not show them (clouds, trees, wrong bands, coarse pixels)",
        ]
        if not recipe.steps:
            causes.insert(0, "the `--init` model is of other imagery (train it with `--steps`)")
            causes.append("nearly all are gone (take in ground where they still stand)")
        elif recipe.steps < FEWEST_STEPS:
            causes.insert(0, f"{recipe.steps} training step(s) are too few (raise `--steps`)")
        else:
            causes.append("there are too few labels (take a larger area, or start from `--init`)")
        return (
            f"The model learned nothing of {' and '.join(layers)}: its skill is "
            f"{' and '.join(skills)}, where 0 is chance and 1 is perfect. {effect} "
            f"Likely causes: {'; '.join(causes)}."
        )

    @property
    def bundle(self) -> Bundle:
        """The model's description, for the classes that it is fit to mend."""
        bundle, unlearned = self.probabilities.bundle, self.unlearned
        classes = tuple(name for name in bundle.classes if name not in unlearned)
        return bundle.model_copy(update={"classes": classes})
