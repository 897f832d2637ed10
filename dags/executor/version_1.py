"""Checking the work of mapmend's first release, whose records list no files.

What that release wrote is fixed, so a new stage needs nothing here.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from ...core.classes import BASE_CLASSES
from ...tiling.grid import Block

OVERVIEWS = "", "-4", "-16", "-64"
TARGETS = "target", "weight", "validation", "weight-centres", "validation-centres"
LAYERS = *(feature_class.layer for feature_class in BASE_CLASSES), "changes"


def damaged_files(stage: str, record_path: Path, record: dict[str, Any]) -> list[Path]:
    """Return the files behind a record that are missing, or that their own format shows cut short.

    Args:
        stage: The stage's name.
        record_path: The record's file, in the stage's folder.
        record: What that file holds.
    """
    folder, block = record_path.parent, record_path.stem
    files = [folder / f"{block}.{name}.npy" for name in _rasters(stage, record)]
    if stage == "labels":
        files += [folder / "skipped.jsonl", *folder.glob("*/*.parquet")]
        owners = (folder / Block(*address).name for address in record["blocks"])
        files += [owner / "*.parquet" for owner in owners if not any(owner.glob("*.parquet"))]
    elif stage in ("found", "mended"):
        if record["features"] or (folder / block).exists():
            files.append(folder / block / "000000.parquet")
    elif stage == "export":
        files += [folder / layer / f"{block}.geojsonl" for layer in LAYERS]
    return [path for path in files if not _is_whole(path)]


def _rasters(stage: str, record: dict[str, Any]) -> list[str]:
    """Return the names of the rasters that a block with this record got."""
    if stage == "imagery" and record["pixels"]:
        return ["source", *(f"image{cell}" for cell in OVERVIEWS)]
    if stage == "lessons" and any(record["weight"] + record["validation"]):
        return list(TARGETS)
    if stage == "seen" and "network_seconds" in record:
        return [f"seen{cell}" for cell in OVERVIEWS]
    return {"votes": ["votes"], "lattice": ["nodes"]}.get(stage, [])


def _is_whole(path: Path) -> bool:
    with suppress(FileNotFoundError, EOFError, ValueError):
        if path.suffix == ".npy":
            np.load(path, mmap_mode="r")
        elif path.suffix == ".parquet":
            pq.read_metadata(path)
        else:
            return path.read_bytes()[-1:] in (b"", b"\n")
        return True
    return False
