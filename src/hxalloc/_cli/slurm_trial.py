"""The trial of `hxalloc slurm config`: choosing the groups, and telling the operator why."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hxalloc._cli.terminal import plain, print_table, progress_bar, remark
from hxalloc._errors import InputError, SimulationError

if TYPE_CHECKING:
    from hxalloc._network.machine import Machine
    from hxalloc._placement.site_rules import SiteRules
    from hxalloc._runs.site_trial import GroupingTrial


def choose_rules(machine: Machine, candidates: list[SiteRules]) -> tuple[SiteRules, bool]:
    """The best candidate, and whether it gains. The first wins a close call."""
    from hxalloc._plugins import label
    from hxalloc._runs.site_trial import try_groupings
    from hxalloc._scenarios.simulate import prepare_engine

    routing = label(machine.routing)
    prepare_engine()
    try:
        with progress_bar("Simulating") as progress:
            trials = try_groupings(machine, candidates, progress)
    except (InputError, SimulationError) as error:
        remark(f"warning: cannot tell which groups win under {routing} routing: {error}")
        return candidates[0], False
    print(f"Under {plain(routing)} routing, an all-to-all's speed-up over consecutive nodes:")
    rows = [
        (each.rules.grouping, f"{n.nodes:,}", f"{n.alone:.2f}×", f"{n.together:.2f}×", n.jobs)
        for each in trials
        for n in sorted((each.usual, *each.others), key=lambda size: size.nodes)
    ]
    print_table(("groups", "job's nodes", "alone", "together", "jobs together"), rows)
    chosen = trials[0]
    print(f"\nThe groups are {chosen.rules.grouping}.", flush=True)
    if not chosen.wins:
        _warn_of_no_gain(chosen, routing)
    return chosen.rules, chosen.wins


def _warn_of_no_gain(chosen: GroupingTrial, routing: str) -> None:
    from hxalloc._runs.site_trial import MAX_LOSS, MIN_GAIN

    name, is_harmless = chosen.rules.grouping, chosen.worst >= MAX_LOSS
    cause = "slow some jobs down"
    if is_harmless:
        cause = f"gain too little for jobs of {chosen.usual.nodes:,} nodes"
    remark(
        f"warning: {name} do not win on this machine under {routing} routing: they {cause}. "
        "A topology acts whatever the mode, so you may rather keep yours and use "
        "`hxalloc slurm sbatch`, which places for the machine's routing."
    )
    gainers = [f"{each.nodes:,}" for each in chosen.others if each.gain >= MIN_GAIN]
    if is_harmless and gainers:
        remark(f"Jobs of {' and '.join(gainers)} nodes do gain. If you run many, write on.")
