"""The batch script that runs one command under Slurm, and outlasts its time limit."""

import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

PROGRAM = "from mapmend.cli.main import main; main()"
NOTICE_S = 60
"""How long before the time limit a command is stopped. Slurm may tell it a minute earlier."""
MOST_RESTARTS = 100
TEMPLATE = """\
#!/bin/sh
# Written by `mapmend submit`.
{directives}

work={work}
began={began}
touch "$began"

# Near the time limit: stop the command, and queue this job again. Later jobs keep waiting for it.
requeue() {{
    echo "The time limit is near. Stopping."
    {stop}
    wait
    set -- "$work" "$work"/labels-*/scratch "$work"/../models/*
    if [ -z "$(find "$@" -maxdepth 1 -newer "$began" 2>/dev/null)" ] ||
        [ "${{SLURM_RESTART_COUNT:-0}}" -ge {most_restarts} ]; then
        echo "mapmend: The time limit is too short. Submit again with a longer --time." >&2
    elif ! scontrol requeue "$SLURM_JOB_ID"; then
        echo "mapmend: Slurm will not requeue the job. Submit again to go on." >&2
    fi
    exit 1
}}
trap requeue USR1

{command} &
wait $!
"""


@dataclass(frozen=True)
class Script:
    """One job of a chain.

    Attributes:
        name: Such as `train-2`.
        arguments: Those of `mapmend`.
        cpus: Of each task.
        memory_gb: Of each node.
        nodes: How many machines it takes.
        tasks: The MPI ranks of each node.
        gpus: Of each node.
        mpi: The process manager that `srun` offers the ranks. None for one process, without `srun`.
        options: The user's own for `sbatch`. They override the script's.
    """

    name: str
    arguments: Sequence[str]
    cpus: int
    memory_gb: int
    nodes: int = 1
    tasks: int = 1
    gpus: int = 0
    mpi: str | None = None
    options: Sequence[str] = ()

    def text(self, work: Path, scripts: Path) -> str:
        """Return the script, given the run's `work` folder and the one that it will lie in.

        No path is in a directive, where Slurm would read its quotes and percent signs. A folder in
        `work` or among the models changes with each file that is finished, which tells whether the
        job got anywhere.
        """
        # Slurm refuses two ways of naming the memory.
        has_memory = any(re.match(r"--mem(-per-[cg]pu)?=", option) for option in self.options)
        directives = [
            f"--job-name=mapmend-{self.name}",
            f"--nodes={self.nodes}",
            f"--ntasks-per-node={self.tasks}",
            f"--cpus-per-task={self.cpus}",
            *([] if has_memory else [f"--mem={self.memory_gb}G"]),
            *([f"--gres=gpu:{self.gpus}"] if self.gpus else []),
            "--open-mode=append",
            "--requeue",
            f"--signal=B:USR1@{NOTICE_S}",
        ]
        command, stop = shlex.join([sys.executable, "-Pc", PROGRAM, *self.arguments]), "kill $!"
        if self.mpi:
            # Some releases of srun do not inherit the CPUs, and all answer SIGTERM with SIGKILL.
            launcher = f'srun --mpi="${{SLURM_MPI_TYPE:-{self.mpi}}}" --kill-on-bad-exit'
            command = f'{launcher} --cpus-per-task="$SLURM_CPUS_PER_TASK" \\\n    {command}'
            stop = 'scancel --signal=TERM "$SLURM_JOB_ID"'
        return TEMPLATE.format(
            directives="\n".join(f"#SBATCH {directive}" for directive in directives),
            work=shlex.quote(str(work)),
            began=shlex.quote(str(scripts / ".began")),
            most_restarts=MOST_RESTARTS,
            command=command,
            stop=stop,
        )
