"""A real slurmctld with a real slurmd for each of some nodes, all on loopback."""

import re
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from slurm.controller import SLURMCTLD, Controller, until

SLURMD = SLURMCTLD and shutil.which("slurmd", path=Path(SLURMCTLD).parent)


class LiveCluster(Controller):
    """`cpus` has the nodes, by name, and how many CPUs each claims."""

    def __init__(self, folder, cpus, mpi="none"):
        self.cpus, self.mpi = cpus, mpi
        super().__init__(folder, partitions=("all Nodes=ALL Default=YES",))
        self.year = int(re.search(r"\d+", self.run("srun", "--version"))[0])
        if self.year < 24:
            # These cannot do without the plugin, but nothing here makes it touch a cgroup.
            (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")

    def _settings(self, hardware):
        dropped = ("NodeName=", "MessageTimeout=")
        settings = [line for line in super()._settings(hardware) if not line.startswith(dropped)]
        # Below the range from which the kernel hands out ports, so that no connection takes one.
        ports = filter(_is_free, range(20_000 + self._slurmd.getsockname()[1] % 100 * 100, 32_768))
        return [
            *settings,
            *("MessageTimeout=60", "ReturnToService=2", "SlurmdParameters=config_overrides"),
            *("ProctrackType=proctrack/pgid", "TaskPlugin=task/none", f"MpiDefault={self.mpi}"),
            "SelectTypeParameters=CR_CPU",
            f"SlurmdSpoolDir={self.folder}/%n",
            f"TmpFS={self.folder}/%n",
            f"SlurmdPidFile={self.folder}/%n.pid",
            *(
                f"NodeName={name} NodeHostname=localhost NodeAddr=127.0.0.1 Port={port} CPUs={cpus}"
                for (name, cpus), port in zip(self.cpus.items(), ports, strict=False)
            ),
        ]

    def __enter__(self):
        self._daemons = ExitStack()
        super().__enter__()
        try:
            for name in self.cpus:
                self._start_slurmd(name)
            until(lambda: self.run("sinfo", "-h", "-o", "%T").split() == ["idle"])
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._daemons.close()
        super().__exit__()

    def _start_slurmd(self, name):
        (self.folder / name).mkdir()
        with (self.folder / f"{name}.log").open("w") as log:
            daemon = subprocess.Popen(
                [SLURMD, "-D", "-N", name, "-d", Path(SLURMD).with_name("slurmstepd")],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._daemons.callback(daemon.wait)
        self._daemons.callback(daemon.kill)

    @contextmanager
    def allocation(self, *options):
        """Yield the environment that salloc gives its command."""
        command = ["salloc", "--quiet", *options, "sh", "-c", "env -0; echo; echo ready; read _"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=self.environment, text=True, **pipes) as salloc:
            printed = ""
            while not printed.endswith("\0\nready\n"):
                printed += (line := salloc.stdout.readline())
                assert line, "salloc failed"
            yield dict(entry.split("=", 1) for entry in printed.split("\0")[:-1])


def _is_free(port):
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
