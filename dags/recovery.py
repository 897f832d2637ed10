"""Restoring what a job keeps, its networks and its rounds' outcomes, from their second copies.

Lost work needs nothing here: it is cache, and is made again if it is needed. But a lost summary or
network would make a round look unfinished, and so have it trained again.
"""

from ..core.files import read_whole_json
from ..core.folder import RunFolder
from ..models.training.summary import TrainingSummary
from ..pipeline.metrics import Metrics
from .graphs.rounds import Round
from .guards.outputs import Outputs
from .jobs.plan import Plan
from .stages.detection.network import Network
from .workflow import Run


def earlier_plan(folder: RunFolder) -> Plan | None:
    """Return a folder's plan or, if that is lost, its newest copy beside some models."""
    if not folder.root.is_dir():
        return None
    copies = (copy for job in folder.jobs_models for copy in job.glob(folder.plan.name))
    newest_first = sorted(copies, key=lambda copy: -copy.stat().st_mtime)
    stored = filter(None, map(read_whole_json, (folder.plan, *newest_first)))
    return next(map(Plan.model_validate, stored), None)


def recover(run: Run) -> None:
    """Restore what is lost of a job's finished rounds, as far as that takes no training."""
    stored = read_whole_json(run.folder.metrics) or {}
    published = (
        Metrics.model_validate(stored).rounds if stored.get("models") == run.plan.models else []
    )
    for current in run.every_round():
        if not current.outcome.summary and current.number <= len(published):
            current.outcome.restore(published[current.number - 1])
        for network in current.networks:
            if network.lost_file and (summary := _known_summary(network, current)):
                _restore(network, summary, run)
        if not current.is_trained:
            return


def _known_summary(network: Network, current: Round) -> TrainingSummary | None:
    """Return what a network's training reported, or None if it has not ended."""
    if summary := network.summary:
        return summary
    if network is current.outcome.network and (metrics := current.outcome.metrics):
        return metrics.training
    return network.unrecorded_training()


def _restore(network: Network, summary: TrainingSummary, run: Run) -> None:
    """Restore a network from its own files or from the published bundle, or mark it as lost."""
    network.restore(network.folder, summary)
    if network.lost_file and not Outputs(run.folder).is_edited(run.folder.model):
        network.restore(run.folder.model, summary)
    if not network.summary:
        network.record_loss(summary)
