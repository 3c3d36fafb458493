"""`hxalloc slurm config`: the topology for a whole site."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hxalloc._cli.place import MachineArgument
from hxalloc._cli.slurm_check import print_findings
from hxalloc._cli.slurm_trial import choose_groups
from hxalloc._cli.terminal import plain, remark
from hxalloc._support.errors import blame, unknown

if TYPE_CHECKING:
    from hxalloc._network.machine import Machine
    from hxalloc._slurm.cluster import SlurmCluster
    from hxalloc._slurm.installation import Installation

_BEST = "best"


def config(
    machine: MachineArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the files go.")],
    partition: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="From Slurm 25.05, keep to this partition. Repeatable."),
    ] = None,
    groups: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Slurm's leaves, such as diagonals or rows. By default, the best in a trial.",
        ),
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Renew the files in --out, keeping their settings.")
    ] = False,
) -> None:
    """Write the topology with which Slurm places jobs best. Only --update overwrites."""
    from hxalloc._network.machine_file import load_machine
    from hxalloc._placement.slurm_selection import RECENT_SLURM
    from hxalloc._slurm.check_settings import check_settings
    from hxalloc._slurm.cluster import read_cluster
    from hxalloc._slurm.commands import SlurmError
    from hxalloc._slurm.config import FILES, SETTINGS_FILE, check_names, site_files
    from hxalloc._slurm.installation import read_installation, refuse_to_overwrite, write_files
    from hxalloc._support.writing import check_folder

    loaded = load_machine(machine)
    with blame(machine), blame("nodes"):
        check_names([*loaded.nodes, *sorted(loaded.lost_nodes)], "NodeName")
    refuse_to_overwrite(out, update=update)
    earlier = read_installation(out)
    try:
        cluster = read_cluster()
    except SlurmError:
        cluster = None
    # That of another cluster would tell nothing about this machine's nodes and partitions.
    ours = cluster if cluster and cluster.nodes.keys() & loaded.nodes else None
    only = _partitions(partition, earlier, ours)
    names, is_forced = _groupings(loaded, groups, earlier)
    is_new = not out.exists()
    check_folder(out, *FILES, *(f"{name}.old" for name in FILES))
    if update:
        _remove_old_module(out, cluster)
    release = ours.release if ours else (0, 0)
    chosen = choose_groups(loaded, names, is_forced=is_forced, is_recent=release >= RECENT_SLURM)
    if chosen is None:
        if earlier:
            _retire(out / SETTINGS_FILE)
        if is_new:
            out.rmdir()
        return
    known = ours.nodes if ours else _nodes_known_without_slurm(loaded, earlier)
    texts = site_files(loaded, chosen, known=known, partitions=only, is_forced=is_forced)
    refuse_to_overwrite(out, update=update)  # the trial took a while
    _report(out, write_files(out, texts), earlier, chosen.name)
    if only and release < (25, 5):
        remark("--partition needs Slurm 25.05 and topology.yaml; topology.conf holds for all.")
    if cluster:
        print("\nThe settings of the live cluster:")
        print_findings(list(check_settings(loaded, cluster, only)))


def _partitions(
    given: list[str] | None, earlier: Installation | None, cluster: SlurmCluster | None
) -> list[str]:
    from hxalloc._slurm.config import check_names

    if given is None:
        given = earlier.partitions if earlier else []
    names = sorted({name for each in given for name in each.split(",") if name})
    with blame("--partition"):
        check_names(names, "PartitionName")
        for name in names:
            if cluster and name not in cluster.partitions:
                raise unknown("partition", name, list(cluster.partitions))
    return names


def _groupings(
    machine: Machine, given: str | None, earlier: Installation | None
) -> tuple[list[str], bool]:
    """Those to try, the installed one first; and whether the operator has chosen it."""
    from hxalloc._placement.groupings import grouping_names
    from hxalloc._slurm.config import FORCED
    from hxalloc._support.schema import choose

    names = grouping_names(machine)
    installed = [name for name in names if earlier and name.startswith(earlier.stem)]
    if given is None and installed and earlier and FORCED in earlier.topology:
        return installed, True
    with blame("--groups"):
        wanted = choose("grouping", _BEST if given is None else given, [*names, _BEST])
    return ([*installed, *names], False) if wanted == _BEST else ([wanted], True)


def _nodes_known_without_slurm(machine: Machine, earlier: Installation | None) -> list[str]:
    from hxalloc._network.hostlist import expand

    remark(
        "No controller of this machine answers. If Slurm has other nodes, no job could span them: "
        "run this again with --update where Slurm's commands work."
    )
    leaves = earlier.leaves.items() if earlier else ()
    others = (nodes for name, nodes in leaves if earlier and not name.startswith(earlier.stem))
    return [*machine.lost_nodes, *expand(",".join(others))]


def _remove_old_module(out: Path, cluster: SlurmCluster | None) -> None:
    from hxalloc._slurm.old_module import REMOVAL, remove_old_files, slurm_folder

    removed, kept = remove_old_files(out, slurm_folder(cluster) / "job_submit.lua")
    if removed:
        print(f"Removed {', '.join(removed)}: that module could delay jobs and make them preempt.")
    if kept:
        print(f"Kept {', '.join(kept)}, as edited or still in use. Delete when no longer needed.")
    if removed or kept:
        print(REMOVAL, end="\n\n", flush=True)


def _retire(settings: Path) -> None:
    """The topology itself stays, as Slurm may be reading it."""
    if settings.exists():
        settings.replace(f"{settings}.old")
    print(
        "If this folder's topology is installed, restore TopologyPlugin in slurm.conf, take out\n"
        "SwitchAsNodeRank and any Topology=hxalloc, then delete the topology and restart Slurm."
    )


def _report(out: Path, changed: list[str], earlier: Installation | None, groups: str) -> None:
    if earlier is None:
        print(
            f"Wrote {', '.join(changed)} in {plain(out)}. To install:\n"
            "  1. Copy topology.conf beside slurm.conf or, from Slurm 25.05, topology.yaml.\n"
            "  2. Merge slurm.example.conf into slurm.conf, and restart Slurm's daemons."
        )
    elif changed:
        print(
            f"Updated {', '.join(changed)} in {plain(out)}.\n"
            "What a file held before is in NAME.old. Copy or merge these as you did at first,\n"
            "restart Slurm's daemons, and run `hxalloc slurm check`."
        )
        if not groups.startswith(earlier.stem):
            print("These are other groups than before. To keep those, name them with --groups.")
    else:
        print(f"The files in {plain(out)} are up to date.")
