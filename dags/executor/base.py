"""What every way of running stages shares: finding the unfinished blocks, and the summary."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ...core.nfs import refresh
from .stage import Part, Progress, Stage

log = logging.getLogger("mapmend")


class Executor(ExitStack):
    """Runs the blocks of stages. A subclass decides where, and releases its resources on exit.

    Args:
        progress: Told of every finished task.
    """

    def __init__(self, progress: Progress) -> None:
        super().__init__()
        self.progress = progress

    def finish(self, stage: Stage) -> None:
        """Run a stage's unfinished blocks, and then have it summarised."""
        self.finish_blocks(stage, stage.blocks, stage.title)
        if not stage.has_summary:
            stage.summary_path.unlink(missing_ok=True)
            stage.summarise()

    def finish_blocks(self, stage: Stage, blocks: Sequence[Part | None], title: str) -> None:
        """Run those of some blocks that are not done or are damaged, under the name `title`."""
        stage.scope.folder.refresh()
        if not (pending := stage.pending(blocks)):
            return
        with stage.naming_damage():
            stage.require_same_version()
        healed = _forget_damaged(stage, pending, title)
        steps = stage.steps()  # what the stage works out for them is shared with it
        with self.sharing(stage):
            for name, parts in steps:
                if waiting := stage.pending(parts):
                    self._run(stage, waiting, len(parts), f"{title} ({name})")
            self._run(stage, pending, len(blocks), title)
        refresh(*sorted(healed))

    @contextmanager
    def sharing(self, *stages: Stage) -> Iterator[None]:
        """Keep some stages where their tasks run, with what they cache, such as a network."""
        raise NotImplementedError

    def check(self) -> None:
        """Refuse at once a place to run that cannot be had."""

    def _run(self, stage: Stage, pending: list[Part | None], total: int, title: str) -> None:
        """Do the `pending` blocks, of `total` in all, of a stage that is shared."""
        raise NotImplementedError


def task_name(title: str, block: Part | None) -> str:
    """Return a block's task in words, such as `Round 1: predict, block 0_-1`."""
    return f"{title}, block {block.name}" if block else title


def _forget_damaged(stage: Stage, pending: list[Part | None], title: str) -> set[Path]:
    """Delete the records that would vouch for half of a block's new files.

    Returns:
        The folders in which those blocks have lost files, and the folders above.
    """
    damaged = [block for block in pending if stage.record_path(block).exists()]
    lost = [path for block in damaged for path in stage.damage(block)]
    if lost:
        words = "%s is missing or damaged. %s: %d block(s) are done again."
        log.info(words, lost[0], title, len(damaged))
    for block in damaged:
        stage.record_path(block).unlink()
    return {folder for path in lost for folder in path.parents[:2]}
