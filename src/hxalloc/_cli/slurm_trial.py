"""The trial of `hxalloc slurm config`: choosing the groups, and telling the operator why."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hxalloc._cli.terminal import plain, print_table, progress_bar, remark
from hxalloc._support.errors import SimulationError

if TYPE_CHECKING:
    from hxalloc._network.machine import Machine
    from hxalloc._placement.groupings import Groups


def choose_groups(
    machine: Machine, names: list[str], *, is_forced: bool, is_recent: bool
) -> Groups | None:
    """None if nothing gains. The first name wins a close call."""
    from hxalloc._models.result import model_text
    from hxalloc._runs.moments import Timer
    from hxalloc._runs.site_trial import WORKLOADS, candidates, try_groups
    from hxalloc._support.plugins import label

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
