"""`hxalloc slurm config`: the rules for a whole site."""

from __future__ import annotations

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hxalloc._cli.place import MachineArgument
from hxalloc._cli.slurm_check import print_findings
from hxalloc._cli.slurm_trial import choose_rules
from hxalloc._cli.terminal import plain, remark
from hxalloc._errors import InputError, blame

if TYPE_CHECKING:
    from hxalloc._network.machine import Machine
    from hxalloc._placement.site_rules import SiteRules
    from hxalloc._slurm.cluster import SlurmCluster
    from hxalloc._slurm.config import Mode
    from hxalloc._slurm.installation import Installation


class ModeFlag(StrEnum):
    ON = "on"
    LOG = "log"
    OFF = "off"


def config(
    machine: MachineArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the files go.")],
    max_wait: Annotated[
        int | None,
        typer.Option(
            metavar="SECONDS", help="How long a job may wait for its groups; 300 by default."
        ),
    ] = None,
    mode: Annotated[
        ModeFlag | None,
        typer.Option(
            case_sensitive=False,
            help="With log, the module changes no job. By default on, or log if there is no gain.",
        ),
    ] = None,
    partition: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Keep the rules to this partition. Repeatable."),
    ] = None,
    groups: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Slurm's leaves, such as diagonals or rows. By default, the fastest in a trial.",
        ),
    ] = None,
    update: Annotated[
        bool, typer.Option("--update", help="Renew the files in --out, keeping their settings.")
    ] = False,
) -> None:
    """Write the files that give a site's jobs well-placed nodes. Only --update overwrites."""
    from hxalloc._network.machine import load_machine
    from hxalloc._placement.groupings import grouping_names
    from hxalloc._placement.site_rules import DEFAULT_MAX_WAIT
    from hxalloc._schema import choose
    from hxalloc._slurm.check_settings import check_settings
    from hxalloc._slurm.cluster import controller_answers, read_cluster
    from hxalloc._slurm.config import check_names, check_partitions, site_files
    from hxalloc._slurm.installation import (
        read_installation,
        refuse_to_overwrite,
        write_new,
        write_update,
    )
    from hxalloc._writing import make_folder

    loaded = load_machine(machine)
    with blame(machine):
        check_names(loaded)
        groupings = grouping_names(loaded)
    earlier = read_installation(out) if update else None
    if max_wait is None:
        max_wait = earlier.max_wait if earlier else DEFAULT_MAX_WAIT
    only = earlier.partitions if earlier and partition is None else _names(partition or [])
    cluster = read_cluster() if controller_answers() else None
    # That of another cluster would tell the module nothing about this machine's partitions.
    ours = cluster if cluster and cluster.nodes.keys() & loaded.nodes else None
    if earlier and earlier.is_surveyed and not ours:
        raise InputError(
            f"{out}: these files hold what a controller told about its nodes, and none answers "
            "now; run --update on a host where `scontrol ping` works"
        )
    check_partitions(only, ours)
    if earlier:
        groupings.sort(key=lambda name: name != earlier.grouping)
    if groups is not None:
        with blame("--groups"):
            groupings = [choose("grouping", groups, groupings)]
    candidates = _candidates(loaded, groupings, max_wait)
    files = partial(site_files, loaded, folder=out, cluster=ours, partitions=only)
    refuse_to_overwrite(files(candidates[0], mode="off"), update=update)
    make_folder(out)
    rules, has_gain = choose_rules(loaded, candidates)
    chosen = mode.value if mode else _default_mode(has_gain, earlier)
    texts = files(rules, mode=chosen)
    if update:
        _report_update(out, write_update(texts))
    else:
        write_new(texts)
        _report_new(out, len(texts))
    print(
        f"A job waits at most {max_wait:,} s for its groups (--max-wait).\n"
        f"hxalloc.mode says {chosen}; write on, log or off there at any time.",
        flush=True,
    )
    _warn_of_reach(ours, only)
    if cluster:
        print("\nThe check of the live cluster (hxalloc slurm check):")
        print_findings(list(check_settings(loaded, cluster, only)))


def _candidates(machine: Machine, groupings: list[str], max_wait: int) -> list[SiteRules]:
    """One for each distinct way to cut the machine."""
    from hxalloc._placement.site_rules import site_rules

    distinct: dict[frozenset[bytes], SiteRules] = {}
    for grouping in groupings:
        rules = site_rules(machine, max_wait=max_wait, grouping=grouping)
        distinct.setdefault(frozenset(group.tobytes() for group in rules.groups), rules)
    return list(distinct.values())


def _names(given: list[str]) -> list[str]:
    return sorted({name for each in given for name in each.split(",") if name})


def _default_mode(has_gain: bool, earlier: Installation | None) -> Mode:
    """An update never switches on what the operator has switched off."""
    wanted = (earlier.mode or "off") if earlier else "on"
    return "log" if wanted == "on" and not has_gain else wanted


def _report_new(out: Path, count: int) -> None:
    print(
        f"Wrote {count} files in {plain(out)}. To install them:\n"
        "  1. Copy topology.conf beside slurm.conf or, from Slurm 25.05, topology.yaml.\n"
        "  2. Merge slurm.example.conf into slurm.conf.\n"
        "  3. Merge job_submit.example.lua into job_submit.lua, and restart Slurm's daemons.\n"
        f"Those lines load {plain(out.absolute() / 'hxalloc.lua')}: leave it there, and make sure\n"
        "that Slurm's user can read it on the controller."
    )


def _report_update(out: Path, changed: list[Path]) -> None:
    if not changed:
        print(f"The files in {plain(out)} are up to date.")
        return
    print(
        f"Updated {', '.join(path.name for path in changed)} in {plain(out)}.\n"
        "What a file held before is in NAME.old. Copy or merge these as you did at first,\n"
        "restart Slurm's daemons, and run `hxalloc slurm check`."
    )


def _warn_of_reach(cluster: SlurmCluster | None, only: list[str]) -> None:
    if cluster is None:
        remark(
            "No controller of this machine answers, so the nodes' hardware is unknown, and only "
            "jobs that ask for one CPU a node and nothing else will wait for their groups. "
            "Run this again with --update where Slurm's commands work."
        )
    if only and not (cluster and cluster.release >= (25, 5)):
        remark(
            "Before Slurm 25.05, --partition limits only which jobs wait: "
            "topology.conf holds for every partition."
        )
