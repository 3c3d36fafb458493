"""The check of a live cluster: its settings and, if the rules are installed, their files."""

from collections.abc import Iterator
from pathlib import Path

from hxalloc._errors import InputError
from hxalloc._network.hyperx import HyperX
from hxalloc._network.machine import Machine
from hxalloc._slurm.check_files import check_files
from hxalloc._slurm.check_settings import check_nodes, check_settings
from hxalloc._slurm.cluster import read_cluster
from hxalloc._slurm.findings import CheckFinding, CheckTopic
from hxalloc._slurm.installation import loaded_folder, read_installation


def check_cluster(machine: Machine, site: Path | None) -> Iterator[CheckFinding]:
    """`site` is the folder of the rules; by default, the one that job_submit.lua loads."""
    installed = read_installation(site) if site else None
    cluster = read_cluster()
    if not isinstance(machine.topology, HyperX):
        yield CheckFinding(
            CheckTopic.TOPOLOGY,
            f"The site rules need a HyperX, and this is {machine.topology}, "
            "so only nodes and cables are checked.",
            "Use `hxalloc slurm sbatch`, which places on any fabric.",
            is_problem=False,
        )
        yield from check_nodes(machine, cluster)
        return
    if not installed and (folder := loaded_folder(cluster.settings)):
        try:
            installed = read_installation(folder)
        except InputError as error:
            yield CheckFinding(
                CheckTopic.FILES,
                f"job_submit.lua loads {error}.",
                "Write the files again with `hxalloc slurm config`, or take our lines out.",
            )
    elif not installed:
        yield CheckFinding(
            CheckTopic.FILES,
            "No job_submit.lua that this host can read loads our module, so no file was checked.",
            "If the site rules are installed, run this on the controller.",
            is_problem=False,
        )
    yield from check_settings(machine, cluster, installed.partitions if installed else ())
    if installed:
        yield from check_files(machine, cluster, installed)
