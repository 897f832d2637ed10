"""What the page may ask and post. Validate each with the job's classes as the `context`."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    StrictBool,
    StringConstraints,
    TypeAdapter,
    ValidationInfo,
)
from pydantic_core import PydanticKnownError

from ...results.review import CLAIMED, REVIEWED, Decision


def _one_of(value: str, known: list[str]) -> str:
    if value not in known:
        raise PydanticKnownError("literal_error", {"expected": " or ".join(map(repr, known))})
    return value


def _class_of_the_job(kind: str, info: ValidationInfo) -> str:
    return _one_of(kind, [feature_class.name for feature_class in info.context or ()])


def _words(text: Any) -> Any:
    return text.replace(",", " ").split() if isinstance(text, str) else text


ClassName = Annotated[str, AfterValidator(_class_of_the_job)]
Change = Annotated[str, AfterValidator(lambda status: _one_of(status, [*map(str, REVIEWED)]))]


class Message(BaseModel, extra="forbid", allow_inf_nan=False):
    """Anything that is unknown or infinite is refused."""


class FeatureRequest(Message):
    """A feature's class and id, and a place on it in degrees."""

    kind: ClassName
    id: str
    lon: float
    lat: float


class Selection(Message):
    """Which changes a reviewer goes through, and in what order."""

    changes: Annotated[tuple[Change, ...], BeforeValidator(_words)] = CLAIMED
    least: float = 0
    """Additions and candidates of a lower confidence are left out."""
    order: Literal["place", "surest", "sample"] = "place"
    share: int = Field(0, ge=0)
    shares: int = Field(1, ge=1, le=1000)
    """A team deals the changes into so many shares. `share` counts from 0."""
    undecided: bool = False
    """Whether the queue skips what is decided."""


class Signed(Message):
    """What a reviewer posts. The server names one who gives no name."""

    reviewer: Annotated[str, StringConstraints(strip_whitespace=True, max_length=100)] = ""


class DecisionRequest(Signed):
    """A decision on one change. None withdraws an earlier one."""

    kind: ClassName
    id: str
    decision: Decision | None
    change: Change | None = None
    """The kind of change that the reviewer was asked about. By default, the one that it is."""
    seen: Decision | None = None
    """If given, even as None: the decision that the reviewer was shown. No other is replaced."""


class SheetRequest(Signed):
    """Several decisions at once."""

    decisions: list[DecisionRequest] = Field(max_length=1000)


class MovesRequest(Signed):
    """Whether the next export applies the offsets, for the whole run."""

    moves: StrictBool


Posted = DecisionRequest | SheetRequest | MovesRequest
POSTED: TypeAdapter[Posted] = TypeAdapter(Posted)
