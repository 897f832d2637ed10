"""The lists of the features that are not in the map."""

import codecs
import csv
import heapq
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from ....core.files import atomic
from ....core.spreadsheets import as_text
from ..ids import Listed

LINE_FEATURES = 200
"""In each line of a shard's list."""


def write_shard_list(path: Path, features: Iterable[Listed]) -> None:
    """Write one shard's features, which must be in the order of their ranks."""
    remaining = iter(features)
    with atomic(path) as file:
        while line := [*islice(remaining, LINE_FEATURES)]:
            file.write(json.dumps(line).encode() + b"\n")


def write_lists(shards: Sequence[Path], skipped: Path, outside: Path) -> Counter[str]:
    """Merge the shards' lists into one of unusable features and one of those outside the area.

    Returns:
        How many were `skipped` and lie `outside`, if any.
    """
    skips = outsiders = 0
    with atomic(skipped) as lines, atomic(outside) as table:
        writer = csv.writer(codecs.getwriter("utf-8")(table), lineterminator="\n")
        writer.writerow(["id", "file", "layer"])
        for feature in heapq.merge(*map(_read_shard_list, shards)):
            if feature.problem:
                record = {"id": feature.id, "file": feature.file, "reason": feature.problem}
                lines.write(json.dumps(record).encode() + b"\n")
                skips += 1
            else:
                writer.writerow(map(as_text, (feature.id, feature.file, feature.layer)))
                outsiders += 1
    return +Counter(skipped=skips, outside=outsiders)


def _read_shard_list(path: Path) -> Iterator[Listed]:
    """Yield a shard's features. The file is not held open, as a process may open only so many."""
    position = 0
    while True:
        with path.open("rb") as file:
            file.seek(position)
            line = file.readline()
        if not line:
            return
        position += len(line)
        yield from map(Listed._make, json.loads(line))
