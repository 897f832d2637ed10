"""GeoJSON files, streamed."""

import json
import shutil
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from ...core.classes import FeatureClass
from ...core.files import atomic, write_bytes
from ...core.status import Proposal, Status
from ...sources.imagery.scenes import Scene
from ...tiling.grid import Block
from ...tiling.schema import FeatureFrame
from ...tiling.stores import RasterStore
from .finished import CANDIDATES, CHANGES, DIFFERENCES, RESHAPES, Feature, FinishedMap, part
from .properties import to_geojson

LARGEST_FILE_BYTES = 2**30
"""A larger layer is written as a folder of parts."""
ONLY_IN_THE_MAP = "status", "dx_m", "dy_m"
"""The properties that a proposal does not have."""


def compact(value: Any) -> bytes:
    """Return a value as UTF-8 JSON without spaces."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def write_lines(path: Path, values: Iterable[Any], prefix: bytes = b"") -> None:
    """Write each value as a line of JSON that starts with `prefix`."""
    with atomic(path) as file:
        file.writelines(prefix + compact(value) + b"\n" for value in values)


def write_collection(path: Path, features: Iterable[Feature], notes: dict[str, str]) -> None:
    """Write a FeatureCollection, one feature a line, with `notes` as further members."""
    _write_collection(path, map(compact, features), notes)


def _write_collection(path: Path, features: Iterable[bytes], notes: dict[str, str]) -> None:
    with atomic(path) as file:
        file.write(compact({"type": "FeatureCollection", **notes})[:-1] + b',"features":[')
        for number, feature in enumerate(features):
            file.write((b",\n" if number else b"\n") + feature)
        file.write(b"\n]}\n")


def write_parts(
    folder: Path,
    block: Block,
    features: FeatureFrame,
    scene_numbers: RasterStore,
    scenes: Sequence[Scene],
    classes: Sequence[FeatureClass],
    mends: bool,
) -> None:
    """Write a block's part of each class's layer and of the changes, even where it is empty.

    Args:
        folder: The one that a `FinishedMap` will read.
        block: Names the parts.
        features: Those that the block owns, as `shown_features` returns them.
        scene_numbers: The scene that each place's pixels came from, counted from 1.
        scenes: The scenes that those numbers count.
        classes: Each has a layer.
        mends: Whether the job mended labels. If not, nothing is a change.
    """
    by_class: dict[str, list[Feature]] = {feature_class.name: [] for feature_class in classes}
    changes = []
    written = to_geojson(features, scene_numbers, scenes, features.get("heights", ()))
    routines = features.get("routine", repeat(False))
    for kind, routine, feature in zip(features.kind, routines, written):
        by_class[kind].append(feature)
        if mends and feature["properties"]["status"] != Status.KEPT:
            properties = {"class": kind, "routine": routine} | feature["properties"]
            changes.append(feature | {"properties": properties})
    for feature_class in classes:
        write_lines(part(folder, feature_class.layer, block), by_class[feature_class.name])
    write_lines(part(folder, CHANGES, block), changes)


def write_proposals(
    folder: Path,
    block: Block,
    proposals: FeatureFrame,
    scene_numbers: RasterStore,
    scenes: Sequence[Scene],
) -> None:
    """Write a block's part of the candidates and of the reshapes, even where it is empty.

    `proposals` are as `shown_proposals` returns them. The other arguments are as for `write_parts`.
    """
    candidates, reshapes = [], []
    written = to_geojson(proposals, scene_numbers, scenes)
    for kind, proposal, feature in zip(proposals.kind, proposals.proposal, written):
        shared = {k: v for k, v in feature["properties"].items() if k not in ONLY_IN_THE_MAP}
        own = {"id": shared["id"], "class": kind}
        if proposal == Proposal.CANDIDATE:
            candidates.append(feature | {"properties": own | shared})
        else:
            own |= {"replaces": [shared["id"]], "kind": proposal}
            reshapes.append(feature | {"properties": own | shared})
    write_lines(part(folder, CANDIDATES, block), candidates)
    write_lines(part(folder, RESHAPES, block), reshapes)


def write_layers(finished: FinishedMap, folder: Path) -> list[Path]:
    """Write every layer of the map into a folder, and return their paths."""
    paths = [write_layer(finished, layer, folder) for layer in finished.layers]
    if finished.compares:
        paths.append(folder / f"{DIFFERENCES}.geojson")
        write_collection(paths[-1], finished.differences(), finished.notes)
    return paths


def write_layer(finished: FinishedMap, layer: str, folder: Path) -> Path:
    """Write `LAYER.geojson` into a folder, and return its path.

    A layer that would be too large becomes the folder `LAYER`, with a GeoJSONSeq file a block.
    """
    parts = folder / layer
    withdraw(parts)
    if finished.untouched:
        lines = finished.lines(layer)
    else:
        lines = (list(map(compact, batch)) for batch in finished.batches(layer))
    if finished.size(layer) <= LARGEST_FILE_BYTES:
        path = parts.with_suffix(".geojson")
        _write_collection(path, chain.from_iterable(lines), finished.notes)
        return path
    for block, batch in zip(finished.blocks, lines):
        if batch:
            write_bytes(parts / f"{block.name}.geojsonl", b"\n".join(batch) + b"\n")
    parts.with_suffix(".geojson").unlink(missing_ok=True)
    return parts


def withdraw(folder: Path) -> None:
    """Remove a folder of parts that `write_layer` made."""
    if folder.is_dir() and {file.suffix for file in folder.iterdir()} <= {".geojsonl", ".partial"}:
        shutil.rmtree(folder)
