"""What the user asks for: the options of `run`, which are also the keys of a job file."""

import difflib
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ...core.errors import InputError
from ...core.secrets import HIDDEN, redact, refuse_connection
from ...models.bundle import Family
from ...pipeline.mend.block import Policy
from ...pipeline.mend.rules import ADD_ABOVE
from ...sources.areas import is_file
from ...sources.services.addresses import plain_address
from ...sources.services.postgis import is_postgis
from ...sources.services.web import Services, is_url, is_web
from ...tiling.grid import WINDOW

NAIP, OSM = "naip", "osm"
MOST_ROUNDS = 50
NAIP_FLIGHT = re.compile(rf"{NAIP}(?::(.*))?")
"""NAIP as a source: `naip`, or with a year, like `naip:2018`."""
KEYWORDS = {
    **dict.fromkeys(["imagery", "later"], NAIP_FLIGHT.pattern),
    **{"labels": OSM, "encoder_weights": "imagenet|none"},
}
"""By setting, the pattern of the values that are not paths."""
PATHS = (
    "imagery",
    "later",
    "labels",
    "area",
    "train_area",
    "init",
    "learn_from",
    "review_from",
    "encoder_weights",
    "cache",
)
"""The settings that may hold a path."""
BACKSLASH = "In double quotes a backslash is an escape. Write paths with slashes or single quotes."


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


