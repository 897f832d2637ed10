"""Noticing that a review has lost decisions which the published map holds."""

from pathlib import Path

from ...core.errors import DamagedFileError
from ...core.files import read_whole_json, write_bytes
from ...core.folder import RunFolder


def back_up_review(folder: RunFolder, size: int) -> None:
    """Keep a copy of the review's first `size` bytes: the decisions that are being published."""
    if size:
        write_bytes(folder.review_backup, folder.review.read_bytes()[:size])


def require_whole_review(folder: RunFolder) -> None:
    """Refuse to go on if the review lacks a decision that it had at the last export.

    Otherwise what a reviewer has rejected would be published again.
    """
    review, backup = _read(folder.review), _read(folder.review_backup)
    exported_size = (read_whole_json(folder.metrics) or {}).get("review_bytes", 0)
    if lost := {*backup.splitlines()} - {*review.splitlines()}:
        raise DamagedFileError(
            f"{folder.review} has lost {len(lost):,} decision(s) since the last export. To restore "
            f"them, copy {folder.review_backup} to that name, or put its lines before any newer "
            f"ones there. To go on without them, delete that backup and {folder.metrics}."
        )
    if not backup and len(review) < exported_size:
        raise DamagedFileError(
            f"{folder.review} has lost decisions since the last export. Put it back from a backup "
            f"of yours. To go on without them, delete {folder.metrics}."
        )


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""
