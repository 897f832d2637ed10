import numpy as np
import shapely

from mapmend.pipeline.survey.flights import MOST_FLIGHTS, flights
from mapmend.sources.imagery.scenes import Scene


def grouped(*rows):
    """Each row is a date, a pixel size, and where a scene of 5 km lies, in km to the east."""
    scenes = [Scene("", "", "", date, "", pixel_m, (1, 2, 3)) for date, pixel_m, _ in rows]
    west = np.array([km for *_, km in rows]) * 1000
    return flights(scenes, shapely.box(west, 0, west + 5000, 5000))


def test_a_flight_shares_a_day_a_pixel_size_and_a_place():
    day = [("2022-06-01", 0.6, km) for km in (0, 5, 10, 500)]
    others = ("2022-06-02", 0.6, 15), ("2022-06-01", 0.3, 15), (None, 0.6, 20), (None, 0.6, 25)
    assert grouped(*day, *others) == [[0, 1, 2], [3], [4], [5], [6, 7]]


def test_a_countrys_days_are_merged_into_months():
    days = [f"2022-{month:02}-{day:02}" for month in range(5, 10) for day in range(1, 29)]
    found = grouped(*((day, 0.6, 5 * number) for number, day in enumerate(days)))
    assert found == np.arange(len(days)).reshape(5, 28).tolist()


def test_scattered_places_make_a_bounded_number_of_flights():
    found = grouped(*((None, 0.6, 100 * number) for number in range(500)))
    assert len(found) == MOST_FLIGHTS
    assert sorted(index for flight in found for index in flight) == [*range(500)]
