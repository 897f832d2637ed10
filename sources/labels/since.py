"""The day from which a feature exists, by its `start_date` or a column of the year built."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from functools import cache
from typing import Any

COLUMNS = re.compile(
    r"(building)?startdate"
    r"|(act|actual|bldg|building)?(year|yr|date)(of)?(built|blt|constr(uct(ed|ion))?)\d?"
    r"|(built|build|blt|constr(uct(ion)?)?|cnstrct)(year|yr|date)"
)
"""The names of such columns, in lower case and without signs: `YEAR_BUILT`, `CNSTRCT_YR`."""
DAY = re.compile(r"(?<!\d)([12]\d{3})(?:[-/](\d\d?)(?!\d)(?:[-/](\d\d?))?|(\d\d)(\d\d))?(?!\d)")
"""A year, with any month and day: `2021`, `2021-03`, `2021/03/15` or `20210315`."""
YEAR_LAST = re.compile(r"(?<![\d./-])(\d\d?)[-./](\d\d?)[-./]([12]\d{3})(?!\d)")
"""A day as spreadsheets write it: `15.03.2021`, or `3/4/2021`, which may be in March or April."""
CENTURY = re.compile(r"\bc(1\d|2[01])\b")
"""OpenStreetMap's `C18`, for the years from 1700."""
OPEN_START = re.compile(r"\b(before|pre|bce?)\b|^(<|\.\.)")
"""A value that sets no earliest day, such as `before 1855`."""


def first_day(columns: Mapping[str, Any], created: str = "") -> str:
    """Return the earliest day on which a feature may have been built, or "" if that is unknown.

    `1860s`, `~1860` and `1860..1875` all give `1860-01-01`. Placeholders such as 0 and 9999 are
    not dates.

    Args:
        columns: The user's columns, in any case and of any type.
        created: The day on which the feature was first mapped, as YYYY-MM-DD, if that is known.
            It is taken if the columns state no date.
    """
    stated = (str(value).lower() for name, value in columns.items() if _holds_start(name))
    return min((day for text in stated for day in _days(text)), default=created)


@cache
def _holds_start(name: str) -> bool:
    return bool(COLUMNS.fullmatch(re.sub(r"[\W_]", "", name.lower())))


def _days(text: str) -> list[str]:
    """Return the first day of each period that a value names, and "" for one with no start."""
    if OPEN_START.search(text):
        return [""]
    text = YEAR_LAST.sub(_year_first, text)
    days = [f"{int(century) - 1:02}00-01-01" for century in CENTURY.findall(text)]
    for match in DAY.finditer(text):
        year, month, day = [*map(int, filter(None, match.groups())), 1, 1][:3]
        first = date(year, 1, 1)
        with suppress(ValueError):  # `2019-21` is a range of years
            first = date(year, month, day)
        days.append(first.isoformat())
    return days


def _year_first(match: re.Match[str]) -> str:
    """Return a match of `YEAR_LAST` as year, month and day. The smaller number is the month."""
    month, day = sorted(map(int, match.groups()[:2]))
    return f"{match[3]}-{month}-{day}"