def _sources(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


def _quoted(source: str) -> str:
    """Return QGIS's source as a URL. Encode a URL's spaces and quotes, so `redact` sees its end."""
    if not is_web(source := plain_address(source)):
        return source
    return re.sub(r"""[\s'"]""", lambda match: quote(match[0]), source)


def _area(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else _text(value)


def _band_numbers(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not re.fullmatch(r" *[0-9]+ *(, *[0-9]+ *)*", value):
        raise ValueError("give the numbers of red, green, blue and any near-infrared, like 3,2,1,4")
    return [int(number) for number in value.split(",")]


def _distinct(bands: tuple[int, ...]) -> tuple[int, ...]:
    if len(set(bands)) < len(bands):
        raise ValueError("each band may be named only once")
    return bands


Text = Annotated[str, BeforeValidator(_text), Field(min_length=1)]
Sources = Annotated[tuple[Annotated[Text, AfterValidator(_quoted)], ...], BeforeValidator(_sources)]
Area = Annotated[str, BeforeValidator(_area), AfterValidator(_quoted)]
Band = Annotated[int, Field(ge=1, strict=True)]
Bands = Annotated[
    tuple[Band, ...],
    Field(min_length=3, max_length=4),
    BeforeValidator(_band_numbers),
    AfterValidator(_distinct),
]
Width = Annotated[int, Field(ge=4, le=1024)]
StrategyName = Literal["adpsgd", "rand", "d1d", "hadpsgd", "sync", "gtc", "bmuf", "two-tier"]


class OwnClass(BaseModel, frozen=True, extra="forbid"):
    """A class of the user's own: the table `[classes.NAME]` of a job file."""

    labels: Sources = Field(min_length=1)
    tag: str | None = Field(None, pattern=r"^[^=]+=.+$")
    width_m: float | None = Field(None, ge=0.2, le=50, strict=True)


def _own_class(value: Any) -> Any:
    return {"labels": value} if isinstance(value, str | Path | list | tuple) else value


class Job(Services):
    """A job's settings, by the keys of a job file, which are the options of `mapmend run`.

    A bad or unknown setting raises `InputError`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    imagery: Sources = Field(min_length=1)
    later: Sources = ()
    labels: Sources = ()
    classes: dict[str, Annotated[OwnClass, BeforeValidator(_own_class)]] = Field(
        default_factory=dict
    )
    area: Area | None = None
    layer: Annotated[tuple[Text, ...], BeforeValidator(_sources)] = ()
    id_column: Text | None = None
    bands: Bands | None = None
    nodata: Annotated[float, Field(strict=True)] | None = None
    train_area: Area | None = None
    sample_blocks: int | None = Field(None, ge=1, le=10_000, strict=True)
    year: int | None = Field(None, ge=2000, le=2100, strict=True)
    resolution: float | None = Field(None, ge=0.1, le=5)
    block_size: int = Field(2048, ge=WINDOW, le=8192, multiple_of=WINDOW)
    preset: Literal["quick", "default", "best"] = "default"
    steps: int | None = Field(None, ge=0, strict=True)
    rounds: int = Field(3, ge=0, le=MOST_ROUNDS, strict=True)
    seed: int = Field(0, ge=0, lt=2**63, strict=True)
    init: Text | None = None
    learn_from: Text | None = None
    review_from: Text | None = None
    model: Family | None = None
    paired: bool = True
    encoder: Text = "resnet18.tv_in1k"
    encoder_weights: Text = "imagenet"
    widths: tuple[Width, ...] | None = Field(None, min_length=2, max_length=4)
    move: bool = True
    trust: Literal["photo", "map"] = "photo"
    add_above: float = Field(ADD_ABOVE, gt=0, le=1, strict=True)
    reshape: bool = False
    moved_over_m: float = Field(1.0, ge=0)
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", "float32"] = "auto"
    ranks: int = Field(1, ge=1, le=256, strict=True)
    strategy: StrategyName = "adpsgd"
    node_size: int | None = Field(None, ge=1, strict=True)
    allreduce: Literal["mpi", "rings"] = "mpi"
    workers: int | None = Field(None, ge=1, le=1024, strict=True)
    scheduler: Text | None = None

    def __init__(self, /, **settings: Any) -> None:
        for name, source in _paths(settings):
            _refuse_database(source, name)
        try:
            super().__init__(**settings)
        except ValidationError as error:
            # A missing key comes last, as it may just be misspelt.
            first = min(error.errors(), key=lambda problem: problem["type"] == "missing")
            raise InputError(_explain(first)) from None
        if self.workers and self.scheduler:
            raise InputError("`workers` starts a cluster and `scheduler` joins one. Give only one.")
        if any(
            is_url(source) and not is_web(source)
            for source in self.labels
            if not is_postgis(source)
        ):
            raise InputError("Labels are fetched over http and https only. Download the file.")
        self._check_imagery()
        if len({name.lower() for name in self.classes}) < len(self.classes):
            raise InputError("Two classes differ only in letter case. Rename one.")
        for name, declared in self.classes.items():
            if not all(map(_is_local, declared.labels)):
                raise InputError(f"The labels of `{name}` must be files. Download them.")

    def _check_imagery(self) -> None:
        """Refuse years that name no flight, and a comparison that cannot be made."""
        sources = *self.imagery, *self.later
        if self.year and NAIP not in sources:
            raise InputError("`year` chooses among NAIP's flights. Give it with `--imagery naip`.")
        for source in sources:
            if NAIP_FLIGHT.fullmatch(source) and not re.fullmatch(rf"{NAIP}(:20\d\d)?", source):
                raise InputError(f"{source} names no flight. Give a year, like `naip:2018`.")
        if self.later and not self.rounds:
            raise InputError("Comparing two photos takes a round of mending. Raise `--rounds`.")

    @property
    def photos(self) -> list[tuple[str, ...]]:
        """The sources of each photo, in the order of their dates."""
        return [self.imagery, self.later] if self.later else [self.imagery]

    @property
    def uses_naip(self) -> bool:
        """Whether any of its imagery is NAIP's, from the catalogue."""
        return any(map(NAIP_FLIGHT.fullmatch, (*self.imagery, *self.later)))

    @property
    def local_labels(self) -> list[str]:
        """The sources in `labels` that are files, folders or globs, and are not downloaded."""
        return [*filter(_is_local, self.labels)]

    def policy(self, moves: bool) -> Policy:
        """Return its choices about the published map, with the offsets applied or not."""
        return Policy(moves, self.trust == "map", self.add_above)

    @property
    def has_labels(self) -> bool:
        """Whether it has labels of any class. A job of `predict` has none."""
        return bool(self.labels or self.classes)

    @classmethod
    def load(cls, path: str | Path, **overrides: Any) -> "Job":
        """Return the job in a TOML file, whose paths start from the file's own folder.

        Args:
            path: The job file.
            overrides: Settings that replace the file's.
        """
        refuse_connection(path, "config")
        path = Path(path)
        try:
            settings = tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            is_escape = re.match("Unescaped|Invalid hex|Escaped character", str(error))
            remedy = BACKSLASH if is_escape else "It must be TOML, saved as UTF-8."
            raise InputError(f"Cannot read the job file {path}: {error}. {remedy}") from error
        for name, source in _paths(settings):
            _refuse_database(source, name)  # before it is joined to the file's folder
            if re.search(r"[\b\t\n\f\r]", source) and not is_postgis(source):
                raise InputError(f"`{name}` in {path} holds a control character. {BACKSLASH}")
        return cls(**_overridden(_anchored(settings, path.parent), overrides))

    def replace(self, **overrides: Any) -> "Job":
        """Return the job with some settings replaced."""
        return Job(**_overridden(self.model_dump(), overrides))

    def anchored(self) -> "Job":
        """Return the job with absolute paths, for a process with another working directory."""
        return Job(**_anchored(self.model_dump(mode="json"), Path.cwd()))


def _is_local(source: str) -> bool:
    return source != OSM and not is_url(source) and not is_postgis(source)


def _refuse_database(source: str, name: str) -> None:
    """Refuse a connection string in a setting, unless it is PostGIS's and gives labels."""
    if not (name == "labels" and is_postgis(source)):
        refuse_connection(plain_address(source), name)


def _paths(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each value that may be a path, with its setting's name. They are not yet validated."""
    for name in PATHS:
        value = settings.get(name, ())
        values = value if isinstance(value, list | tuple | set) else [value]
        yield from ((name, str(one)) for one in values)
    classes = settings.get("classes")
    for name, declared in classes.items() if isinstance(classes, dict) else ():
        yield "classes", str(name)  # `--class` takes all before the first `=` as the name
        own = dict(declared) if isinstance(declared, dict | OwnClass) else {"labels": declared}
        yield from (("classes", source) for _, source in _paths(own))


def _overridden(settings: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return settings with some replaced. Either way of naming the workers replaces both."""
    if overrides.keys() & {"workers", "scheduler"}:
        settings = settings | {"workers": None, "scheduler": None}
    return settings | overrides


def _anchored(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return settings whose relative paths start from a folder."""

    def anchor(name: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [anchor(name, item) for item in value]
        if not isinstance(value, str) or not value or value == HIDDEN:
            return value
        if is_url(plain_address(value)) or is_postgis(value):
            return value
        if name in KEYWORDS and re.fullmatch(KEYWORDS[name], value):
            return value
        if name.endswith("area") and not is_file(value, folder):
            return value
        return str(folder.absolute() / Path(value).expanduser())

    def anchor_class(value: Any) -> Any:
        return _anchored(value, folder) if isinstance(value, dict) else anchor("labels", value)

    if isinstance(classes := settings.get("classes"), dict):
        settings = settings | {"classes": {n: anchor_class(one) for n, one in classes.items()}}
    return settings | {name: anchor(name, settings[name]) for name in PATHS if name in settings}


def _explain(error: Any) -> str:
    """Return one of pydantic's errors as a line that names the setting and the remedy."""
    name = error["loc"][0]
    if name == "classes" and len(error["loc"]) > 2:
        _, of, key, *_ = error["loc"]
        keys = ", ".join(OwnClass.model_fields)
        return f"`{key}` of the class `{of}`: {error['msg']}. A class has the keys {keys}."
    if error["type"] == "missing":
        return f"The job has no `{name}`. Give `--{name}`, or set it in the job file."
    if error["type"] == "extra_forbidden":
        close = difflib.get_close_matches(name.lower(), Job.model_fields, 1)
        remedy = f"Did you mean `{close[0]}`?" if close else f"Use: {', '.join(Job.model_fields)}."
        return f"`{name}` is not a setting of a job. {remedy}"
    return f"`{name}` cannot be {redact(repr(error['input']))}. {error['msg']}."
