"""Run OpenSM on a fabric that ibsim simulates, and never on a real one.

ibsim stands in for the hardware through a preloaded library. If that fails to load, the loader
carries on, and OpenSM would take over the computer's own subnet. Each of these alone prevents it:

- OpenSM starts only in a process that may not open any real management port.
- It is told to bind to a random GUID that only the simulated fabric has, and else exits.
"""

import os
import secrets
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hxalloc._support.errors import InputError, SimulationError

MAX_SECONDS = 900

_DEVICES = Path("/dev/infiniband")
_NOBODY = 65534
_REFUSED = 77
_UNLESS_A_PORT_OPENS = f"""
for port in "$0"/umad* "$0"/issm*; do
    if [ -r "$port" ] || [ -w "$port" ]; then exit {_REFUSED}; fi
done
exec "$@"
"""
# Its input closes when we end, however we do. It then ends its whole process group.
_JANITOR = 'read -r _; rm -rf -- "$0"; kill -s KILL 0'
_SETTINGS = """
partition_config_file none
qos_policy_file none
prefix_routes_file none
per_module_logging_file none
torus_config none
log_file opensm.log
log_flags 0x43
log_prefix hxalloc-simulation
dump_files_dir .
"""


def installed(program: str) -> Path:
    if found := shutil.which(program, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin"):
        return Path(found)
    raise InputError(f"{program} is not installed (Debian's packages: opensm ibsim-utils)")


@contextmanager
def swept(net: str, sizes: Sequence[str], options: Sequence[str]) -> Iterator[Path]:
    """Yield the folder with the log and dumps of one sweep over a fabric in ibsim's format.

    OpenSM runs on the first node of `net`, an adapter without a GUID of its own.
    """
    ibsim, preloaded, opensm = (
        str(installed(p).absolute()) for p in ("ibsim", "ibsim-run", "opensm")
    )
    guid = 0x02 << 56 | secrets.randbits(32) << 24  # no vendor's begin with 02
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="hxalloc-opensm-")))
        (folder / "fabric.net").write_text(f"caguid={guid:#x}\n{net}")
        (folder / "opensm.conf").write_text(_SETTINGS)
        # Nothing else is inherited: IBSIM_SERVER_NAME, for one, would lead to another computer.
        environment = {"PATH": os.defpath, "OSM_CACHE_DIR": ".", "OSM_TMP_DIR": "."}
        environment["IBSIM_SOCKNAME"] = f"hx{secrets.token_hex(8)}"
        janitor = stack.enter_context(
            subprocess.Popen(
                ["/bin/sh", "-c", _JANITOR, folder],
                env={"PATH": os.defpath},
                stdin=subprocess.PIPE,
                process_group=0,
            )
        )
        # Opened now, as root must not create files in a folder that it has given away.
        outputs = {
            n: stack.enter_context((folder / n).open("w")) for n in ("ibsim.out", "opensm.out")
        }
        terms: dict[str, Any] = _without_privileges(folder) | {"cwd": folder, "env": environment}

        def start(output: str, *command: str) -> subprocess.Popen[bytes]:
            process = subprocess.Popen(
                ["/bin/sh", "-c", _UNLESS_A_PORT_OPENS, str(_DEVICES), *command],
                stdin=subprocess.PIPE,
                stdout=outputs[output],
                stderr=subprocess.STDOUT,
                process_group=janitor.pid,
                **terms,
            )
            stack.enter_context(process)
            stack.callback(os.killpg, janitor.pid, signal.SIGKILL)
            return process

        deadline = time.monotonic() + MAX_SECONDS
        simulator = start("ibsim.out", ibsim, *sizes, "-s", "fabric.net")
        while b"sim>" not in (folder / "ibsim.out").read_bytes():
            _wait(simulator, folder / "ibsim.out", deadline)
        bound = "--config", "opensm.conf", "--guid", f"{guid + 1:#x}", "--once"
        manager = start("opensm.out", preloaded, opensm, *bound, *options)
        while manager.poll() != 0 or not (folder / "opensm-lfts.dump").exists():
            _wait(manager, folder / "opensm.out", deadline)
        yield folder


def _without_privileges(folder: Path) -> dict[str, Any]:
    """Root may open any port, so where there are some, nobody runs the programs."""
    if os.geteuid() or not _DEVICES.exists():
        return {}
    for path in (*folder.iterdir(), folder):
        os.chown(path, _NOBODY, _NOBODY)
    return {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}


def _wait(process: subprocess.Popen[bytes], output: Path, deadline: float) -> None:
    if process.returncode == _REFUSED:
        raise InputError(
            f"OpenSM is never started where it could open a real InfiniBand port, as it could in "
            f"{_DEVICES} (any other computer will do)"
        )
    if process.returncode is not None:
        said = " ".join(output.read_text(errors="replace").split())[-300:]
        raise SimulationError(f"{output.stem} failed on the simulated fabric; it ended: {said}")
    if time.monotonic() > deadline:
        raise SimulationError(
            f"OpenSM took over {MAX_SECONDS} s; try a quicker engine, like minhop"
        )
    time.sleep(0.01)
    process.poll()
