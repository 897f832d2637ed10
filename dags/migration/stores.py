"""Carrying one stage's blocks over from its folder of version 1."""

import io
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pyarrow.parquet as pq

from ...core.files import has_size, read_whole_json, sealed, write_bytes, write_json
from ...tiling.grid import Block
from ...tiling.schema import FEATURES, LABELS
from ..executor.stage import Stage
from ..stages.dates.register import Register
from ..stages.inputs.labels import TileLabels

Link = Callable[[Path, Path], None]
"""Makes the file at the second path have the bytes of that at the first."""
COLUMNS = {"inside": "teaches", "home": "is_owner", "seen_width_m": "predicted_width_m"}
"""The present names of the stored columns."""
PROPOSED_FROM = {"extended": 0.6, "reduced": 0.8, "split": 0.8}
"""Version 1 also stored new outlines with a lower confidence than these, and did not show them."""
OVERVIEWS = "", "-4", "-16", "-64"
BLANK = {"features": 0, "nodes": 0, "matched": 0, "median_m": 0, "longest_m": 0, "files": {}}
"""The record, for any stage, of a block that holds nothing."""


def carry(
    stage: Stage,
    sources: list[Path | None],
    link: Link,
    has_fewer_blocks: bool,
    added: dict[str, Any],
) -> bool:
    """Fill a stage's folder from version 1's, and return True; or do nothing if a file is lost.

    Args:
        stage: The stage.
        sources: Its old folder. For a registered photo, the tiled one's follows.
        link: Carries the files whose format is the same.
        has_fewer_blocks: Whether the old plan's margins were narrower, round a jagged area.
        added: Members that its records lack.
    """
    if len(folders := [source for source in sources if source]) < len(sources):
        return False
    folder, listed, dropped = folders[0], {}, stage.dropped
    for block in stage.blocks:
        record = read_whole_json(folder / stage.record_path(block).name)
        if record is None and has_fewer_blocks and _lies_beyond(stage, block):
            record = BLANK
        if record is None:
            return False
        sizes = record.get("files")
        files = _unlisted_files(folder, block, record) if sizes is None else [*sizes]
        paths = {name: folder / name for name in files}
        if isinstance(stage, Register) and isinstance(block, Block):
            numbers = folders[1] / stage.scene_numbers.path(block).name
            paths |= {numbers.name: numbers} if numbers.exists() else {}
        unneeded = dropped.paths(block) if dropped and isinstance(block, Block) else ()
        needed = (name for name in paths if stage.folder / name not in unneeded)
        if not all(_is_whole(paths[name], (sizes or {}).get(name)) for name in needed):
            return False
        listed[block] = record, paths
    shutil.rmtree(stage.folder, ignore_errors=True)  # an interrupted migration may have begun it
    for block, (record, paths) in listed.items():
        sizes = {name: _carry_file(path, name, stage, link) for name, path in paths.items()}
        if isinstance(stage, TileLabels):
            record["dates"] = record.get("dates") or [record["date"]]
        members = {name: value for name, value in record.items() if not name.startswith("_")}
        write_json(stage.record_path(block), sealed(members | added | {"files": sizes}), sync=False)
    return True


def _carry_file(path: Path, name: str, stage: Stage, link: Link) -> int:
    """Carry a file into a stage's folder, and return its size there. Dropped pixels have 0."""
    target = stage.folder / name
    if not path.exists():
        return 0
    if path.suffix == ".parquet":
        schema = LABELS if isinstance(stage, TileLabels) else FEATURES
        frame = schema.to_stored(gpd.read_parquet(path).rename(columns=COLUMNS))
        if "proposal" in frame:
            frame = frame[~(frame.chance < frame.proposal.map(PROPOSED_FROM))]
        frame.to_parquet(buffer := io.BytesIO(), index=False)
        write_bytes(target, buffer.getvalue())
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        link(path, target)
    return target.stat().st_size


def _lies_beyond(stage: Stage, block: Any) -> bool:
    grid = stage.grid
    return isinstance(block, Block) and not stage.region.area.intersects(
        grid.polygon(grid.box(block))
    )


def _unlisted_files(folder: Path, block: Any, record: dict[str, Any]) -> list[str]:
    """Return the files behind a record of 25aeef1, which lists none."""
    if "blocks" in record:  # of the labels
        owners = {f"{Block(*address).name}/000000.parquet" for address in record["blocks"]}
        parts = {path.relative_to(folder).as_posix() for path in folder.glob("*/*.parquet")}
        lost = {name for name in owners if not any((folder / name).parent.glob("*.parquet"))}
        return sorted({"skipped.jsonl", *parts, *lost})
    if not block:
        return []
    if "features" in record:
        has_part = record["features"] or (folder / block.name).exists()
        return [f"{block.name}/000000.parquet"] if has_part else []
    if "pixels" in record:
        rasters = ["source", *(f"image{cell}" for cell in OVERVIEWS)] if record["pixels"] else []
    elif "-seen-" in folder.name:
        rasters = [f"seen{cell}" for cell in OVERVIEWS] if "network_seconds" in record else []
    else:
        rasters = ["nodes"]
    return [f"{block.name}.{raster}.npy" for raster in rasters]


def _is_whole(path: Path, size: int | None) -> bool:
    """Return whether a file has its recorded size or, without one, is whole by its own format."""
    if size is not None:
        return has_size(path, size)
    with suppress(FileNotFoundError, EOFError, ValueError):
        if path.suffix == ".npy":
            np.load(path, mmap_mode="r")
        elif path.suffix == ".parquet":
            pq.read_metadata(path)
        else:
            return path.read_bytes()[-1:] in (b"", b"\n")
        return True
    return False
