"""Turn aerial imagery and an imperfect map into a better map of buildings and roads.

Each name is imported when it is first used, so `import mapmend` itself takes no time.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import MendedMap, mend, open_run
    from .dags import InputError, Job, MapmendError, evaluate, predict, run, status

__all__ = [
    "InputError",
    "Job",
    "MapmendError",
    "MendedMap",
    "evaluate",
    "mend",
    "open_run",
    "predict",
    "run",
    "status",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    package = ".api" if name in ("MendedMap", "mend", "open_run") else ".dags"
    return getattr(import_module(package, __name__), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
