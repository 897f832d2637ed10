"""Jobs: which stages run over which blocks. The names in `__all__` are the Python interface."""

import sys

from ..core.errors import InputError, MapmendError
from . import commands as verbs
from .commands import evaluate, predict, run
from .planning import job
from .planning.job import Job
from .reporting import status as _status
from .reporting.status import status

__all__ = ["InputError", "Job", "MapmendError", "evaluate", "predict", "run", "status"]

# Programs written against version 1 may import those names from the modules that defined them.
sys.modules.update(
    {f"{__name__}.job": job, f"{__name__}.verbs": verbs, f"{__name__}.status": _status}
)
