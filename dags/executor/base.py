"""What every way of running stages shares: finding what is left to do, and its order."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from operator import attrgetter
from pathlib import Path

from ...core.errors import DamagedFileError, InputError
from ...core.files import write_bytes
from ...core.nfs import refresh
from ..jobs.job import Job
from .code import code_digest
from .graph import unfinished, upstream
from .stage import Part, Progress, Stage, Summary
from .waves import Waves, in_waves, wave_blocks

log = logging.getLogger("mapmend")


class Executor(ExitStack):
    """Runs the blocks of stages. A subclass decides where, and releases its resources on exit.

    Args:
        progress: Told of every finished task.
        job: Its settings say where the work runs.
    """

    def __init__(self, progress: Progress, job: Job) -> None:
        super().__init__()
        self.progress, self.job = progress, job

    def make(self, goals: Callable[[], Iterable[Stage]]) -> None:
        """Finish some stages, and first all that they need and that is not done or is damaged.

        Args:
            goals: Builds the stages. It is called anew after each one that `shapes_graph`.
        """
        is_finished = cache(attrgetter("is_finished"))
        stages = unfinished(goals(), is_finished)
        if shaping := [stage for stage in stages if stage.shapes_graph]:
            stages = unfinished(shaping[:1], is_finished)
        for stage in dict.fromkeys([*reversed(shaping), *stages]):  # the most wanted comes first
            with _naming_damage(stage):
                stage.check()
        for stage in stages:
            _require_one_code(stage)
        self._finish_all(stages)
        if shaping:
            shaping[0].record()  # fails unless it is there now, so that this cannot go on for ever
            self.make(goals)

    def _finish_all(self, stages: Sequence[Stage]) -> None:
        """Finish some stages in order. Those that pass dropped pixels on run together."""
        together = in_waves(stages)
        needed = upstream(together)
        for stage in stages:
            if stage in needed and stage not in together:
                self._finish(stage)
        if together:
            waves = Waves(together)
            with self.sharing(*waves.busy):
                for stage, blocks, title in waves.run(wave_blocks(self.job)):
                    self.finish_blocks(stage, blocks, title)
        for stage in stages:
            if stage not in needed:
                self._finish(stage)

    def _finish(self, stage: Stage) -> None:
        if isinstance(stage, Summary):
            if stage.needs_gpus:
                self.release_gpus()
            stage.finish(self.progress)
            refresh(stage.folder.parent, stage.folder)  # ranks may have written it
        else:
            self.finish_blocks(stage, stage.blocks, stage.title)

    def finish_blocks(self, stage: Stage, blocks: Sequence[Part | None], title: str) -> None:
        """Run those of some blocks that are not done or are damaged, under the name `title`."""
        stage.scope.folder.refresh()
        if not (pending := stage.pending(blocks)):
            return
        with _naming_damage(stage):
            steps = stage.steps(self.progress)  # what it works out for them is shared with it
        healed = _forget_damaged(stage, pending, title)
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

    def release_gpus(self) -> None:
        """Close the GPUs of this machine that earlier tasks have opened."""

    def check(self) -> None:
        """Refuse at once a place to run that cannot be had."""

    def _run(self, stage: Stage, pending: list[Part | None], total: int, title: str) -> None:
        """Do the `pending` blocks, of `total` in all, of a stage that is shared."""
        raise NotImplementedError


def task_name(title: str, block: Part | None) -> str:
    """Return a block's task in words, such as `Round 1: predict, block 0_-1`."""
    return f"{title}, block {block.name}" if block else title


def _require_one_code(stage: Stage) -> None:
    """Refuse to add to a stage's folder that other code has begun.

    A plan from before an upgrade still names that code's folders. This code may read them, and
    may begin others, which it then marks as its own. It may also add pixels, as they have no ids.
    """
    if stage.scope.code == code_digest() or stage.pixels or isinstance(stage, Summary):
        return
    mark = stage.folder / f"{code_digest()}.code"
    if not mark.exists() and any(stage.folder.glob("*")):
        refusal = (
            f"Another release of mapmend began the stage `{stage.title}`. Give the job to "
            "`mapmend run` again; its trained models and its review are kept."
        )
        if path := stage.damaged_file:
            raise DamagedFileError(f"{path} is missing or damaged. {refusal}")
        raise InputError(refusal)
    write_bytes(mark, b"")


@contextmanager
def _naming_damage(stage: Stage) -> Iterator[None]:
    """If going on with a stage that was begun is refused, say which of its files is wanted."""
    try:
        yield
    except InputError as error:
        if any(stage.folder.glob("*.json")) and (path := stage.lost_file):
            raise DamagedFileError(f"{path} is missing or damaged. {error}") from error
        raise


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
