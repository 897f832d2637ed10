"""The contents of `metrics.json`, and the parts of it that stages produce."""

from typing import Any, Literal

from pydantic import Field

from ..core.records import JsonModel, Record
from ..core.status import Change, Obstacle, Status
from ..models.training.summary import TrainingSummary

StatusCounts = dict[Status, int]
Size = Literal["small", "large"]
"""The self-test's two groups of polygons. For buildings, the small ones are houses."""


class Tally(Record, frozen=True, extra="allow"):
    """What mending did to a block, or to all blocks. Each layer is a further field."""

    __pydantic_extra__: dict[str, StatusCounts] = Field(init=False)

    features: int
    changed: int
    """How many features differ from the round before, or from the labels in the first round."""

    @property
    def layers(self) -> dict[str, StatusCounts]:
        """The counts by layer, such as `buildings`."""
        return self.__pydantic_extra__


class Overlap(JsonModel, frozen=True):
    """Validation pixels that both the model and the labels mark, and that either does."""

    both: int
    either: int


class ConfidenceFit(JsonModel, frozen=True):
    """How one class's confidence was calibrated."""

    odds: tuple[float, ...]
    """The weights of the logistic regression."""
    examples: int
    tenths: list[tuple[float, float]]
    """Mean confidence and hit rate in each tenth of the examples, the least sure first."""


class Recall(JsonModel, frozen=True):
    """How many faults of one kind and size were planted, and how many of them a round lists."""

    planted: int
    found: int


SelfTest = dict[Change, dict[Size, Recall]]
"""One class's hidden labels under `new`, and its invented ones under `gone`."""


class RoundMetrics(JsonModel, frozen=True, extra="allow"):
    """One round's training and, if the job mends, its `Tally` and whether the map had settled."""

    __pydantic_extra__: dict[str, StatusCounts] = Field(init=False)

    round: int
    training: TrainingSummary
    agreement_iou: dict[str, float]
    """By class, between the model and the round's labels on the validation cells."""
    skill: dict[str, float] = Field(default_factory=dict)
    """By class, how well the model tells the given labels from other ground: 0 for not at all."""
    self_test: dict[str, SelfTest] = Field(default_factory=dict)
    """By layer, for those that had faults planted."""
    features: int | None = None
    changed: int | None = None
    settled: bool | None = None

    @property
    def layers(self) -> dict[str, StatusCounts]:
        """The counts by layer. Empty for a job that does not mend."""
        return self.__pydantic_extra__


class GridMetrics(JsonModel, frozen=True):
    """The grid's CRS, its metres a pixel, and how many blocks have imagery."""

    crs: str
    resolution: float
    blocks: int


class MappedGround(JsonModel, frozen=True):
    """How much ground a class's labels cover, and its share of the imagery in the area."""

    area_km2: float
    share: float


class SceneMetrics(JsonModel, frozen=True):
    """A scene, and the pixel values that became 0 and 255 unless it has 8 bits."""

    name: str
    date: str | None
    stretch: tuple[float, float] | None
    nir_stretch: tuple[float, float] | None = None


class SkippedLabel(JsonModel, frozen=True):
    """A label that has no usable geometry."""

    id: str
    file: str
    reason: str


class Shift(JsonModel, frozen=True):
    """A move in metres, true east and north."""

    dx_m: float
    dy_m: float


class PhotoOffset(JsonModel, frozen=True):
    """How far the later photo lay from the earlier, before it was laid on that."""

    median_m: float
    longest_m: float
    matched: float
    """The share of their common ground on which the offset was clear."""


class Amount(JsonModel, frozen=True):
    """Some features: how many, the area of the polygons, and the length of the lines."""

    features: int
    area_m2: float
    length_m: float


class Comparison(JsonModel, frozen=True):
    """What changed between two photos."""

    later_scenes: list[SceneMetrics]
    offset: PhotoOffset
    changes: dict[str, dict[Change, Amount]]
    """By layer, as reviewed."""


class RoutineMoves(Shift, frozen=True):
    """The median offset of the features that only moved with their neighbourhood."""

    features: int
    distance_m: float
    """The median length of their offsets. It is the longer where districts move different ways."""


class ClassChanges(JsonModel, frozen=True):
    """What mending found of one class beyond its statuses, and how far to trust it."""

    misplaced: int
    """The moved labels that are not routine."""
    reshapes: int
    """The proposed outlines, less the rejected."""
    reshaped: int
    """Those of them that the map takes."""
    candidates: int
    reasons: dict[Obstacle, int]
    """The labels that are kept because the photo cannot tell."""
    self_test: SelfTest = Field(default_factory=dict)
    """That of the last round. It is empty if no fault was planted."""
    hidden: int | None
    """How many labels the self-test hid, of any size; None if it hid none."""
    came_back: float | None
    """The share of those that were found."""
    additions_by_rule: bool
    """Whether fixed rules decided what is added, for want of labels to calibrate on."""


class Precision(JsonModel, frozen=True):
    """What a wholly decided random sample says of a list of changes."""

    listed: int
    sampled: int
    accepted: int
    """Of the sampled."""
    low: float
    high: float
    """The 95% interval of the share of the list that a reviewer would accept."""


class OlderPhoto(JsonModel, frozen=True):
    """The dates by which a photo, or some of its scenes, is older than the map."""

    photo_dates: list[str]
    """Those of the older scenes, each as YYYY-MM-DD or YYYY, the oldest first."""
    map_date: str
    """As YYYY-MM-DD."""
    is_file_date: bool
    """Whether `map_date` only says when a label file was saved, so that the map may be older."""
    note: str
    """The dates and what follows from them, in one sentence."""


class Metrics(JsonModel, frozen=True):
    """All that `metrics.json` holds. `docs/outputs.md` describes each key for users."""

    version: str
    result: str
    models: str
    """The name of the folder in `models/` that holds the networks of `rounds`."""
    job: dict[str, Any]
    """The settings, by the keys of a job file, without folders, hosts and addresses."""
    attribution: str | None
    labels_date: str | None
    older_photo: OlderPhoto | None = None
    """Only if the job mends a map whose date is later than a scene's."""
    grid: GridMetrics
    area_km2: float
    imaged_km2: float | None = None
    """The part of that which has imagery, in every photo."""
    mapped_ground: dict[str, MappedGround] = Field(default_factory=dict)
    """By layer. A class that is taken to be mapped everywhere has none."""
    scenes: list[SceneMetrics]
    given: dict[str, int]
    skipped: list[SkippedLabel]
    common_shift: Shift
    rounds: list[RoundMetrics]
    calibration: dict[str, ConfidenceFit]
    stopped: str
    map: dict[str, StatusCounts]
    review: dict[str, int]
    moves_applied: bool
    routine_moves: RoutineMoves | None = None
    changes: dict[str, ClassChanges] = Field(default_factory=dict)
    """By layer. Empty for a job that does not mend."""
    comparison: Comparison | None = None
    """Only if the job compared two photos. `scenes` are then the earlier one's."""
    precision: dict[str, Precision] = Field(default_factory=dict)
    """By kind of change, and as `changes` for all but candidates. Only those that were sampled."""
    review_bytes: int = 0
    """The size of the review's file. It only grows, so a smaller one has lost decisions."""
    learned_nothing: list[str] = Field(default_factory=list)
    """The classes that the last model cannot tell from the ground around them."""
    warnings: list[str] = Field(default_factory=list)
    """Why the map is not to be taken as checked, in words."""
