import json
import shutil

import pytest

from mapmend.dags import InputError, Job, commands, run, status

from support import mapmend


@pytest.fixture(scope="session")
def staged_job(hamlet_file):
    return Job.load(hamlet_file, steps=10)


@pytest.fixture(scope="session")
def staged(staged_job, once):
    """The folder of that job's two rounds on the hamlet, with each stage run alone."""

    def fill(out):
        commands.plan(staged_job, out)
        for early in commands.train, commands.mend, commands.export:
            with pytest.raises(InputError, match="first"):
                early(out)
        commands.tile(out)
        for _ in range(3):  # one more than there are rounds
            assert not status(out)["finished"]
            commands.train(out)
            commands.mend(out)
        commands.export(out)
        state = json.loads(mapmend("status", out, "--json").stdout)
        assert state["finished"] and all(row["done"] == row["total"] for row in state["stages"])

    return once("staged", fill)


@pytest.fixture
def staged_copy(staged, tmp_path):
    return shutil.copytree(staged, tmp_path / "moved here")


@pytest.fixture(scope="session")
def cyclegan(job_file, hamlet, once):
    """The folder of a finished run of a CycleGAN on the hamlet."""
    sources = {"imagery": hamlet.photo, "labels": hamlet.damaged}
    job = Job.load(job_file, **sources, model="cyclegan", rounds=1, steps=70)
    return once("cyclegan", lambda out: run(job, out))
