"""GeoJSON files, written a block at a time."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ...core.files import atomic, write_bytes
from ...tiling.grid import Block
from ..features import Feature, to_geojson
from ..finished import FinishedMap
from ..layers import DIFFERENCES, MAP, select
from ..table import Table
from ..view import View

LARGEST_FILE_BYTES = 2**30
"""A larger layer is written as a folder of parts."""
ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)


def compact(value: Any) -> bytes:
    """Return a value as UTF-8 JSON without spaces."""
    return ENCODER.encode(value).encode()


def write_lines(path: Path, values: Iterable[Any], prefix: bytes = b"") -> None:
    """Write each value as a line of JSON that starts with `prefix`."""
    with atomic(path) as file:
        file.writelines(prefix + compact(value) + b"\n" for value in values)


def write_collection(path: Path, features: Iterable[Feature], notes: dict[str, str]) -> None:
    """Write a FeatureCollection, one feature a line, with `notes` as further members."""
    with _collection(path, notes) as add:
        add(features)


def write_layers(finished: FinishedMap, folder: Path) -> list[Path]:
    """Write every layer of the map into a folder as `LAYER.geojson`, and return their paths.

    A layer that is too large becomes the folder `LAYER`, with a GeoJSONSeq file for each block.
    """
    view, notes = finished.view, finished.view.labels.notes
    files = {layer: folder / f"{layer}.geojson" for layer in view.layers if layer != DIFFERENCES}
    counts: dict[str, list[int]] = {layer: [] for layer in files}
    with ExitStack() as stack:
        adders = {layer: stack.enter_context(_collection(files[layer], notes)) for layer in files}
        for table in map(finished.filtered, finished.reviewed()):
            for layer, add in adders.items():
                add(features := _features(table, layer, view))
                counts[layer].append(len(features))
    paths = [_split_if_large(files[layer], view.blocks, counts[layer]) for layer in files]
    if DIFFERENCES in view.layers:
        paths.append(folder / f"{DIFFERENCES}.geojson")
        by_class = chain.from_iterable(finished.tables(one, DIFFERENCES) for one in view.classes)
        batches = (to_geojson(table, view.crs, DIFFERENCES) for table in filter(len, by_class))
        write_collection(paths[-1], chain.from_iterable(batches), notes)
    return paths


def _features(table: Table, layer: str, view: View) -> list[Feature]:
    """Return a reviewed table's features in one of `view.layers`."""
    if kind := next((one.name for one in view.classes if one.layer == layer), None):
        table, layer = table[table.kind == kind], MAP
    members = select(table, layer)
    return to_geojson(members, view.crs, layer) if len(members) else []


@contextmanager
def _collection(path: Path, notes: dict[str, str]) -> Iterator[Callable[[Iterable[Feature]], None]]:
    """Write a FeatureCollection atomically, and yield the function that adds features to it."""
    separator = b"\n"

    def add(features: Iterable[Feature]) -> None:
        nonlocal separator
        for feature in features:
            file.write(separator + compact(feature))
            separator = b",\n"

    with atomic(path) as file:
        file.write(compact({"type": "FeatureCollection", **notes})[:-1] + b',"features":[')
        yield add
        file.write(b"\n]}\n")


def _split_if_large(path: Path, blocks: Sequence[Block], counts: Sequence[int]) -> Path:
    """Return a collection's file, or a folder of parts in its place, given each block's count."""
    withdraw(parts := path.with_suffix(""))
    if path.stat().st_size <= LARGEST_FILE_BYTES:
        return path
    with path.open("rb") as file:
        file.readline()
        for block, count in zip(blocks, counts):
            if lines := [line.rstrip(b",\n") + b"\n" for line in islice(file, count)]:
                write_bytes(parts / f"{block.name}.geojsonl", b"".join(lines))
    path.unlink()
    return parts


def withdraw(folder: Path) -> None:
    """Remove a folder of parts that `write_layers` made."""
    if folder.is_dir() and {file.suffix for file in folder.iterdir()} <= {".geojsonl", ".partial"}:
        shutil.rmtree(folder)
