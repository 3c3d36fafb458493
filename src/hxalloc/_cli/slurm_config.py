"""What `hxalloc slurm config` does: it tries groups, tells why it chose, and writes the files."""

from pathlib import Path

from hxalloc._cli.terminal import plain, print_table, progress_bar, remark
from hxalloc._network.hostlist import expand
from hxalloc._network.machine import Machine
from hxalloc._network.machine_file import load_machine
from hxalloc._placement.groupings import Groups, grouping_names
from hxalloc._placement.slurm_selection import RECENT_SLURM
from hxalloc._slurm.check import check_settings, findings_text
from hxalloc._slurm.cluster import SlurmCluster, read_cluster
from hxalloc._slurm.commands import SlurmError
from hxalloc._slurm.config import FILES, FORCED, SETTINGS_FILE, check_names, site_files
from hxalloc._slurm.installation import (
    Installation,
    read_installation,
    refuse_to_overwrite,
    write_files,
)
from hxalloc._slurm.old_module import REMOVAL, remove_old_files, slurm_folder
from hxalloc._support.errors import SimulationError, blame, unknown
from hxalloc._support.plugins import label
from hxalloc._support.schema import choose
from hxalloc._support.writing import check_folder

_BEST = "best"


def configure(
    machine: Path, out: Path, partition: list[str] | None, groups: str | None, *, update: bool
) -> None:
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
    chosen = _choose_groups(loaded, names, is_forced=is_forced, is_recent=release >= RECENT_SLURM)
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
        print(plain(findings_text(list(check_settings(loaded, cluster, only)))))


def _partitions(
    given: list[str] | None, earlier: Installation | None, cluster: SlurmCluster | None
) -> list[str]:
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
    names = grouping_names(machine)
    installed = [name for name in names if earlier and name.startswith(earlier.stem)]
    if given is None and installed and earlier and FORCED in earlier.topology:
        return installed, True
    with blame("--groups"):
        wanted = choose("grouping", _BEST if given is None else given, [*names, _BEST])
    return ([*installed, *names], False) if wanted == _BEST else ([wanted], True)


def _nodes_known_without_slurm(machine: Machine, earlier: Installation | None) -> list[str]:
    remark(
        "No controller of this machine answers. If Slurm has other nodes, no job could span them: "
        "run this again with --update where Slurm's commands work."
    )
    leaves = earlier.leaves.items() if earlier else ()
    others = (nodes for name, nodes in leaves if earlier and not name.startswith(earlier.stem))
    return [*machine.lost_nodes, *expand(",".join(others))]


def _remove_old_module(out: Path, cluster: SlurmCluster | None) -> None:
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


def _choose_groups(
    machine: Machine, names: list[str], *, is_forced: bool, is_recent: bool
) -> Groups | None:
    """None if nothing gains. The first name wins a close call."""
    from hxalloc._models.result import model_text
    from hxalloc._runs.moments import Timer
    from hxalloc._runs.site_trial import WORKLOADS, candidates, try_groups

    tried, routing = candidates(machine, names), plain(label(machine.routing))
    timer = Timer(machine)
    try:
        with progress_bar("Simulating") as progress:
            trials = try_groups(timer, tried, is_recent=is_recent, progress=progress)
    except SimulationError as error:
        if not is_forced:
            raise SimulationError(f"the trial failed, so give --groups: {error}") from None
        remark(f"warning: cannot tell what these groups gain: {error}")
        return tried[0]
    model = model_text(str(timer.model), timer.host)
    print(f"Speed-up over plain Slurm on a busy machine, under {routing} routing ({model}).")
    rows = [
        (
            each.groups.name,
            *(f"{alone:.2f} / {together:.2f}" for alone, together in each.by_workload),
            "{:.2f} ({:.2f} to {:.2f})".format(*each.gain),
        )
        for each in trials
    ]
    headers = (f"{name}\nalone / together" for name in WORKLOADS)
    print_table(("groups", *headers, "all, with its\n95% interval"), rows)
    print("This all-to-all sends to all at once. One that goes pair by pair gains far less.")
    best = trials[0]
    if not (best.gains or is_forced):
        print(
            "\nNo topology gains by more than noise here, so there is nothing to install.\n"
            "`hxalloc slurm srun` and `hxalloc slurm sbatch` need none."
        )
        return None
    print(f"\nThe groups are {best.groups.name}.", flush=True)
    if not best.gains:
        remark(f"warning: {best.groups.name} do not gain by more than noise here.")
    return best.groups
