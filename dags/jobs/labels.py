"""The label files and downloads that were found for a job, and how they are read."""

from pathlib import Path
from typing import Any

from ...core.classes import FeatureClass
from ...sources.labels.downloads import Download
from ...sources.layers.choice import LayerChoice
from ...sources.services.web import Cache
from .stamps import LabelHistory
from .value import Value, digest_of


class LabelSources(Value, frozen=True):
    """Where a job's labels come from. A job of `predict` has no source."""

    files: dict[str, str]
    """The stamp of each of the user's files, by its path."""
    downloads: tuple[Download, ...]
    layers: tuple[LayerChoice, ...]
    """What becomes of each layer of `files`."""
    classes: tuple[FeatureClass, ...]
    """The classes that are read."""
    wanted_layers: tuple[str, ...]
    """The job's `layer`."""
    id_column: str | None
    history: LabelHistory
    are_repeatable: bool = True
    """Whether reading the files again gives each label the id that it has in the map."""

    def __bool__(self) -> bool:
        return bool(self.files or self.downloads)

    def paths(self, cache: Cache) -> list[Path]:
        """Return the user's files, and where the downloaded ones lie in a cache."""
        return [*map(Path, self.files), *(one.path(cache) for one in self.downloads)]

    @property
    def stamps(self) -> list[str]:
        """What identifies the files and the downloads. It survives moving them."""
        return [*self.files.values(), *(download.stamp for download in self.downloads)]

    @property
    def settings(self) -> list[Any]:
        """All that the user said of how the files are read."""
        own = [(c.own_class, self.files[c.path], c.name) for c in self.layers if c.own_class]
        widths = [one.width_m for one in self.classes if one.is_own]
        return [sorted({name.lower() for name in self.wanted_layers}), self.id_column, own, widths]

    @property
    def identity(self) -> str:
        """A digest of `stamps` and `settings`, which no upgrade changes."""
        return digest_of(self.stamps, self.settings)

    @property
    def key(self) -> str:
        """A digest of all that decides which labels are read."""
        return digest_of(self.identity, self.classes, self.are_repeatable)
