"""A real Slurm cluster of two nodes, each a network namespace, with all its files in one folder."""

import os
import subprocess
import time
from contextlib import ExitStack, suppress

import psutil

PROGRAMS = "munged", "slurmctld", "slurmd", "sbatch", "nsenter", "unshare"
CONFIGURATION = """
ClusterName=test
SlurmctldHost=node1({addresses[0]})
SlurmUser=root
AuthInfo=socket={folder}/munge,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=0
MinJobAge=3600
GresTypes=gpu
NodeName=node1 NodeAddr={addresses[0]} CPUs=4 RealMemory=16000 Gres=gpu:1
NodeName=node2 NodeAddr={addresses[1]} CPUs=4 RealMemory=16000 Gres=gpu:1
PartitionName=all Nodes=ALL Default=YES MaxTime=30
"""
AS_NODE = 'hostname "$1" && mount --bind "$2" /etc/hosts && shift 2 && exec "$@"'


def until(condition, seconds=400):
    """The first true value of a function."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.5)
    return value


class Slurm(ExitStack):
    """`namespaces` are by address. Slurm counts a GPU on each node, which is only an empty file."""

    def __init__(self, folder, namespaces):
        super().__init__()
        self.folder = folder
        self.addresses = list(namespaces)
        self.nodes = dict(zip(("node1", "node2"), namespaces.values()))
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf"), "UCX_TLS": "tcp,self"}

    def start(self):
        folder = self.folder
        hosts = ["127.0.0.1 localhost", *map(" ".join, zip(self.addresses, self.nodes)), ""]
        (folder / "hosts").write_text("\n".join(hosts))
        (folder / "slurm.conf").write_text(CONFIGURATION.format(**vars(self)))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu0\n")
        (folder / "gpu0").touch()
        (folder / "key").write_bytes(os.urandom(64))
        (folder / "key").chmod(0o600)
        self.callback(self._end_strays)
        files = {"socket": "munge", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        paths = [f"--{option}={folder / name}" for option, name in files.items()]
        self._daemon("munged", "--foreground", "--force", *paths)
        until((folder / "munge").exists, 30)
        self._daemon("slurmctld", "-D")
        for node in self.nodes:
            (folder / f"spool-{node}").mkdir()
            self._daemon("slurmd", "-D", node=node)
        until(lambda: self.run("sinfo", "-hN", "-o%t").stdout.split() == ["idle"] * 2, 60)
        self.callback(self.run, "scancel", "--me", "--signal=KILL", "--full", code=None)
        return self

    def command(self, *words, node="node1"):
        """`ip netns exec` would hide /sys/fs/cgroup, without which slurmd does not start."""
        inside = "nsenter", f"--net=/run/netns/{self.nodes[node]}", "unshare", "--uts", "--mount"
        named = "sh", "-c", AS_NODE, "sh", node, self.folder / "hosts"
        return [*map(str, (*inside, *named, *words))]

    def run(self, *words, code=0, **options):
        """Run a command on the first node, which is also the login node."""
        options = {"env": os.environ | self.environment, "cwd": self.folder} | options
        done = subprocess.run(
            self.command(*words), capture_output=True, text=True, timeout=400, **options
        )
        assert code in (None, done.returncode), done.stdout + done.stderr
        return done

    def jobs(self):
        """The name, state and number of restarts of each job there has been, by its id."""
        form = "--Format=JobID,Name:40,State,RestartCnt"
        rows = map(str.split, self.run("squeue", "-h", "--states=all", form).stdout.splitlines())
        return {int(id_): (name, state, int(restarts)) for id_, name, state, restarts in rows}

    def drain(self):
        """Wait for the queue to empty, and return `jobs` in their order."""
        until(lambda: not self.run("squeue", "-h").stdout)
        return [job for _, job in sorted(self.jobs().items())]

    def processes(self):
        """Those in the two namespaces, all of which this cluster started."""
        for namespace in self.nodes.values():
            for pid in subprocess.check_output(["ip", "netns", "pids", namespace]).split():
                with suppress(psutil.NoSuchProcess):
                    yield psutil.Process(int(pid))

    def _daemon(self, *words, node="node1"):
        log = self.enter_context((self.folder / "daemons.log").open("a"))
        command, environment = self.command(*words, node=node), os.environ | self.environment
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)

    def _end_strays(self):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
