"""Keeping folders, hosts and addresses out of `metrics.json` and the report, which get mailed."""

from pathlib import PurePath
from typing import Any
from urllib.parse import urlsplit

from ...core.secrets import HIDDEN, redact
from ...models.training.summary import TrainingSummary
from ...sources.services.postgis import is_postgis
from ...sources.services.web import is_url
from ..jobs.job import PATHS, Job

LOCAL_SETTINGS = {"cache", "scheduler", *(key for key in Job.model_fields if key.endswith("_url"))}
"""The settings that describe the user's machines and network, and not the map."""


def short_name(source: str) -> str:
    """Return the last part of a path or URL, such as `photo.tif`. A box or a place stays whole."""
    if is_postgis(source):
        return "PostGIS"
    source = redact(source)
    return (
        PurePath(urlsplit(source.replace(HIDDEN, "")).path if is_url(source) else source).name
        or HIDDEN
    )


def public_settings(job: Job) -> dict[str, Any]:
    """Return a job's settings with each source's `short_name`, and `LOCAL_SETTINGS` hidden."""
    settings = job.model_dump(mode="json")
    settings |= {key: _shortened(settings[key]) for key in PATHS}
    settings |= {key: settings[key] and HIDDEN for key in LOCAL_SETTINGS}
    for declared in settings["classes"].values():
        declared["labels"] = _shortened(declared["labels"])
    return redact(settings)


def with_numbered_hosts(training: TrainingSummary) -> TrainingSummary:
    """Return a summary whose ranks' hosts are called `host 1`, `host 2` and so on."""
    if not training.ranks:
        return training
    hosts = dict.fromkeys(rank.host for rank in training.ranks)
    names = {host: f"host {number}" for number, host in enumerate(hosts, 1)}
    ranks = [rank.model_copy(update={"host": names[rank.host]}) for rank in training.ranks]
    return training.model_copy(update={"ranks": ranks})


def _shortened(sources: str | list[str] | None) -> str | list[str] | None:
    if isinstance(sources, list):
        return [*map(short_name, sources)]
    return sources and short_name(sources)
