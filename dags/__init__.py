"""Jobs: which stages run over which blocks. The names in `__all__` are the Python interface."""

from ..core.errors import InputError, MapmendError
from .commands import evaluate, predict, run
from .jobs.job import Job
from .reporting.status import status

__all__ = ["InputError", "Job", "MapmendError", "evaluate", "predict", "run", "status"]
