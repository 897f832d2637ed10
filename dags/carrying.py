"""`review_from`: an earlier run's review, kept in this run's folder and laid on its changes."""

from filelock import FileLock

from ..core.errors import InputError
from ..core.files import write_bytes
from ..core.folder import RunFolder
from ..results.earlier import carried_decisions
from ..results.review import Review, record
from ..tiling.grid import WGS84
from .guards.review import require_whole_review
from .jobs.job import Job
from .view import finished_map
from .workflow import Result, Run


def require_earlier_review(job: Job, folder: RunFolder) -> None:
    """Refuse a job whose `review_from` has no decision, unless its own folder has kept those."""
    if not job.review_from:
        return
    earlier = RunFolder(job.review_from)
    require_whole_review(earlier)
    reviews = (Review(path, WGS84) for path in (earlier.earlier_review, earlier.review))
    is_kept = folder.earlier_review.exists() and not earlier.root.exists()
    if not (any(review.entries for review in reviews) or is_kept):
        raise InputError(
            f"No change has been reviewed in {job.review_from}. Name a run folder that has been "
            "reviewed with `mapmend serve`, or leave `--review-from` out."
        )


def keep_earlier_review(run: Run) -> None:
    """Copy the review of a job's `review_from` into its folder, after any that this one carried.

    So a decision outlasts a year in which its change was not proposed.
    """
    if not (named := run.plan.job.review_from):
        return
    earlier = RunFolder(named)
    paths = [path for path in (earlier.earlier_review, earlier.review) if path.exists()]
    if lines := [line for path in paths for line in path.read_bytes().splitlines()]:
        write_bytes(run.folder.earlier_review, b"\n".join(dict.fromkeys(lines)) + b"\n")


def with_earlier_decisions(result: Result) -> Result:
    """Add to an exported result's review the earlier decisions that still hold, and return it."""
    run, folder, moves = result.run, result.run.folder, result.policy.moves
    if not (run.plan.job.review_from and folder.earlier_review.exists()):
        return result
    require_whole_review(folder)
    earlier = Review(folder.earlier_review, run.plan.site.grid.crs)
    with FileLock(folder.review_lock):
        current = finished_map(Result(run, result.last, moves))
        if lines := [*carried_decisions(current, earlier)]:
            record(folder.review, *lines)
    return Result(run, result.last, moves)
