"""The reproduction's `report.html`, and its figures as files."""

from pathlib import Path

from hxalloc._reports.page import Page, Tone
from hxalloc._studies.paper import figures, published, wording
from hxalloc._studies.paper.experiments import HALF_FULL, INTERFERENCE_FIGURES, SCALING_FIGURES
from hxalloc._studies.paper.lessons import RANKINGS, RULES, Verdict
from hxalloc._studies.paper.measurements import Measurements
from hxalloc._studies.paper.properties import ENDPOINTS_BY_RADIX, RANDOM_DRAWS
from hxalloc._studies.paper.reproduction import Reproduction

_TONES: dict[Verdict, Tone] = {"holds": "good", "does not hold": "bad", "within noise": "unsure"}
_MOST_FAILURES = 50
_BARS = "The pale part is the time alone, and the solid part is what the background adds."
_CELLS = (
    "A cell is Diagonal's makespan divided by the strategy's, averaged over the five kernels and "
    "the seeds; higher is faster."
)
_CAPTIONS = {
    "table-1": "Exact values for 64 endpoints, with the paper's limits for large n in brackets. "
    "True PB is the best split over minimal paths, a linear program; the bound is the paper's "
    f"equation 3. The random strategies have means over {RANDOM_DRAWS} draws; what the paper "
    "prints for them are limits of the bound.",
    "figure-4": "The largest balanced machine for each radix. The paper gives no Dragonfly "
    "formula; with ours, trunking 4 comes out just above 3D HyperX, where the paper has it below.",
    "figure-6": "The eight partitions of each strategy: number 0 is solid, and later ones are "
    "ever paler. Each square is a switch and each stripe an endpoint.",
    "figure-7": "Static traffic under min routing, with 1 to 8 replicas of a 64-rank job.",
    "figure-8": f"Static traffic of a 64-rank job under omni-war, in background noise. {_BARS}",
    "figure-9": "Kernels under omni-war, with 1 to 8 replicas of a 64-rank job.",
    "figure-10": f"Kernels of a 64-rank job under omni-war, in background noise. {_BARS}",
    "figure-11": f"As Figure 8, with the background on VCs of its own. {_BARS}",
    "figure-12": f"As Figure 10, with the background on VCs of its own. {_BARS}",
    "table-3": f"Replicas of one job fill half or all of the machine, under omni-war. {_CELLS}",
    "table-4": f"One job runs under omni-war while all other endpoints make noise. {_CELLS}",
}
_EXTRAS = {
    "interference-256": "Table 4 for a job of half the machine. The paper says that its "
    "conclusions are similar.",
    "32-vcs": "A full machine whose eight replicas share 4 VCs, and one where each has 4 of its "
    "own.",
    "polarized": "The 64-rank rows of Tables 3 and 4 under Polarized routing. The paper says that "
    "it narrows the differences between strategies and keeps the conclusions.",
    "3d": "4x4x4 with 4 nodes a switch and 6 VCs; jobs are as large as a line and as a plane of "
    "switches. Rectangular and L-shape exist only in 2D.",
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
    for part in (part for part in _CAPTIONS if part in result.parts):
        page.section(part.replace("-", " ").capitalize())
        _add_part(page, result, measured, part)
    if result.gaps:
        _add_differences(page, result)
    if result.lessons:
        _add_lessons(page, result, measured)
    for part in result.extras.extra.unique():
        page.section(f"Extra: {part}")
        page.table(*wording.extra(result, part), caption=f"{_EXTRAS[part]} {_CELLS}")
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


def _add_part(page: Page, result: Reproduction, measured: Measurements, part: str) -> None:
    caption = _CAPTIONS[part]
    whiskers = " Whiskers are 95% confidence intervals over seeds." * (result.seeds > 1)
    scale = f"To compare with the paper's axes, multiply by {2 * 2048 / result.packets:,.4g}."
    match part:
        case "table-1":
            page.table(*wording.properties(result), left=4, caption=caption, strategy_column=0)
        case "figure-4":
            page.figure(figures.scalability(), part, caption)
            sizes = [
                [name, radix, f"{ENDPOINTS_BY_RADIX[name](radix):,}", f"{printed:,}"]
                for (name, radix), printed in published.SIZES.items()
            ]
            page.table(["topology", "radix", "endpoints", "the paper"], sizes)
        case "figure-6":
            page.figure(figures.partition_maps(), part, caption)
        case "table-3" | "table-4":
            table = int(part.removeprefix("table-"))
            caption += (
                " The paper's figure is in brackets. The mean absolute gap, without Diagonal, is "
                f"{result.gaps[table]:.3f}."
            )
            page.table(*wording.speeds(result, table), caption=caption, strategy_column=0)
        case _:
            if part in SCALING_FIGURES:
                figure = figures.scaling(measured, SCALING_FIGURES[part])
            else:
                figure = figures.interference(measured, INTERFERENCE_FIGURES[part])
            page.figure(figure, part, f"{caption}{whiskers} {scale}")


def _add_differences(page: Page, result: Reproduction) -> None:
    page.section("Where we differ")
    caption = "Every cell against the paper's. On the grey line they are equal."
    page.figure(figures.agreement(result.tables, result.published), "tables", caption)
    if "table-3" not in result.parts:
        return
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


def _add_lessons(page: Page, result: Reproduction, measured: Measurements) -> None:
    page.section("Lessons")
    page.text("Every verdict is computed from the runs by these rules, under omni-war routing.")
    page.bullets(RULES)
    for lesson in result.lessons:
        title = f"Lesson {lesson.number}. {lesson.statement}: {lesson.verdict}"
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
