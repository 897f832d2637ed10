"""Which layers of the user's files are labels, by their names, columns and shapes."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

from pydantic import Field

from ...core.classes import FeatureClass
from ...core.errors import InputError
from ...core.records import JsonModel
from .. import vectors
from ..areas import is_area_name
from ..formats import parquet
from ..formats.layer import Layer
from ..labels.osm import is_osm
from .ground import FEWEST, GROUND, REMEDY
from .names import meaning
from .samples import Sample

SAMPLED_PARTS = 3
"""Of files whose names differ only in numbers, so many are looked at. The rest go as the last."""
LISTED = 40
"""The most names in a message."""
NO_SHAPES = "no polygons or lines"
NOT_NAMED = "not named by `--layer`"
OTHER_NAME = "by name, neither buildings nor roads"
OTHER_COLUMNS = "by the columns, neither buildings nor roads"
RINGS = (
    "it has closed lines, as CAD draws footprints, and lines are taken as roads. Save the "
    "footprints as polygons, or as a layer called `buildings`. Roads need a column `highway`."
)


class LayerChoice(JsonModel, frozen=True):
    """What becomes of one layer. The fields are stored in `plan.json`."""

    path: str
    name: str
    member: str = ""
    in_database: bool = False
    own_class: str = ""
    has_outlines: bool = False
    passed_over: str = ""
    """Why it is not read, or "" if it is."""
    counts: dict[str, int] = Field(default_factory=dict)
    """By class name, its features in the area or not; of a large layer, only the first ones."""
    not_taught: int = 0
    total: int | None = None
    """All its features, if `counts` has only the first ones."""

    @property
    def layer(self) -> Layer:
        """The layer, to read."""
        place = Path(self.path), self.name, self.member, self.in_database
        return Layer(*place, self.own_class, self.has_outlines)


@dataclass(frozen=True)
class Chooser:
    """Chooses a job's layers.

    Attributes:
        crs: Of metres.
        classes: The job's.
        named: The layers that the user named, in any letter case. In a source that has one of
            them, no other is read.
        claimed: The layers of the user's own classes, which may lie in the same files.
    """

    crs: str
    classes: Sequence[FeatureClass]
    named: Collection[str] = ()
    claimed: Collection[Layer] = ()

    def choose(
        self, sources: Mapping[str, Sequence[Path]], id_column: str | None, is_all: bool
    ) -> list[LayerChoice]:
        """Return what becomes of each layer. Raise `InputError` if that is open, or none is left.

        Args:
            sources: The files of each source. OpenStreetMap's have no layers, and are left out.
            id_column: The user's key, if one was named.
            is_all: Whether the job has no other source. `named` and `id_column` must then be met.
        """
        claimed = {replace(layer, own_class="") for layer in self.claimed}
        found = {source: _layers(paths, claimed) for source, paths in sources.items()}
        every = [*claimed, *(layer for layers, _ in found.values() for layer in layers)]
        for name in self.named if is_all else ():
            if not any(is_called(layer, name) for layer in every):
                raise InputError(
                    f"The labels have no layer {name}. They have {layer_names(every) or 'none'}. "
                    "Correct `--layer`, or leave it out."
                )
        choices: list[LayerChoice] = []
        columns: dict[str, None] = {}
        for source, (layers, tables) in found.items():
            has_osm = any(map(is_osm, sources[source]))
            reasons, samples = self._choose(source, layers, has_osm)
            choices += [_choice(layer, reasons[layer], samples.get(layer)) for layer in layers]
            choices += tables
            for sample in (samples[layer] for layer in layers if not reasons[layer]):
                columns |= dict.fromkeys([*sample.columns, *(["fid"] if sample.has_keys else [])])
        if (
            id_column
            and is_all
            and not claimed
            and id_column.lower() not in map(str.lower, columns)
        ):
            raise InputError(
                f"No layer of the labels has a column {id_column}. They have "
                f"{', '.join([*columns][:LISTED]) or 'none'}. "
                "Correct `--id-column`, or leave it out."
            )
        return choices

    def _choose(
        self, source: str, layers: list[Layer], has_osm: bool
    ) -> tuple[dict[Layer, str], dict[Layer, Sample]]:
        """Return why each of a source's layers is passed over, or "", and the samples taken."""
        named = [one for one in layers if any(is_called(one, name) for name in self.named)]
        parts = defaultdict(list)
        for layer in named or layers:
            parts[dataset(layer)].append(layer)
        is_alone = len(parts) == 1 and not has_osm
        reasons, samples = dict.fromkeys(layers, NOT_NAMED), {}
        for members in parts.values():
            reason = NO_SHAPES
            for number, layer in enumerate(members):
                if not (named or is_alone) and meaning(layer.name).is_other:
                    reasons[layer] = OTHER_NAME  # and is not opened: it may lack a CRS, or be huge
                    continue
                if number < SAMPLED_PARTS or reason == NO_SHAPES:
                    sample = Sample.of(layer, self.crs, self.classes)
                    reason = _objection(layer, sample, bool(named), is_alone)
                reasons[layer], samples[layer] = reason, sample
                if reason == GROUND and (named or is_alone or meaning(layer.name).feature_class):
                    raise InputError(f"Cannot use {layer}: {GROUND}. {REMEDY}")
                if sample.has_stray_rings and not reason:
                    raise InputError(f"Cannot tell what {layer} holds: {RINGS}")
        taken = [layer for layer in layers if not reasons[layer]]
        if not (taken or has_osm):
            causes = "; ".join(f"{one.name}: {reasons[one]}" for one in (named or layers)[:LISTED])
            raise InputError(
                f"{source} has no layer of buildings or roads ({causes or 'it has no geometry'}). "
                "Give other labels, or name a layer with `--layer` if it is one."
            )
        if not named:
            looked_at = {one for members in parts.values() for one in members[:SAMPLED_PARTS]}
            has_others = not {*reasons.values()} <= {"", NO_SHAPES}
            doubt = _doubt({one: samples[one] for one in taken if one in looked_at}, has_others)
            if doubt:
                raise InputError(
                    f"Cannot tell which layers of {source} are the buildings and the roads: "
                    f"{doubt}. It has {layer_names(layers)}. Name each that is with `--layer`."
                )
        return reasons, samples


