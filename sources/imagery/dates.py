"""Reading when a scene was flown, from its name or from what the user adds to its source."""

import re
import time
from pathlib import Path

from ...core.errors import InputError
from ..services.web import is_url

YEAR = r"19[4-9]\d|20[0-4]\d"
DAY = re.compile(rf"(?<!\d)({YEAR})-?(0[1-9]|1[0-2])-?(0[1-9]|[12]\d|3[01])(?!\d)")
NUMBER = r"(?<!\d)[1-9]\d{3}(?!\d)"
NUMBERS = re.compile(rf"{NUMBER}(?:[-_ .]?[A-Za-z]?{NUMBER})*")
"""Numbers of four digits in a row, as in `6484_1995_2022` and `E6484N1995`."""


def split_date(source: str) -> tuple[str, str | None]:
    """Return a source without the date at its end, as in `flight.tif:2024`, and that date."""
    rest, _, date = source.rpartition(":")
    if not rest or not re.fullmatch(r"\d[\d-]*", date):
        return source, None
    if date_in(date) == date and (is_url(source) or not Path(source).exists()):
        return rest, date
    if is_url(source) or Path(source).exists():
        return source, None
    raise InputError(f"{source} ends in no date of a flight. Write YYYY or YYYY-MM-DD.")


def date_in(name: str) -> str | None:
    """Return a name's first whole date as YYYY-MM-DD, else its one year, else None."""
    for year, month, day in DAY.findall(name):
        if years_in(year):
            return f"{year}-{month}-{day}"
    years = {year for row in NUMBERS.findall(name) for year in _years_beside_a_sheet(row)}
    return years.pop() if len(years) == 1 else None


def years_in(text: str) -> list[str]:
    """Return the numbers in a text that could be a year of flying. A future one cannot."""
    years = re.findall(rf"(?<!\d)(?:{YEAR})(?!\d)", text)
    return [year for year in years if int(year) <= time.gmtime().tm_year]


def _years_beside_a_sheet(row: str) -> list[str]:
    """Return the years in a row of numbers. Two in a row are a sheet's easting and northing."""
    numbers = re.findall(NUMBER, row)
    if len(numbers) == 2:
        is_season = row == f"{numbers[0]}-{int(numbers[0]) + 1}"
        return years_in(numbers[0]) if is_season else []
    if len(numbers) == 3:
        ends = years_in(f"{numbers[0]} {numbers[2]}")
        return [year for year in ends if year >= "2000"] or ends
    return years_in(row)
