"""The last check before a map is published: nothing is lost, and nothing is there twice."""

from collections import Counter
from pathlib import Path

from ..core.errors import DamagedFileError
from ..core.status import Status
from ..results.layers import MAP, select
from ..results.table import read_table, table_path
from ..tiling.grid import Block
from .workflow import Result

Names = Counter[tuple[str, str]]
"""How often each class and id occurs."""


def audit(result: Result) -> None:
    """Refuse an exported map unless it has each given feature once, and all that was added.

    One block owns each label, in the tiles and in the map, so blocks are compared one at a time.
    """
    labels, given = result.last.labels, Counter[str]()
    for block in result.export.blocks:
        given.update(kind for kind, _ in _audit_block(result, block).elements())
    if not (result.mapping.mended and (summary := labels.summary)):
        return
    for feature_class in result.run.plan.classes:
        tiled, read = given[feature_class.name], summary.counts.get(feature_class.name, 0)
        if tiled != read:
            raise _refusal(labels.folder, f"has {tiled:,} of the {read:,} {feature_class.layer}")


def _audit_block(result: Result, block: Block) -> Names:
    """Check a block's exported table, and return the given features in it."""
    mapping, folder = result.mapping, result.export.folder
    features = select(read_table(table_path(folder, block)), MAP)
    if len(features) != mapping.features.record(block).features:
        raise _refusal(result.export.record_path(block), "stands for a table that lacks features")
    features = features[features.status != Status.ADDED]
    exported = Names(zip(features.kind.to_numpy(), features.id.to_numpy()))
    if not mapping.mended:
        return exported
    labels = result.last.labels.store.read(block)
    given = Names(zip(labels.kind[labels.is_owner], labels.id[labels.is_owner]))
    if wrong := next(iter((given - exported) + (exported - given)), None):
        fault = f"gives the {' '.join(wrong)} {exported[wrong]} time(s), and not {given[wrong]}"
        stale = [mapping.mended.folder, folder]
        if not given[wrong]:
            stale.append(result.last.labels.folder)
        raise _refusal(mapping.mended.folder, fault, stale)
    return exported


def _refusal(path: Path, fault: str, stale: list[Path] | None = None) -> DamagedFileError:
    names = " and ".join(map(str, stale)) if stale else "it"
    return DamagedFileError(
        f"The map is not published, as {path} {fault}. Delete {names}, and run the job again."
    )
