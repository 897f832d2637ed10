"""Submitting a chain, with Slurm's programs mocked. `programs/test_slurm.py` has the real ones."""

from pathlib import Path

import pytest

from mapmend.cli.hpc.submit import Resources, chain, submit
from mapmend.core.folder import RunFolder
from mapmend.dags import InputError, Job, commands
from mapmend.dags.workflow import Run

NUMBERING = 'echo "$(wc -l <"$log");cluster"'


@pytest.fixture
def planned(job_file, tmp_path):
    commands.plan(Job.load(job_file), out := tmp_path / "a 100% run")
    return out


def test_each_job_waits_for_the_one_before_and_takes_its_options(planned, mock_program):
    sbatch = mock_program("sbatch", NUMBERING)
    submit(planned, Resources(sbatch=("--comment=a b",), train_sbatch=("--partition=gpu",)))
    names = ["tile", "train-1", "mend-1", "train-2", "mend-2", "export"]
    assert [Path(call[-1]).stem for call in sbatch()] == names
    for before, (name, call) in enumerate(zip(names, sbatch())):
        assert (f"--dependency=afterok:{before}" in call) == (before > 0)
        assert "--comment=a b" in call and ("--partition=gpu" in call) == ("train" in name)
        assert f"--output={planned.parent}/a 100%% run/slurm/{name}.out" in call

    mock_program("squeue", "echo 5; echo 6; echo 77")
    with pytest.raises(InputError, match="`scancel 5 6`"):
        submit(planned, Resources())
    mock_program("squeue", "echo 77")
    submit(planned, Resources())
    assert len(sbatch()) == 12


def test_a_refused_job_takes_back_those_before_it(planned, mock_program):
    refusal = 'case "$*" in *mend-1.sh) echo "sbatch: error: QOS limit" >&2; exit 1;; esac'
    mock_program("sbatch", f"{refusal}\n{NUMBERING}")
    scancel = mock_program("scancel")
    with pytest.raises(InputError, match="QOS limit"):
        submit(planned, Resources())
    assert scancel() == [["1", "2"]]


def test_a_dry_run_needs_no_slurm_and_a_real_one_says_so(planned, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    submit(planned, Resources(nodes=3, gpus=4, cpus=32), dry_run=True)
    script = (planned / "slurm/train-2.sh").read_text()
    for words in "--nodes=3", "--ntasks-per-node=4", "--cpus-per-task=8", "--gres=gpu:4":
        assert f"#SBATCH {words}\n" in script
    assert ":-pmi2}" in script and "--device=cuda" in script
    with pytest.raises(InputError, match="`sbatch` is not on the path"):
        submit(planned, Resources())


def test_bad_input_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(InputError, match="`4:00:00` is not an option"):
        Resources(sbatch=("4:00:00",))
    with pytest.raises(InputError, match="mapmend plan"):
        submit(tmp_path / "none", Resources(), dry_run=True)
    assert not (tmp_path / "none").exists()


def test_finished_rounds_are_not_queued_again(finished):
    run = Run.open(RunFolder(finished), scheduler="tcp://127.0.0.1:9")
    scripts = chain(run, Resources())
    assert [script.name for script in scripts] == ["tile", "export"]
    assert all("--scheduler=tcp://127.0.0.1:9" in script.arguments for script in scripts)


def test_jobs_do_not_inherit_the_step_that_submits_them(planned, mock_program, monkeypatch):
    step = "SLURM_JOB_ID", "SLURM_CPU_BIND", "SLURM_STEP_NUM_TASKS", "PMI_SIZE", "SRUN_DEBUG"
    for name in *step, "SLURM_CONF", "SBATCH_ACCOUNT":
        monkeypatch.setenv(name, "4")
    mock_program("sbatch", f'env >"{planned}/env"\n{NUMBERING}')
    submit(planned, Resources())
    passed = {line.partition("=")[0] for line in (planned / "env").read_text().splitlines()}
    assert not passed & {*step} and {"SLURM_CONF", "SBATCH_ACCOUNT"} <= passed


def test_each_job_asks_for_memory_unless_the_user_does(planned):
    submit(planned, Resources(cpus=8, train_sbatch=("--mem-per-cpu=9G",)), dry_run=True)
    scripts = {path.stem: path.read_text() for path in (planned / "slurm").glob("*.sh")}
    assert {name for name in scripts if "#SBATCH --mem=" not in scripts[name]} == {
        "train-1",
        "train-2",
    }


def test_with_gpus_the_jobs_that_predict_get_them_too(planned):
    resources = Resources(gpus=4, cpus=2, train_sbatch=("--partition=gpu",))
    tile, *others = chain(Run.open(RunFolder(planned)), resources)
    assert (tile.gpus, tile.options) == (0, ())
    for script in others:
        assert (script.gpus, script.options) == (4, resources.train_sbatch)
        assert "--device=cuda" in script.arguments
    assert "--workers=4" in others[-1].arguments
