"""GeoJSON files, streamed."""

import json
import shutil
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from ...core.files import atomic, write_bytes
from .finished import Feature, FinishedMap

LARGEST_FILE_BYTES = 2**30


def compact(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def write_lines(path: Path, values: Iterable[Any], before: bytes = b"") -> None:
    with atomic(path) as file:
        file.writelines(before + compact(value) + b"\n" for value in values)


def write_collection(path: Path, features: Iterable[Feature], notes: dict[str, str]) -> None:
    _write_collection(path, map(compact, features), notes)


def _write_collection(path: Path, features: Iterable[bytes], notes: dict[str, str]) -> None:
    with atomic(path) as file:
        file.write(compact({"type": "FeatureCollection", **notes})[:-1] + b',"features":[')
        for number, feature in enumerate(features):
            file.write((b",\n" if number else b"\n") + feature)
        file.write(b"\n]}\n")


def write_layer(map: FinishedMap, layer: str, folder: Path) -> Path:
    """One collection or, if that would be too large, a folder of GeoJSONSeq parts."""
    withdraw(parts := folder / layer)
    batches = ([compact(feature) for feature in batch] for batch in map.batches(layer))
    lines = map.lines(layer) if map.untouched else batches
    if map.size(layer) <= LARGEST_FILE_BYTES:
        path = parts.with_suffix(".geojson")
        _write_collection(path, chain.from_iterable(lines), map.notes)
        return path
    for block, batch in zip(map.blocks, lines):
        if batch:
            write_bytes(parts / f"{block.name}.geojsonl", b"\n".join(batch) + b"\n")
    parts.with_suffix(".geojson").unlink(missing_ok=True)
    return parts


def withdraw(folder: Path) -> None:
    """Remove a folder of parts that `write_layer` made."""
    if folder.is_dir() and {part.suffix for part in folder.iterdir()} <= {".geojsonl", ".partial"}:
        shutil.rmtree(folder)
