"""Whether a job's photo is older than its map, so that some changes may run backwards in time."""

from collections.abc import Sequence
from datetime import date

from ...pipeline.metrics import OlderPhoto
from ...sources.labels.files import FILE_DATE, label_date
from ..workflow import Run


def older_photo(run: Run) -> OlderPhoto | None:
    """Return how a job's photo is older than its map, or None if that is not known to be so.

    A scene that has only a year is older if the year is. Of two photos, the later one counts, as
    the mended map is of its date. A date that the labels state goes before a file's date.
    """
    plan = run.plan
    if not plan.job.rounds:
        return None
    scenes, dates = plan.site.photos[-1], _label_dates(run)
    for text in sorted(dates, key=lambda text: (FILE_DATE not in text, text), reverse=True):
        day, is_file_date = text.removesuffix(FILE_DATE), FILE_DATE in text
        if older := [one.date for one in scenes if one.date and one.date < day[: len(one.date)]]:
            photo = _describe_photo(older, len(scenes), is_later=len(plan.photos) > 1)
            return OlderPhoto(
                photo_dates=sorted({*older}),
                map_date=day,
                is_file_date=is_file_date,
                note=_note(photo, day, is_file_date),
            )
    return None


def _label_dates(run: Run) -> list[str]:
    """Return the date of each label file. Until it is fetched, a download is of the plan's day."""
    if summary := run.labels.summary:
        return summary.dates
    plan = run.plan
    planned = date.fromtimestamp(plan.as_of).isoformat()
    return [label_date(path) for path in plan.labels.paths(plan.cache) if path.exists()] + [
        planned + FILE_DATE if download.source == "url" else planned
        for download in plan.labels.downloads
        if not download.path(plan.cache).exists()
    ]


def _describe_photo(older: Sequence[str], scenes: int, is_later: bool) -> str:
    """Return a sentence's subject, such as `The photo (2018)`, given the older scenes' dates."""
    photo = "later photo" if is_later else "photo"
    span = " to ".join(dict.fromkeys([min(older), max(older)]))
    if len(older) == scenes:
        return f"The {photo} ({span})"
    return f"Part of the {photo} ({len(older):,} of {scenes:,} scenes, {span})"


def _note(photo: str, day: str, is_file_date: bool) -> str:
    claim = (
        f"may be older than the map (its file was saved on {day})"
        if is_file_date
        else f"is older than the map ({day})"
    )
    return f"{photo} {claim}: what is not seen may be newly built, and what is added may be gone."
