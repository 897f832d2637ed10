"""Finding out whether a round's model has learned anything."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...core.records import Record
from ...models.bundle import Bundle
from ...pipeline.align.shift import CommonShift
from ...pipeline.skill import LEAST_SKILL, pixel_counts, skill
from ...pipeline.targets import MAPPED_WITHIN_M, make_targets
from ..executor.stage import Stage
from ..planning.schedule import FEWEST_STEPS
from ..planning.scope import Scope
from .inputs.labels import TileLabels
from .predict import Predict

ASSESSED_BLOCKS = 16
"""At most so many blocks, spread over the labels in the training area, are measured."""


class SkillRecord(Record, frozen=True):
    """The model's skill at each class that has enough labels to tell."""

    skill: dict[str, float]


class Assess(Stage[SkillRecord]):
    """Compares the probabilities with the labels as given, in one task.

    It needs neither training nor validation cells, so an `init` model and a small area will do.

    Args:
        scope: The round.
        labels: The tiled labels.
        shift: Their common shift, in metres along the grid's axes.
        predict: The round's probabilities.
    """

    name, version, record_type = "skill", 2, SkillRecord  # version 1 is not to assess at all

    def __init__(
        self, scope: Scope, labels: TileLabels, shift: CommonShift, predict: Predict
    ) -> None:
        super().__init__(
            scope, "assess", predict.key, labels.key, shift.key, *scope.plan.ground_settings
        )
        self.labels, self.shift, self.predict = labels, shift, predict

    @property
    def blocks(self) -> Sequence[None]:
        """One task, if the job has labels."""
        return [None] if self.plan.job.has_labels and self.planned_version > 1 else []

    def task(self, block: None) -> SkillRecord:
        """Measure each class on a sample of the blocks."""
        plan, bundle, image = self.plan, self.predict.train.bundle, self.predict.imagery.store
        blocks = self.labels.train_blocks
        counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(4, int))
        for sampled in blocks[:: len(blocks) // ASSESSED_BLOCKS + 1]:
            labels = self.labels.store.around(sampled, plan.grid.pixels(MAPPED_WITHIN_M))
            labels = self.shift.applied(labels[labels.in_train_area])
            target, weight = make_targets(
                labels, bundle, image, sampled, plan.train_area, plan.mapped_at(self.shift)
            )
            probabilities = self.predict.store.read(plan.grid.box(sampled))
            for feature_class in bundle.trained_classes:
                plane = bundle.planes(feature_class)[0]
                detected = probabilities[plane] > 255 * bundle.threshold(feature_class)
                counts[feature_class.name] += pixel_counts(
                    detected, target[plane], weight[plane], plan.grid.resolution
                )
        skills = {name: skill(total, plan.grid.resolution) for name, total in counts.items()}
        return SkillRecord(skill={name: j for name, j in skills.items() if j is not None})

    @property
    def skill(self) -> dict[str, float]:
        """By class, from about 0 for none to 1. Empty until it is measured."""
        return self.record(None).skill if self.has_summary else {}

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
        plan, unlearned = self.plan, self.unlearned
        layers = [one.layer for one in plan.bundle.trained_classes if one.name in unlearned]
        skills = [f"{max(self.skill[name], 0):.2f}" for name in unlearned]
        causes = [
            "the labels lie far from their features, or are of another place or time",
            "the imagery does not show them (clouds, trees, wrong bands, coarse pixels)",
        ]
        if not plan.steps:
            causes.insert(0, "the `--init` model is of other imagery (train it with `--steps`)")
            causes.append("nearly all are gone (take in ground where they still stand)")
        elif plan.steps < FEWEST_STEPS:
            causes.insert(0, f"{plan.steps} training step(s) are too few (raise `--steps`)")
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
        bundle, unlearned = self.predict.train.bundle, self.unlearned
        classes = tuple(name for name in bundle.classes if name not in unlearned)
        return bundle.model_copy(update={"classes": classes})
