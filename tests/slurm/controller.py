"""A real slurmctld for 8x8 with 8 nodes a switch, on loopback, for the tests and the benchmark.

No slurmd runs, so jobs get their nodes but their scripts never start.

The Slurm on PATH is used. If its plugins are not where it was built to look for them, name their
folder in SLURM_TEST_PLUGIN_DIR.
"""

import getpass
import ipaddress
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import tomllib
from collections import Counter
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from hxalloc._network.hostlist import expand
from hxalloc._network.machine_file import load_machine
from hxalloc._placement.groupings import cut, grouping_names
from hxalloc._slurm.cluster import read_cluster
from hxalloc._slurm.config import site_files
from hxalloc._slurm.installation import write_files

MACHINE = 'nodes = "n[000-511]"\n[topology]\nsides = [8, 8]\nconcentration = 8\n'
HOST = socket.gethostname().partition(".")[0]
SLURMCTLD = shutil.which("slurmctld", path=f"{os.environ['PATH']}:/usr/sbin")
EAGER = "bf_interval=1,sched_interval=1,batch_sched_delay=0,sched_min_interval=0"

PARTITIONS = ("all Nodes=ALL Default=YES", "upper Nodes=n[256-511]")
PREEMPTING = {
    "partitions": ("all Nodes=ALL Default=YES PriorityTier=2", "low Nodes=ALL PriorityTier=1"),
    "extra": ("PreemptType=preempt/partition_prio", "PreemptMode=CANCEL"),
}


def obstacle():
    """Why no controller can start here, if so."""
    if not (SLURMCTLD and shutil.which("sbatch")):
        return "Slurm is not installed (Debian: slurmctld slurm-client)"
    # Without authentication it trusts anyone, and it listens at the host name's address.
    try:
        address = socket.gethostbyname(HOST)
    except OSError:
        return f"the host name {HOST} has no address"
    if not ipaddress.ip_address(address).is_loopback:
        return f"the host name {HOST} resolves to {address}, not to loopback"
    return None


