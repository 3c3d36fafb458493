"""Choose the parts and the size, run their studies, and write the results."""

import json
import warnings
from collections.abc import Iterable
from concurrent.futures import Executor
from os import PathLike
from pathlib import Path
from typing import Annotated

from pydantic import Field

from hxalloc._models.run import Progress
from hxalloc._reports.files import write_csv
from hxalloc._studies.paper.experiments import EXTRAS, NEEDS, PARTS, experiments_of
from hxalloc._studies.paper.measurements import Measurements
from hxalloc._studies.paper.reproduction import Reproduction, evaluate
from hxalloc._support.errors import InputError
from hxalloc._support.schema import Count, Table, choose
from hxalloc._support.writing import check_folder, make_folder, write_whole
from hxalloc._workloads.schema import Size

MAX_SEEDS = 100

_PACKETS_AND_SEEDS = {"quick": (128, 1), "default": (512, 3), "full": (2048, 3)}
_DECIMALS = 4


class _Size(Table):
    packets: Size
    seeds: Annotated[Count, Field(le=MAX_SEEDS)]


def paper(
    out: str | PathLike[str] | None = None,
    *,
    size: str = "default",
    parts: str | Iterable[str] | None = None,
    extras: str | Iterable[str] = (),
    packets: int | None = None,
    seeds: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Reproduction:
    """Regenerate the paper's tables and figures, and test its four lessons.

    A run that fails gets a warning, and the parts that need it are left out.

    :param out: a folder for `report.html`, `tables.csv` and every finished run. Runs that are
        already there are reused.
    :param size: `quick` (128 packets per rank, one seed), `default` (512, three seeds) or `full`
        (2,048, three seeds). `packets` and `seeds` override it.
    :param parts: only these, such as ``["table-3", "figure-9", "lessons"]``.
    :param extras: what the paper mentions without showing: `interference-256`, `32-vcs`,
        `polarized`, `3d`, or `all`.
    :param executor: where to run; by default, in one thread for each core.
    :param scheduler: the address of a Dask scheduler to run on.
    :param workers: how many local threads to use.
    :param progress: called now and then with the work done and the work in all.
    """
    chosen = _choose_parts(parts, extras)
    usual_packets, usual_seeds = _PACKETS_AND_SEEDS[choose("size", size, _PACKETS_AND_SEEDS)]
    packets = usual_packets if packets is None else packets
    amounts = _Size.parse({"packets": packets, "seeds": usual_seeds if seeds is None else seeds})
    documents = {
        each: each.document(amounts.packets, amounts.seeds) for each in experiments_of(chosen)
    }
    if out is not None:
        check_folder(Path(out), "results.csv", "tables.csv", "extras.csv", "report.html")
    store = None if out is None else Path(out, "runs")
    where = {"executor": executor, "scheduler": scheduler, "workers": workers}
    measured = Measurements.take(documents, store=store, progress=progress, **where)
    result = evaluate(measured, chosen, amounts.packets, amounts.seeds)
    if out is not None:
        _write(result, measured, Path(out))
    if result.failures:
        missing = ", ".join(part for part in chosen if part not in result.parts)
        warnings.warn(f"left out {missing}, as runs failed: {result.failures[0]}", stacklevel=2)
    return result


def _choose_parts(parts: str | Iterable[str] | None, extras: str | Iterable[str]) -> list[str]:
    wanted = set(PARTS if parts is None else _names("part", parts, NEEDS))
    for extra in _names("extra", extras, [*EXTRAS, "all"]):
        wanted.update(EXTRAS if extra == "all" else [extra])
    if not wanted:
        raise InputError(f"no part is chosen; name some of: {', '.join(NEEDS)}")
    return [part for part in NEEDS if part in wanted]


def _names(what: str, given: str | Iterable[str], known: Iterable[str]) -> list[str]:
    """Commas separate names, and `Table3` is `table-3`."""
    texts = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    names = [name.strip().lower() for text in texts for name in str(text).split(",")]
    unhyphenated = {name.replace("-", ""): name for name in known}
    return [choose(what, unhyphenated.get(name, name), known) for name in names if name]


def _write(result: Reproduction, measured: Measurements, folder: Path) -> None:
    from hxalloc._studies.paper.report import write_report

    for experiment in measured.studies:
        make_folder(folder / "studies")
        text = json.dumps(experiment.document(result.packets, result.seeds), indent=2) + "\n"
        write_whole(folder / "studies" / f"{experiment.name}.json", text.encode())
    write_csv(result.runs, folder / "results.csv")
    write_csv(result.tables.round(_DECIMALS), folder / "tables.csv")
    write_csv(result.extras.round(_DECIMALS), folder / "extras.csv")
    write_report(result, measured, folder)
