"""A SLURM cluster of two nodes with two stand-in GPUs each, in a network namespace that has only loopback."""

import os
import shutil
import socket
import stat
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from project import wait_for

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "mungekey", "ip", "nsenter")
AVAILABLE = os.geteuid() == 0 and all(map(shutil.which, PROGRAMS))
NODES = {"first": 6821, "second": 6822}  # with their ports
NODE = "CPUs=8 RealMemory=64000 Gres=gpu:2 Features=fast,big"


def _settings(home):
    host = socket.gethostname().partition(".")[0]
    return {
        "ClusterName": "test",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmUser": "root",
        # A requeued job is held until its old credential expires, by default for two minutes.
        "AuthInfo": f"socket={home}/munge,cred_expire=10",
        "StateSaveLocation": home / "state",
        "SlurmdSpoolDir": home / "spool/%n",
        "SlurmctldPidFile": home / "slurmctld.pid",
        "SlurmdPidFile": home / "slurmd-%n.pid",
        "ProctrackType": "proctrack/linuxproc",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core_Memory",
        "SlurmdParameters": "config_overrides",
        "SchedulerParameters": "batch_sched_delay=0,sched_interval=1",
        "MailProg": shutil.which("true"),
        "GresTypes": "gpu",
        "PreemptType": "preempt/partition_prio",
        "PreemptMode": "CANCEL",
        **{
            f"NodeName={name} Port": f"{port} NodeHostname={host} NodeAddr=127.0.0.1 {NODE}"
            for name, port in NODES.items()
        },
        "PartitionName=plain Nodes": "ALL Default=YES",
        "PartitionName=accelerated Nodes": "ALL MaxTime=240",
        "PartitionName=urgent Nodes": "ALL PriorityTier=2 PreemptMode=OFF",
    }


class Cluster:
    def __init__(self, home, namespace):
        path = os.pathsep.join([str(home / "bin"), os.environ["PATH"]])
        self.tools, self.requests = home / "bin", home / "sbatch.log"
        self.prefix = ("nsenter", f"--net=/run/netns/{namespace}", "env", f"SLURM_CONF={home}/slurm.conf")
        self._environment = os.environ | {"PATH": path}

    def ask(self, *command):
        done = subprocess.run([*self.prefix, *command], env=self._environment, capture_output=True, text=True)
        return done.stdout.strip()


@contextmanager
def local_slurm():
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        home.chmod(0o755)
        for name in "state", "spool", "bin", *(f"spool/{node}" for node in NODES):
            (home / name).mkdir()
        for number in 0, 1:
            os.mknod(home / f"gpu{number}", stat.S_IFCHR | 0o666, Path("/dev/null").stat().st_rdev)
        (home / "gres.conf").write_text(f"Name=gpu File={home}/gpu[0-1] Flags=nvidia_gpu_env\n")
        (home / "slurm.conf").write_text("".join(f"{key}={value}\n" for key, value in _settings(home).items()))
        # Snakemake removes SLURM_CONF inside a job. At a real site the file is in its default place.
        for name in "srun", "squeue", "scontrol":
            wrapper = home / "bin" / name
            wrapper.write_text(f'#!/bin/sh\nexport SLURM_CONF={home}/slurm.conf\nexec {shutil.which(name)} "$@"\n')
            wrapper.chmod(0o755)
        (home / "bin/sbatch").write_text(
            f'#!/bin/sh\necho "$@" >> {home}/sbatch.log\nexec {shutil.which("sbatch")} "$@"\n'
        )
        (home / "bin/sbatch").chmod(0o755)

        namespace = f"denseuq-{os.getpid()}"
        subprocess.run(["ip", "netns", "add", namespace], check=True)
        stack.callback(subprocess.run, ["ip", "netns", "delete", namespace])
        cluster = Cluster(home, namespace)
        cluster.ask("ip", "link", "set", "lo", "up")
        cluster.ask("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # name look-ups want a second address

        def daemon(*command):
            log = stack.enter_context((home / f"{command[0]}.log").open("a"))
            process = stack.enter_context(subprocess.Popen([*cluster.prefix, *command], stdout=log, stderr=log))
            stack.callback(process.terminate)

        cluster.ask("mungekey", f"--keyfile={home}/key")
        daemon("munged", "-F", f"--socket={home}/munge", *(f"--{n}-file={home}/{n}" for n in ("key", "pid", "seed")))
        wait_for((home / "munge").exists, 30)
        daemon("slurmctld", "-D")
        for node in NODES:
            daemon("slurmd", "-D", "-N", node)
        wait_for(lambda: set(cluster.ask("sinfo", "--noheader", "--format=%T").split()) == {"idle"}, 60)
        stack.callback(wait_for, lambda: not cluster.ask("squeue", "--noheader"), 90)
        stack.callback(cluster.ask, "scancel", "--user=root")
        yield cluster
