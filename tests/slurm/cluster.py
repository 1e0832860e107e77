"""Slurm's own daemons: the controller here, and a slurmd on each of two nodes that are made of namespaces."""

import getpass
import os
import secrets
import shlex
import socket
import subprocess
from pathlib import Path

import psutil

from scripts.pretend_cluster.machines import make_bridge
from tests.orchestrator.lab import until

LOGIN, NODES = "192.0.2.1", {"node1": "192.0.2.2", "node2": "192.0.2.3"}  # reserved for examples
NAMESPACES = ["--net", "--pid", "--mount", "--uts"]

# `linuxproc` signals every process of a job, which is harder on Ray than `cgroup`, and needs no cgroups.
# Each node has two cores, and two GPUs that only Slurm believes in. A job in `urgent` preempts the others.
_CONFIG = """\
ClusterName=pretend
SlurmctldHost=login({login})
SlurmUser={user}
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,bf_interval=2,batch_sched_delay=0
MinJobAge=36000
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
{nodes}
PartitionName=main Nodes=ALL Default=YES
PartitionName=cancelling Nodes=ALL PreemptMode=CANCEL
PartitionName=gracious Nodes=ALL PreemptMode=CANCEL GraceTime=120
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""
_NODE = "NodeName={name} NodeAddr={address} CPUs=2 RealMemory=64000 Gres=gpu:2"
# The first process of a node. Only /dev/shm is its own; all other files are shared.
_BOOT = """
hostname "$1" && mount -t tmpfs tmpfs /dev/shm && ip link set lo up && echo up
sleep infinity & wait
"""


class Slurm:
    def __init__(self, folder):
        self.folder, self._inits = folder / "slurm", {}
        self.scratch = Path("/dev/shm")  # the nodes' TMPDIR: each has its own, and it is short enough for Ray's sockets
        (self.folder / "state").mkdir(parents=True)
        os.environ["SLURM_CONF"] = str(self.folder / "slurm.conf")

    def start(self):
        self._write_files()
        socket.sethostname("login")
        make_bridge()
        shell(f"mount --bind {self.folder}/hosts /etc/hosts && ip link set lo up")
        shell(f"ip address add {LOGIN}/24 dev switch")
        files = [f"--{kind}-file={self.folder}/munge.{kind}" for kind in ("key", "log", "pid", "seed")]
        subprocess.run(["munged", "--force", f"--socket={self.folder}/munge.socket", *files], check=True)
        shell("slurmctld")
        for name, address in NODES.items():
            self._boot(name, address)
        until(lambda: shell("sinfo --noheader --Node --partition=main --format=%T").split() == ["idle"] * 2)

    def words_on(self, node):
        return ["nsenter", f"--target={self._inits[node]}", *NAMESPACES]

    def on(self, node, line):
        return shell(shlex.join([*self.words_on(node), "bash", "-c", line]))

    def _write_files(self):
        nodes = "\n".join(_NODE.format(name=name, address=address) for name, address in NODES.items())
        config = _CONFIG.format(login=LOGIN, user=getpass.getuser(), folder=self.folder, nodes=nodes)
        (self.folder / "slurm.conf").write_text(config)
        (self.folder / "gres.conf").write_text("Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n")
        hosts = {"localhost": "127.0.0.1", "login": LOGIN} | NODES
        (self.folder / "hosts").write_text("".join(f"{address} {name}\n" for name, address in hosts.items()))
        (self.folder / "munge.key").touch(0o600)
        (self.folder / "munge.key").write_bytes(secrets.token_bytes(128))

    def _boot(self, name, address):
        words = ["unshare", *NAMESPACES, "--mount-proc", "--kill-child", "bash", "-c", _BOOT, "boot", name]
        unshare = subprocess.Popen(words, stdout=subprocess.PIPE)
        assert unshare.stdout.readline() == b"up\n"
        self._inits[name] = psutil.Process(unshare.pid).children()[0].pid
        shell(f"ip link add {name} type veth peer name eth0 netns {self._inits[name]}")
        shell(f"ip link set {name} master switch up")
        self.on(name, f"ip address add {address}/24 dev eth0 && ip link set eth0 up")
        self.on(name, f"slurmd -N {name} </dev/null >/dev/null 2>&1")


def shell(line):
    done = subprocess.run(["bash", "-c", line], capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout
