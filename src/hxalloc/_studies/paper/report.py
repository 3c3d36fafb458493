"""The reproduction's `report.html`, and its figures as files."""

from pathlib import Path

from hxalloc._reports.page import Page, Tone
from hxalloc._studies.paper import figures, published, wording
from hxalloc._studies.paper.experiments import (
    EXTRAS,
    HALF_FULL,
    INTERFERENCE_FIGURES,
    KERNELS,
    SCALING_FIGURES,
    TABLE_3,
    TABLE_4,
)
from hxalloc._studies.paper.lessons import RANKINGS, RULES, Verdict
from hxalloc._studies.paper.measurements import Measurements, relative_speeds
from hxalloc._studies.paper.properties import ENDPOINTS_BY_RADIX, RANDOM_DRAWS
from hxalloc._studies.paper.reproduction import Reproduction

_TONES: dict[Verdict, Tone] = {"holds": "good", "does not hold": "bad", "within noise": "unsure"}
_MOST_FAILURES = 50
_BARS = "The pale part is the time alone, and the solid part is what the background adds."
_CAPTIONS = {
    "figure-7": "Static traffic under min routing, with 1 to 8 replicas of a 64-rank job.",
    "figure-8": f"Static traffic of a 64-rank job under omni-war, in background noise. {_BARS}",
    "figure-9": "Kernels under omni-war, with 1 to 8 replicas of a 64-rank job.",
    "figure-10": f"Kernels of a 64-rank job under omni-war, in background noise. {_BARS}",
    "figure-11": f"As Figure 8, with the background on VCs of its own. {_BARS}",
    "figure-12": f"As Figure 10, with the background on VCs of its own. {_BARS}",
}
_TABLES = {
    3: ("Replicas of one job fill half or all of the machine.", TABLE_3),
    4: ("One job runs while all other endpoints make background noise.", TABLE_4),
}
_EXTRAS = {
    "interference-256": (
        "Interference at 256 ranks",
        "Table 4 for a job of half the machine. The paper says that its conclusions are similar.",
    ),
    "32-vcs": (
        "Eight replicas with 32 VCs",
        "A full machine whose eight replicas share 4 VCs, and one where each has 4 of its own.",
    ),
    "polarized": (
        "Polarized routing",
        "The 64-rank rows of Tables 3 and 4. The paper says that Polarized narrows the "
        "differences between strategies and keeps the conclusions.",
    ),
    "3d": (
        "A 3D machine",
        "4x4x4 with 4 nodes a switch and 6 VCs; jobs are as large as a line and as a "
        "plane of switches. Rectangular and L-shape exist only in 2D.",
    ),
}
_ASSUMPTIONS = (
    "Each rank sends about P packets: max(1, P/ranks) rounds of all-to-all, an all-reduce vector "
    "of max(ranks, P/2), and P/4 (von Neumann) or P/8 (Moore) rounds of one-packet stencils.",
    "Stencils run on the squarest grid, without wrap-around and without waiting between rounds.",
    "The all-reduce meets its partners in ascending order in both phases, as CAMINOS does.",
    "Ranks map linearly onto endpoints. Replicas start together, and each draws its own random "
    "pattern. A seed gives every strategy the same traffic.",
    "Background noise is a random permutation at full load among all the other endpoints.",
    "Times are cycles. The paper's axes suggest P = 2,048 and crossbar ticks, two to a cycle.",
)


def write_report(result: Reproduction, measured: Measurements, folder: Path) -> None:
    page = Page(
        "Resource allocation in HyperX networks, reproduced",
        f"After {published.CITATION}. 8x8 with 8 nodes a switch; {wording.size(result)}.",
        figures=folder / "figures",
    )
    if result.failures:
        text = "The parts that need them are left out. results.csv has a row for each."
        page.callout(text, title="Some runs failed", tone="bad")
        page.bullets(result.failures[:_MOST_FAILURES])
    _add_summary(page, result)
    _add_partitions(page, result)
    _add_figures(page, result, measured)
    _add_tables(page, result, measured)
    _add_lessons(page, result, measured)
    _add_extras(page, result)
    if result.cost["runs"]:
        page.section("Assumptions")
        page.text("The paper leaves these open. The same choices serve every cell and figure.")
        page.bullets(_ASSUMPTIONS)
        page.text(
            f"The {result.cost['runs']:,} runs took {result.cost['cpu_seconds']:,.0f} CPU seconds. "
            "results.csv lists them, and `hxalloc study` runs any file in studies/."
        )
    page.write(folder / "report.html")


def _add_summary(page: Page, result: Reproduction) -> None:
    lines = [
        f"Table {table} differs from the paper's by {gap:.3f} a cell, on average."
        for table, gap in result.gaps.items()
    ]
    if result.peaks:
        ours = ", ".join(f"{peak.speedup:.2f}" for peak in result.peaks)
        theirs = ", ".join(f"{peak.paper_speedup:.2f}" for peak in result.peaks)
        lines.append(f"Diagonal's peak speed-ups are {ours}; the paper has {theirs}.")
    lines += [f"Lesson {n.number} ({n.statement}): {n.verdict}." for n in result.lessons]
    if lines:
        page.section("Summary")
        page.text("Under omni-war routing:")
        page.bullets(lines)


def _add_partitions(page: Page, result: Reproduction) -> None:
    if {"table-1", "figure-4", "figure-6"} & set(result.parts):
        page.section("Topology and partitions")
    if "table-1" in result.parts:
        page.subsection("Table 1")
        caption = (
            "Exact values for 64 endpoints, with the paper's limits for large n in brackets. "
            "True PB is the best split over minimal paths, a linear program; the bound is the "
            f"paper's equation 3. The random strategies have means over {RANDOM_DRAWS} draws; what "
            "the paper prints for them are limits of the bound."
        )
        page.table(*wording.properties(result), left=4, caption=caption, strategy_column=0)
    if "figure-4" in result.parts:
        page.subsection("Figure 4")
        caption = (
            "The largest balanced machine for each radix. The paper gives no Dragonfly formula; "
            "with ours, trunking 4 comes out just above 3D HyperX, where the paper has it below."
        )
        page.figure(figures.scalability(), "figure-4", caption)
        page.table(
            ["topology", "radix", "endpoints", "the paper"],
            [
                [name, radix, f"{ENDPOINTS_BY_RADIX[name](radix):,}", f"{printed:,}"]
                for (name, radix), printed in published.SIZES.items()
            ],
        )
    if "figure-6" in result.parts:
        page.subsection("Figure 6")
        caption = (
            "The eight partitions of each strategy: number 0 is solid, and later ones are ever "
            "paler. Each square is a switch and each stripe an endpoint."
        )
        page.figure(figures.partition_maps(), "figure-6", caption)


def _add_figures(page: Page, result: Reproduction, measured: Measurements) -> None:
    parts = [part for part in _CAPTIONS if part in result.parts]
    if not parts:
        return
    page.section("Makespans")
    page.text(
        ("Whiskers are 95% confidence intervals over seeds. " if result.seeds > 1 else "")
        + f"To compare with the paper's axes, multiply by {2 * 2048 / result.packets:.3g}."
    )
    for part in parts:
        page.subsection(part.replace("-", " ").capitalize())
        if part in SCALING_FIGURES:
            figure = figures.scaling(measured, SCALING_FIGURES[part])
        else:
            figure = figures.interference(measured, INTERFERENCE_FIGURES[part])
        page.figure(figure, part, _CAPTIONS[part])


