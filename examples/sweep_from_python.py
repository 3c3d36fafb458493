"""Sweep a strategy of your own against two of ours, and summarise the table with pandas."""

import hxalloc


def every_other_switch(machine, free, size, rng):
    on_odd_switch = free // machine.concentration % 2
    return free[on_odd_switch.argsort(kind="stable")][:size]


scenario = {
    "topology": {"sides": [8, 8]},
    "jobs": [{"workload": {"kind": "all-to-all", "rounds": 2}}],
}
table = hxalloc.study(
    scenario,
    vary={"strategy": ["row", "diagonal", every_other_switch], "ranks": [32, 64], "seeds": 3},
)
print(table.pivot_table(values="job_makespan", index="strategy", columns="ranks").round())
