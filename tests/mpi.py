"""Compile, launch and record programs with real MPI libraries, all on this host.

Open MPI 5 is looked for under $OPEN_MPI_5, such as a prefix with conda-forge's `openmpi`.
"""

import os
import shutil
import subprocess
import sys
from tempfile import TemporaryDirectory

import pytest

from hxalloc._workloads.recorded.open_mpi import FLAGS

SETTINGS = {
    "plm": "isolated",
    "btl": "self,vader",
    "mtl": "^ofi,psm,psm2",
    "oob_tcp_if_include": "lo",
    "btl_vader_single_copy_mechanism": "none",  # containers forbid the others
    "mpi_yield_when_idle": "1",
}
# Open MPI 5's daemons refuse loopback, so they get a network that reaches nothing.
_IN_OWN_NETWORK = (
    *("unshare", "--map-root-user", "--net", "sh", "-ec"),
    "PATH=$PATH:/usr/sbin; ip link set lo up; ip link add name lan up type bridge; "
    'ip address add 10.0.0.1/24 dev lan; exec "$@"',
    "sh",
)


def compile_program(source, folder, library="openmpi", compiler="mpicc", suffix=".c", flags=()):
    """Skips the test where the library, `openmpi` or `mpich`, is missing, except in CI."""
    _require(f"{compiler}.{library}", "gfortran" if compiler == "mpif90" else "gcc")
    program = folder / library
    program.with_suffix(suffix).write_text(source)
    _run(f"{compiler}.{library}", *flags, "-o", program, program.with_suffix(suffix))
    return program


def mpirun(library, ranks):
    """The words before the program."""
    _require(f"mpirun.{library}")
    if library == "mpich":
        return [
            "mpirun.mpich",
            "-launcher",
            "fork",
            "-hosts",
            "127.0.0.1",
            "-iface",
            "lo",
            "-n",
            ranks,
        ]
    settings = [word for setting in SETTINGS.items() for word in ("--mca", *setting)]
    placing = ["--host", f"localhost:{ranks}", "--oversubscribe", "--bind-to", "none", "-n", ranks]
    return ["mpirun.openmpi", "--allow-run-as-root", "--timeout", 100, *settings, *placing]


def hxalloc_record(out, *command, flags=(), status=0, **variables):
    variables |= {"HWLOC_COMPONENTS": "-gl", "UCX_TLS": "self,posix"}
    variables["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
    record = [sys.executable, "-m", "hxalloc", "record", "--out", out, *flags, "--"]
    return _run(*record, *command, status=status, **variables)


def record(program, ranks, folder, *arguments):
    """Run a program with the very flags that we tell users to add."""
    folder.mkdir(exist_ok=True)
    flags = [flag.replace("DIR", str(folder)) for flag in FLAGS.split()]
    # hwloc must not probe for displays.
    _run(*mpirun("openmpi", ranks), *flags, program, *arguments, HWLOC_COMPONENTS="-gl")
    return folder


def launch_on_pretended_nodes(version, folder, arguments, script, **variables):
    """Run a shell script as each rank. Every node is this host, with its name in $NODE."""
    agent = folder / "agent"  # in place of ssh
    shell = 'sh -c "$*"' if version == 4 else 'unshare --uts sh -c "hostname $NODE; $*"'
    agent.write_text(
        f'#!/bin/sh\nexport NODE=$1 TMPDIR=$TMPDIR/$1\nshift\nmkdir "$TMPDIR"\nexec {shell}\n'
    )
    agent.chmod(0o755)
    if version == 4:
        _require("mpirun.openmpi")
        mpirun = ["mpirun.openmpi"]
        settings = {
            "plm": "rsh",
            "plm_rsh_agent": agent,
            "plm_rsh_no_tree_spawn": 1,
            "if_base_do_not_resolve": 1,
            "oob_tcp_if_include": "lo",
            "rtc_hwloc_vmhole": "none",
        }
    else:
        if not (prefix := os.environ.get("OPEN_MPI_5")):
            pytest.skip("OPEN_MPI_5 does not name an installation of Open MPI 5")
        mpirun = [*_IN_OWN_NETWORK, f"{prefix}/bin/mpirun"]
        settings = {"plm": "ssh", "plm_ssh_agent": agent, "plm_ssh_no_tree_spawn": 1}
    flags = [word for setting in settings.items() for word in ("--mca", *setting)]
    launch = [*mpirun, "--allow-run-as-root", "--timeout", 100, *flags, *arguments]
    # Two sockets, so that a binding to the first alone shows.
    variables["HWLOC_SYNTHETIC"] = "pack:2 core:2 pu:2"
    return _run(*launch, "sh", "-c", script, folder=folder, **variables)


def _require(*programs):
    for program in programs:
        if not shutil.which(program):
            reason = f"{program} is not installed (Debian: libopenmpi-dev libmpich-dev gcc)"
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def _run(*command, folder=None, status=0, **variables):
    # A bare environment hides any Slurm allocation.
    with TemporaryDirectory() as home:
        done = subprocess.run(
            list(map(str, command)),
            env={"PATH": os.environ["PATH"], "HOME": home, "TMPDIR": home, **variables},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert done.returncode == status, done.stdout + done.stderr
    return done