def _add_tables(page: Page, result: Reproduction, measured: Measurements) -> None:
    if not result.gaps:
        return
    page.section("Tables")
    page.text(
        "A cell is Diagonal's makespan divided by the strategy's under omni-war, averaged over the "
        "five kernels and the seeds; higher is faster. The paper's figure is in brackets."
    )
    for table, gap in result.gaps.items():
        page.subsection(f"Table {table}")
        caption = f"{_TABLES[table][0]} The mean absolute gap, without Diagonal, is {gap:.3f}."
        page.table(*wording.speeds(result, table), caption=caption, strategy_column=0)
    page.subsection("Where we differ")
    caption = "Every cell against the paper's. On the grey line they are equal."
    page.figure(figures.agreement(result.tables), "tables", caption)
    _add_widest_gaps(page, result, measured)
    if 3 in result.gaps:
        _add_known_miss(page, result)


def _add_known_miss(page: Page, result: Reproduction) -> None:
    ours, theirs = (
        table.query("occupancy == 100")[["full-spread", "random-endpoint"]].to_numpy()
        for table in (result.tables, result.published)
    )
    page.text(
        f"On a full machine, full-spread and random-endpoint come out at {ours.min():.2f} to "
        f"{ours.max():.2f}, where the paper has {theirs.min():.2f} to {theirs.max():.2f}. Message "
        "sizes and stencil rounds do not explain this. Ranks mapped at random, or an all-reduce "
        "that starts with its farthest partner, would close most of the gap, but the paper's text "
        "supports neither. hxalloc's docs/validation.md has the figures."
    )


def _add_widest_gaps(page: Page, result: Reproduction, measured: Measurements) -> None:
    experiments = [each for table in result.gaps for each in _TABLES[table][1]]
    cells = [
        (each, name, result.tables[name][row], result.published[name][row])
        for row, each in enumerate(experiments)
        for name in each.strategies
    ]
    rows = []
    for each, name, ours, theirs in sorted(cells, key=lambda cell: -abs(cell[2] - cell[3]))[:10]:
        kernels = relative_speeds(measured.makespans(each))[name].groupby("workload").mean()
        values = [theirs, ours, *kernels[list(KERNELS)]]
        rows.append(
            [name, wording.setting(each.ranks, each.occupancy), *(f"{v:.2f}" for v in values)]
        )
    headers = ["strategy", "setting", "the paper", "ours", *KERNELS]
    caption = "The ten widest gaps, with our speed in each kernel."
    page.table(headers, rows, left=2, caption=caption, strategy_column=0)


def _add_lessons(page: Page, result: Reproduction, measured: Measurements) -> None:
    if not result.lessons:
        return
    page.section("Lessons")
    page.text("Every verdict is computed from the runs by these rules, under omni-war routing.")
    page.bullets(RULES)
    for lesson in result.lessons:
        page.subsection(f"Lesson {lesson.number}")
        title = f"{lesson.statement}: {lesson.verdict}"
        page.callout("", title=title, tone=_TONES[lesson.verdict])
        page.bullets(f"{c.claim} Result: {c.verdict} ({c.evidence})." for c in lesson.checks)
        if lesson.number == 2:
            _add_rankings(page, result, measured)


def _add_rankings(page: Page, result: Reproduction, measured: Measurements) -> None:
    columns = {name: result.table_1[column] for column, name in RANKINGS.items()}
    columns["measured speed"] = measured.speeds(HALF_FULL).mean()
    orders = [
        [f"{name} {value:.2f}" for name, value in values.sort_values(ascending=False).items()]
        for values in columns.values()
    ]
    headers = [f"by {name}" for name in columns]
    page.table(headers, zip(*orders, strict=True), left=3, caption="The strategies, best first.")
    caption = (
        "Diagonal's peak speed-up over any strategy in any kernel of Figure 9, with the paper's "
        "in brackets."
    )
    page.table(*wording.peaks(result), left=3, caption=caption, strategy_column=2)


def _add_extras(page: Page, result: Reproduction) -> None:
    parts = [part for part in EXTRAS if part in result.parts]
    if parts:
        page.section("Extras")
        page.text("What the paper mentions without showing. Cells are as in Tables 3 and 4.")
    for part in parts:
        title, text = _EXTRAS[part]
        page.subsection(title)
        page.table(*wording.extra(result, part), caption=text)