def until(condition, seconds=60):
    """Wait for a condition, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def numbers(hostlist):
    return [int(name[1:]) for name in expand(hostlist)]


def well_placed(nodes):
    """No row or column holds more of the job's switches than its size in diagonals."""
    switches = {node // 8 for node in nodes}
    lines = Counter(("row", s // 8) for s in switches) + Counter(("x", s % 8) for s in switches)
    return max(lines.values()) <= -(-len(nodes) // 64)


def install_site(folder, *, machine=MACHINE, **options):
    """What `hxalloc slurm config` writes for the usual groups, without its trial."""
    machine = load_machine(tomllib.loads(machine))
    folder.mkdir(parents=True)
    write_files(folder, site_files(machine, cut(machine, grouping_names(machine)[0]), **options))
    return folder


class Controller:
    """`site` is a folder from `hxalloc slurm config`, to be installed as its output says.

    `hardware` gives the settings of the nodes at a switch; `extra` ends slurm.conf.
    """

    def __init__(
        self,
        folder: Path,
        *,
        site: Path | None = None,
        topology="topology.conf",
        scheduler=EAGER,
        hardware=lambda switch: f"CPUs=1 RealMemory={1000 + switch // 56}",
        partitions=PARTITIONS,
        extra=(),
    ):
        self.folder = folder
        self.log = folder / "slurmctld.log"
        self.machine = folder / "machine.toml"
        (folder / "state").mkdir(parents=True)
        self.machine.write_text(MACHINE)
        # Calls to slurmd connect here and wait for an answer, for longer than any test runs.
        # If they failed, Slurm would requeue the jobs and mark their nodes as not responding.
        self._slurmd = socket.create_server(("127.0.0.1", 0), backlog=4096)
        settings = self._settings(hardware)
        settings += (f"PartitionName={each} State=UP" for each in partitions)
        if site:
            shutil.copy(site / topology, folder)
            settings += (site / "slurm.example.conf").read_text().splitlines()
        if scheduler:
            settings.append(f"SchedulerParameters={scheduler}")
        (folder / "slurm.conf").write_text("\n".join([*settings, *extra]) + "\n")
        (folder / "cgroup.conf").write_text("CgroupPlugin=disabled\n")
        foreign = ("SLURM_", "SBATCH_", "SALLOC_", "SQUEUE_", "SINFO_", "SCANCEL_", "HXALLOC_")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(foreign)}
        self.environment["HXALLOC_MACHINE"] = str(self.machine)
        self.environment["SLURM_CONF"] = str(folder / "slurm.conf")

    def _settings(self, hardware):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        addresses = ",".join(["127.0.0.1"] * 8)
        plugins = os.environ.get("SLURM_TEST_PLUGIN_DIR")
        return [
            "ClusterName=hyperx",
            *([f"PluginDir={plugins}"] if plugins else []),
            f"SlurmctldHost={HOST}(127.0.0.1)",
            f"SlurmctldPort={port}",
            f"SlurmdPort={self._slurmd.getsockname()[1]}",
            "CommunicationParameters=NoCtldInAddrAny,NoInAddrAny",
            *("AuthType=auth/none", "CredType=cred/none", "MailProg=/bin/true"),
            *(f"SlurmUser={getpass.getuser()}", f"SlurmdUser={getpass.getuser()}"),
            f"StateSaveLocation={self.folder}/state",
            f"SlurmctldPidFile={self.folder}/pid",
            "SelectType=select/cons_tres",
            *("SlurmdTimeout=0", "MessageTimeout=3600", "BatchStartTimeout=3600"),
            "NodeName=DEFAULT State=IDLE",
            *(
                f"NodeName=n[{8 * s:03}-{8 * s + 7:03}] NodeAddr={addresses} "
                f"Features=row{s // 8},{'odd' if s % 2 else 'even'} {hardware(s)}"
                for s in range(64)
            ),
        ]

    def __enter__(self):
        with self.log.open("w") as log:
            command = [SLURMCTLD, "-D", "-i", "-c"]
            self._process = subprocess.Popen(
                command, env=self.environment, cwd=self.folder, stdout=log, stderr=log
            )
        try:
            until(lambda: self._process.poll() is not None or "Running as" in self.log.read_text())
            assert self._process.poll() is None, self.log.read_text()
            self.run("sinfo")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._slurmd.close()
        for guard in self.guards():
            with suppress(ProcessLookupError):
                os.killpg(guard, signal.SIGKILL)

    def guards(self):
        """The ids of the guards that wrappers have started for this controller."""
        mark = f"SLURM_CONF={self.environment['SLURM_CONF']}".encode()
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                is_guard = b"slurm.guard" in (process / "cmdline").read_bytes()
                if is_guard and mark in (process / "environ").read_bytes().split(b"\0"):
                    found.append(int(process.name))
        return found

    def run(self, *command):
        done = subprocess.run(
            [str(word) for word in command],
            env=self.environment,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def in_this_process(self):
        """A context in which our own calls of Slurm's commands reach this controller."""
        return patch.dict(os.environ, self.environment, clear=True)

    def cluster(self):
        with self.in_this_process():
            return read_cluster()

    def hxalloc(self, *arguments):
        """The command line of `hxalloc slurm ...`."""
        return [sys.executable, "-m", "hxalloc", "slurm", *map(str, arguments)]

    def sbatch(self, *options):
        return self.run("sbatch", "--parsable", *options, "--wrap=true").strip()

    def allocate(self, *options):
        """A job that starts at once, without the scheduler's delay, and its nodes' names."""
        self.run("salloc", "--no-shell", "--immediate", *options)
        job, hostlist = self.run("squeue", "-h", "-tR", "--sort=-i", "-o", "%i %N").split()[:2]
        return job, expand(hostlist)

    def backfill(self):
        """Wait for a whole pass of the backfill scheduler, if any job is queued."""

        def passes():
            # It sleeps until something changes.
            self.run("scontrol", "update", "PartitionName=all", "State=UP")
            return int(re.findall(r"Total cycles: +(\d+)", self.run("sdiag"))[-1])

        before = passes()
        until(lambda: passes() > before or not self.run("squeue", "-h", "-tPD"))

    def preempted(self):
        """The names of the jobs that have been."""
        records = self._job_records()
        return {r["JobName"] for r in records if r.get("PreemptTime", "None") != "None"}

    def reserve(self, hostlist, seconds):
        """For maintenance, from so many seconds on."""
        times = f"StartTime=now+{seconds}", "Duration=600"
        what = "Users=root", "Flags=MAINT,IGNORE_JOBS", f"Nodes={hostlist}"
        self.run("scontrol", "create", "reservation", *times, *what)

    def jobs(self):
        """The pending and running jobs by id, each with the fields of `scontrol show job`."""
        records = self._job_records()
        return {r["JobId"]: r for r in records if r.get("JobState") in ("PENDING", "RUNNING")}

    def job(self, job):
        return self._job_records(job)[0]

    def _job_records(self, *job):
        text = self.run("scontrol", "--oneliner", "show", "job", *job)
        lines = re.split(r"\n(?=JobId=)", text)  # a job's name may hold a line break
        return [dict(w.split("=", 1) for w in line.split() if "=" in w) for line in lines]

    def nodes_of(self, job):
        """Wait for a job to start, and return its nodes' numbers."""
        return numbers(until(lambda: self.run("squeue", "-h", "-j", job, "-o", "%N").strip()))

    def set_state(self, hostlist, state):
        self.run("scontrol", "update", f"NodeName={hostlist}", f"State={state}", "Reason=test")

    def end(self, jobs, hostlist):
        """Without slurmd, the nodes of a cancelled job come free only by going down."""
        if jobs:
            self.run("scancel", *jobs)
        self.set_state(hostlist, "down")
        self.set_state(hostlist, "idle")

    def clear(self):
        self.end(list(self.jobs()), "n[000-511]")
