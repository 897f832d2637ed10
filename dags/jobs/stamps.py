"""The stamps of a job's label files: they change with the features, and never with a release."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from pathlib import Path

from pydantic import Field

from ...core.files import key
from ...core.records import JsonModel
from ...sources.formats.layer import Layer
from ...sources.labels.files import feature_digest, is_map_file, label_digest, label_stamp
from ...sources.layers.choice import LayerChoice, layers_to_read


class LabelHistory(JsonModel, frozen=True):
    """What a run folder remembers of its label files, from plan to plan."""

    digests: dict[str, list[str]] = Field(default_factory=dict)
    """By name and `label_stamp`, the digests of the files that were first met with these."""
    features: dict[str, str] = Field(default_factory=dict)
    """By a stamp and the layers that were read, the `feature_digest` of the file that got it."""

    def holds(self, path: Path, layers: Sequence[Layer], stamp: str) -> bool:
        """Return whether a file has the bytes that got a stamp, or its layers the same features."""
        return self.recognise(path, label_digest(path), layers, [stamp]) is not None

    def recognise(
        self, path: Path, digest: str, layers: Sequence[Layer], stamps: Collection[str]
    ) -> str | None:
        """Return the one of some stamps that a file deserves, whatever its name and time are now.

        Args:
            path: The file.
            digest: Its `label_digest`.
            layers: Those of it that are read.
            stamps: Of files that it may be a copy of.
        """
        copies = (entry for entry, digests in self.digests.items() if digest in digests)
        namesakes = (entry for entry in self.digests if entry.startswith(f"{path.name}/"))
        for entry in chain([_entry(path)], copies, namesakes):
            if (stamp := self.stamp_of(entry, digest)) in stamps:
                return stamp
        known = {self.features.get(_reading(stamp, layers)): stamp for stamp in reversed([*stamps])}
        known.pop(None, None)
        return known.get(feature_digest(layers)) if known else None

    def with_features(
        self, stamps: Mapping[str, str], layers: Sequence[LayerChoice]
    ) -> "LabelHistory":
        """Return the history with the features that some files hold now, under their stamps."""
        features = dict(self.features)
        for path, read in layers_to_read(layers).items():
            if read and (name := _reading(stamps[str(path)], read)) not in features:
                features |= {name: digest} if (digest := feature_digest(read)) else {}
        return self.model_copy(update={"features": features})

    def stamp_of(self, entry: str, digest: str) -> str:
        """Return the stamp of a file with an entry in `digests`, or none yet, and some bytes.

        It is that of size and time alone while the file holds what it held
        when it was first met with these.
        """
        plain = entry.rpartition("/")[2]
        return plain if digest in self.digests.get(entry, [digest]) else key(plain, digest)


def stamp_labels(
    files: Mapping[str, Sequence[Path]],
    layers: Sequence[LayerChoice],
    earlier: Mapping[str, str],
    history: LabelHistory,
) -> tuple[dict[str, str], LabelHistory]:
    """Return the stamp of each label file by its path, and the history with these files in it.

    A file keeps its earlier stamp if it was touched, copied or saved again with the same features.

    Args:
        files: Those of each source.
        layers: What becomes of their layers.
        earlier: The stamps in the plan that the run folder holds, if any.
        history: That plan's.
    """
    read, stamps, met = layers_to_read(layers), {}, defaultdict(list)
    unclaimed = dict.fromkeys(earlier.values())
    for path in (path for paths in files.values() for path in paths):
        is_stray = not (is_map_file(path) or read.get(path, True))  # it changes no key
        if not is_stray and str(path) not in stamps:
            entry, digest = _entry(path), label_digest(path)
            kept = history.recognise(path, digest, read.get(path, ()), unclaimed)
            stamps[str(path)] = kept or history.stamp_of(entry, digest)
            unclaimed.pop(stamps[str(path)], None)
            met[entry].append(digest)
    history = LabelHistory(digests=met | history.digests, features=history.features)
    return stamps, history.with_features(stamps, layers)


def _reading(stamp: str, layers: Sequence[Layer]) -> str:
    """Return a key of `LabelHistory.features`. A layer that is named by its file has no name."""
    return f"{stamp}/{key([layer.name if layer.in_database else '' for layer in layers])}"


def _entry(path: Path) -> str:
    return f"{path.name}/{label_stamp(path)}"
