"""What the page may ask and post. Validate each with the job's classes as the `context`."""

import secrets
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

BETWEEN_PHOTOS = "new", "gone"
"""In a comparison, an addition or an unseen label with such a `change` is listed under that."""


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
Heading = Annotated[str, AfterValidator(lambda name: _one_of(name, [*REVIEWED, *BETWEEN_PHOTOS]))]
"""An entry of the page's legend."""
Uid = Annotated[str, StringConstraints(min_length=1, max_length=64)]


class Message(BaseModel, extra="forbid", allow_inf_nan=False):
    """Anything that is unknown or infinite is refused."""


class FeatureRequest(Message):
    """A feature's class and id, and a place on it in degrees."""

    kind: ClassName
    id: str
    lon: float
    lat: float


class SearchRequest(Message):
    """An id. A link also has the class, and the kind of change if it is one."""

    id: str
    kind: ClassName | None = None
    change: Change | None = None


class Selection(Message):
    """Which changes a reviewer goes through, and in what order."""

    changes: Annotated[tuple[Heading, ...], BeforeValidator(_words)] = (*CLAIMED, *BETWEEN_PHOTOS)
    least: float = 0
    """Changes of a lower confidence are left out."""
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
    """A decision on one change. None takes back one of the reviewer's own."""

    kind: ClassName
    id: str
    decision: Decision | None
    change: Change | None = None
    """The kind of change that the reviewer was asked about. By default, the one that it is."""
    seen: Decision | None = None
    """If given, even as None: the decision that the reviewer was shown. No other is replaced."""
    uid: Uid = Field(default_factory=lambda: secrets.token_hex(8))
    """Names this request, so that it counts once however often it is sent."""
    undoes: Uid | None = None
    """The `uid` of the decision to take back. By default, the one that stands."""
    outline: dict[str, Any] | None = None
    """The shape that the change should have, as GeoJSON. With a new id, a drawn addition's."""


class SheetRequest(Signed):
    """Several decisions at once."""

    decisions: list[DecisionRequest] = Field(max_length=1000)


class MovesRequest(Signed):
    """Whether the next export applies the offsets, for the whole run."""

    moves: StrictBool


Posted = DecisionRequest | SheetRequest | MovesRequest
POSTED: TypeAdapter[Posted] = TypeAdapter(Posted)
