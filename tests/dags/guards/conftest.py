import geopandas as gpd
import pytest

from mapmend.dags import Job
from mapmend.results.review import record


@pytest.fixture
def job(job_file):
    return Job.load(job_file)


@pytest.fixture
def reject(finished):
    """Rejects the nth added building of a copy of `finished`, and returns its id."""
    added = gpd.read_file(finished / "buildings.geojson").query("status == 'added'")

    def reject(folder, n):
        row = added.iloc[n]
        entry = {"class": "building", "status": "added", "id": row.id, "decision": "rejected"}
        record(folder / "review.jsonl", entry | {"geometry": row.geometry.__geo_interface__})
        return row.id

    return reject
