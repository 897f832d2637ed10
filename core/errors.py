"""The errors that users see. Every message names the cause and the remedy, on one line."""

import errno


class MapmendError(Exception):
    """A job failed while it ran."""


class InputError(MapmendError):
    """A file or a setting was refused."""


class DamagedFileError(MapmendError, ValueError):
    """A file that mapmend wrote is missing or damaged, and cannot be made again."""


def explain(error: BaseException) -> str:
    """Return the cause and the remedy, on one line, of an error that is not our own."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"The disk is full ({error.strerror}). Free some space; the same command then resumes."
        )
    if type(error).__name__ == "KilledWorker":
        return (
            "Workers died on it again and again, most likely short of memory. "
            "Run again with fewer `--workers`."
        )
    cause = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".")
    return f"{cause}. A job that had begun has the traceback in its run.log, and resumes."
