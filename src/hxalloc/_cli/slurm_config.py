"""`hxalloc slurm config`: the rules for a whole site."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hxalloc._cli.place import MachineArgument
from hxalloc._cli.slurm_check import print_findings
from hxalloc._cli.terminal import plain, progress_bar, remark
from hxalloc._errors import InputError, SimulationError, blame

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
            metavar="SECONDS", help="How long a job may wait for its diagonals; 300 by default."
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
    update: Annotated[
        bool, typer.Option("--update", help="Renew the files in --out, keeping their settings.")
    ] = False,
) -> None:
    """Write the files that give a site's jobs their diagonals. Only --update overwrites."""
    from hxalloc._network.machine import load_machine
    from hxalloc._placement.site_rules import DEFAULT_MAX_WAIT, site_rules
    from hxalloc._slurm.check_settings import check_settings
    from hxalloc._slurm.cluster import controller_answers, read_cluster
    from hxalloc._slurm.config import MODE_FILE, check_names, check_partitions, site_files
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
    rules = site_rules(loaded, max_wait=max_wait)
    texts = site_files(loaded, rules, out, "off", cluster=ours, partitions=only)
    refuse_to_overwrite(texts, update=update)
    make_folder(out)
    has_gain = _report_trial(loaded, rules)
    chosen = mode.value if mode else _default_mode(has_gain, earlier)
    texts[out / MODE_FILE] = f"{chosen}\n"
    if update:
        _report_update(out, write_update(texts))
    else:
        write_new(texts)
        _report_new(out, len(texts))
    print(
        f"A job waits at most {max_wait:,} s for its diagonals (--max-wait).\n"
        f"hxalloc.mode says {chosen}; write on, log or off there at any time.",
        flush=True,
    )
    _warn_of_reach(ours, only)
    if cluster:
        print("\nThe check of the live cluster (hxalloc slurm check):")
        print_findings(list(check_settings(loaded, cluster, only)))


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
            "jobs that ask for one CPU a node and nothing else will wait for diagonals. "
            "Run this again with --update where Slurm's commands work."
        )
    if only and not (cluster and cluster.release >= (25, 5)):
        remark(
            "Before Slurm 25.05, --partition limits only which jobs wait: "
            "topology.conf holds for every partition."
        )


def _report_trial(machine: Machine, rules: SiteRules) -> bool:
    """Whether the trial finds a gain."""
    from hxalloc._plugins import label
    from hxalloc._scenarios.simulate import prepare_engine
    from hxalloc._slurm.trial import try_diagonals

    routing = label(machine.routing)
    prepare_engine()
    try:
        with progress_bar("Simulating") as progress:
            trial = try_diagonals(machine, rules, progress)
    except (InputError, SimulationError) as error:
        remark(f"warning: cannot tell whether diagonals win under {routing} routing: {error}")
        return False
    print(
        f"Under {plain(routing)} routing, an all-to-all on a diagonal runs {trial.alone:.2f}× as "
        f"fast as on consecutive nodes,\nand {trial.together:.2f}× with {trial.jobs} such jobs.",
        flush=True,
    )
    if machine.topology.failed_cables:
        remark("The simulation models the intact fabric, without the failed cables.")
    if not trial.diagonals_win:
        remark(
            f"warning: diagonals do not win on this machine under {routing} routing, so these "
            "rules would make jobs wait for nothing. Use `hxalloc slurm sbatch` instead: "
            "it places for the machine's routing."
        )
    return trial.diagonals_win
