"""Compile and record MPI programs under a real Open MPI, over this host's shared memory."""

import os
import shutil
import subprocess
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


def compile_program(source, folder):
    """Skips the test where Open MPI is missing, except in CI."""
    _require("mpicc", "mpirun", "gcc")
    program = folder / "program"
    program.with_suffix(".c").write_text(source)
    _run("mpicc", "-o", program, program.with_suffix(".c"))
    return program


def record(program, ranks, folder, *arguments):
    """Run a program with the very flags that we tell users to add."""
    folder.mkdir(exist_ok=True)
    settings = [word for setting in SETTINGS.items() for word in ("--mca", *setting)]
    flags = [flag.replace("DIR", str(folder)) for flag in FLAGS.split()]
    placing = ["--host", f"localhost:{ranks}", "--oversubscribe", "--bind-to", "none", "-n", ranks]
    launch = ["mpirun", "--allow-run-as-root", "--timeout", 100, *placing]
    _run(*launch, *settings, *flags, program, *arguments)
    return folder


def launch_on_pretended_nodes(folder, arguments, script):
    """Run a shell script as each rank. Every node is this host, with its name in $NODE."""
    _require("mpirun")
    agent = folder / "agent"  # in place of ssh
    agent.write_text(
        '#!/bin/sh\nexport NODE=$1 TMPDIR=$TMPDIR/$1\nshift\nmkdir "$TMPDIR"\nexec sh -c "$*"\n'
    )
    agent.chmod(0o755)
    settings = {
        "plm": "rsh",
        "plm_rsh_agent": agent,
        "plm_rsh_no_tree_spawn": 1,
        "if_base_do_not_resolve": 1,
        "oob_tcp_if_include": "lo",
        "rtc_hwloc_vmhole": "none",
    }
    flags = [word for setting in settings.items() for word in ("--mca", *setting)]
    launch = ["mpirun", "--allow-run-as-root", "--timeout", 100, *flags, *arguments]
    # Two sockets, so that a binding to the first alone shows.
    return _run(*launch, "sh", "-c", script, HWLOC_SYNTHETIC="pack:2 core:4 pu:1")


def _require(*programs):
    if not all(map(shutil.which, programs)):
        reason = "Open MPI is not installed (Debian: openmpi-bin libopenmpi-dev gcc)"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def _run(*command, **variables):
    # A bare environment hides any Slurm allocation, and keeps hwloc from probing for displays.
    with TemporaryDirectory() as home:
        done = subprocess.run(
            list(map(str, command)),
            env={
                "PATH": os.environ["PATH"],
                "HOME": home,
                "TMPDIR": home,
                "HWLOC_COMPONENTS": "-gl",
                **variables,
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    return done
