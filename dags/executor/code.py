"""The digest of the code that computes maps."""

from functools import cache
from pathlib import Path

from ...core.errors import InputError
from ...core.files import key

COMPUTING = "core", "dags", "models", "pipeline", "results", "sources", "tiling"
"""The packages whose code can change a stage's result."""


@cache
def code_digest() -> str:
    """Return a digest of this installation's `COMPUTING` packages, the same on every system."""
    root = Path(__file__).parents[2]
    paths = (path for package in COMPUTING for path in (root / package).rglob("*.py"))
    return key({path.relative_to(root).as_posix(): path.read_text("utf-8") for path in paths})


def require_code(digest: str, who: str) -> None:
    """Refuse work from a process with other code, whose keys would not stand for our results.

    Args:
        digest: The `code_digest` of the process that hands out the work.
        who: This process in words, such as `The worker on node-7`.
    """
    if digest != code_digest():
        raise InputError(
            f"{who} runs other code ({code_digest()}) than the job does ({digest}). Install the "
            "same mapmend on every machine, and restart the workers."
        )
