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
    if not all(map(shutil.which, ("mpicc", "mpirun", "gcc"))):
        reason = "Open MPI is not installed (Debian: openmpi-bin libopenmpi-dev gcc)"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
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


def _run(*command):
    # A bare environment hides any Slurm allocation, and keeps hwloc from probing for displays.
    with TemporaryDirectory() as home:
        done = subprocess.run(
            list(map(str, command)),
            env={
                "PATH": os.environ["PATH"],
                "HOME": home,
                "TMPDIR": home,
                "HWLOC_COMPONENTS": "-gl",
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert done.returncode == 0, done.stdout + done.stderr
