"""A real OpenSM on a fabric that ibsim simulates. They talk over Unix sockets of their own."""

import os
import shutil
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager
from uuid import uuid4

import pytest

PATH = f"{os.environ['PATH']}:/usr/sbin"
WIDTH_CODES = {1: 1, 4: 2}
TOOLS = ("ibsim", "ibsim-run", "opensm", "ibnetdiscover", "dump_fts", "ibtracert")


def obstacle():
    """Why no fabric can be simulated here, if so."""
    if missing := [tool for tool in TOOLS if not shutil.which(tool, path=PATH)]:
        return f"{missing[0]} is not installed (Debian: ibsim-utils opensm infiniband-diags)"
    return None


def require():
    if reason := obstacle():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def net_file(cables, adapters, unplugged=()):
    """A cable is two switches, and perhaps a width in lanes. Switch 3 is named sw3.

    `unplugged` has nodes, and pairs of a node and a port. Other cables keep their ports.
    """
    links = [(f"sw{switch}", description, 4) for switch, description in adapters]
    links += [(f"sw{one}", f"sw{other}", *(lanes or [4])) for one, other, *lanes in cables]
    lines = defaultdict(list)
    for one, other, lanes in links:
        ends = [(node, len(lines[node]) + 1) for node in (one, other)]
        is_live = {one, other, *ends}.isdisjoint(unplugged)
        for (here, port), (there, far) in (ends, ends[::-1]):
            lines[here].append(f'[{port}]\t"{there}"[{far}]\tw={WIDTH_CODES[lanes]}\n' * is_live)
    return "\n".join(
        f'{"Hca 1" if " " in node else "Switch 36"} "{node}"\n{"".join(lines[node])}'
        for node in sorted(lines, key=lambda node: " " in node)
    )


class Subnet:
    def __init__(self, folder):
        self.folder = folder
        self.environment = {
            **os.environ,
            "PATH": PATH,
            "IBSIM_SOCKNAME": f"hx{uuid4().hex[:12]}",
            "OSM_CACHE_DIR": str(folder),
            "OSM_TMP_DIR": str(folder),
        }
        self.dump, self.tables = folder / "fabric.txt", folder / "opensm-lfts.dump"

    def run(self, *command):
        done = subprocess.run(
            ["ibsim-run", *map(str, command)],
            env=self.environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def route(self, engine, *options, ends_with=None):
        """Let OpenSM sweep once, and dump what it leaves."""
        log, no_settings = self.folder / "opensm.log", self.folder / "opensm.conf"
        no_settings.touch()
        files = "-F", no_settings, "-f", log, "-D", "0x43", "--dump_files_dir", self.folder
        self.run("opensm", *files, "-o", "-R", engine, *options)
        assert f"{ends_with or engine} tables configured on all switches" in log.read_text()
        self.dump.write_text(self.run("ibnetdiscover"))


@contextmanager
def simulated(folder, cables, adapters, unplugged=()):
    subnet, log = Subnet(folder), folder / "ibsim.log"
    (folder / "fabric.net").write_text(net_file(cables, adapters, unplugged))
    with log.open("w") as output:
        process = subprocess.Popen(
            ["ibsim", "-s", "fabric.net"],
            env=subnet.environment,
            cwd=folder,
            stdin=subprocess.PIPE,  # it ends when this closes, so it cannot outlive the tests
            stdout=output,
            stderr=output,
        )
    with process:
        try:
            deadline = time.monotonic() + 60
            while "sim>" not in log.read_text():
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.02)
            yield subnet
        finally:
            process.kill()