def layers_to_read(choices: Iterable[LayerChoice]) -> dict[Path, list[Layer]]:
    """Return by file the layers that are not passed over. A file may have none."""
    layers: dict[Path, list[Layer]] = {}
    for choice in choices:
        taken = [] if choice.passed_over else [choice.layer]
        layers.setdefault(Path(choice.path), []).extend(taken)
    return layers


def _layers(paths: Sequence[Path], claimed: set[Layer]) -> tuple[list[Layer], list[LayerChoice]]:
    """Return some files' unclaimed layers, and a note on each among several that has no layer."""
    layers, tables = [], []
    for path in (path for path in paths if not is_osm(path)):
        found = vectors.find_layers(path, or_none=len(paths) > 1)
        layers += [layer for layer in found if layer not in claimed]
        if not found:
            tables.append(LayerChoice(path=str(path), name=path.stem, passed_over=NO_SHAPES))
    return layers, tables


def _objection(layer: Layer, sample: Sample, is_named: bool, is_alone: bool) -> str:
    """Return why a layer is not labels, or ""."""
    if not sample.counts and (sample.is_whole or not (is_alone or sample.is_tagged)):
        return NO_SHAPES
    if sample.is_ground:
        return GROUND
    if is_named or sample.is_tagged:
        return ""
    feature_class, is_other = meaning(layer.name)
    if is_other or (is_area_name(layer.name) and sample.counts.total() < FEWEST and not is_alone):
        return OTHER_NAME
    if sample.is_other and not is_alone:
        return OTHER_COLUMNS
    if feature_class and not sample.counts[feature_class.name]:
        shape = "polygons" if feature_class.is_polygon else "lines"
        return f"{feature_class.layer} that are not {shape}"
    return ""


def _doubt(samples: Mapping[Layer, Sample], has_others: bool) -> str:
    """Return why it is open whether all of some layers are labels, or "".

    Args:
        samples: Of the layers of one source to which there is no objection.
        has_others: Whether the source also has layers of other things. Any layer may then be one.
    """
    unknown = [
        layer
        for layer, sample in samples.items()
        if not (sample.is_tagged or meaning(layer.name).feature_class)
    ]
    if unknown and has_others:
        return f"neither name nor columns say what is in {layer_names(unknown)}"
    for layer, other in permutations(samples, 2):
        if samples[layer].shares_ground(samples[other]):
            if samples[layer].repeats(samples[other]):
                return f"{_label(layer)} repeats {_label(other)}"
            if layer in unknown and dataset(layer) != dataset(other):
                return f"neither name nor columns say what is in {layer.name}"
    return ""


def _choice(layer: Layer, reason: str, sample: Sample | None) -> LayerChoice:
    """Return the record of a layer, with its counts if it is read."""
    place = {"member": layer.member, "in_database": layer.in_database}
    choice = LayerChoice(path=str(layer.path), name=layer.name, passed_over=reason, **place)
    if reason or not sample:
        return choice
    total = None if sample.is_whole and sample.layer == layer else vectors.count_features(layer)
    counts = {"counts": dict(sample.counts), "not_taught": sample.not_taught, "total": total}
    return choice.model_copy(update=counts | {"has_outlines": sample.has_outlines})


def dataset(layer: Layer) -> tuple[str, ...]:
    """Return what is the same for the parts of one dataset: files that are numbered, or hashed."""
    if layer.in_database and (layer.name != layer.path.stem or layer.member):
        return str(layer.path), layer.member, layer.name
    is_parquet = layer.path.suffix.lower() in parquet.SUFFIXES
    name = re.sub(r"[0-9a-f-]{16,}", "", layer.name) if is_parquet else layer.name
    return layer.path.suffix, re.sub(r"\d+", "", name)


def is_called(layer: Layer, name: str) -> bool:
    """Return whether the user means a layer by a name: its own, or else its file's."""
    own = {layer.name, Path(layer.member).name or layer.path.name}
    return name.lower() in map(str.lower, own)


def _label(layer: Layer) -> str:
    """Return a name for a layer that `--layer` takes, and that tells it from a copy."""
    return layer.name if layer.in_database else Path(layer.member or layer.path).name


def layer_names(layers: Sequence[Layer]) -> str:
    """Return some layers' names, for a message."""
    names = list(dict.fromkeys(layer.name for layer in layers))
    more = f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
    return ", ".join(names[:LISTED]) + more
