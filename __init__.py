"""Turn aerial imagery and an imperfect map into a better map of buildings and roads.

Each name is imported when it is first used, so `import mapmend` itself takes no time.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .dags import InputError, Job, MapmendError, evaluate, predict, run, status

__all__ = ["InputError", "Job", "MapmendError", "evaluate", "predict", "run", "status"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".dags", __name__), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
