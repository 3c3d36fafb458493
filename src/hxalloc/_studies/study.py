"""Sweep a scenario over lists of values."""

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from hxalloc._models.run import Progress
from hxalloc._reports.files import write_csv
from hxalloc._runs.runner import run_all
from hxalloc._studies.layout import Layout
from hxalloc._studies.sweep import expand
from hxalloc._studies.table import Study, results_table
from hxalloc._support.errors import InputError, blame
from hxalloc._support.files import Source, opened
from hxalloc._support.writing import check_folder


def study(
    source: Source,
    *,
    vary: Mapping[str, Any] | None = None,
    out: str | PathLike[str] | None = None,
    x: str | None = None,
    lines: str | Sequence[str] | None = None,
    panels: str | Sequence[str] | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Run a scenario with every combination of some values, and return a row for each run.

    A run that fails gets a warning and a row with its `status` and `error`; the others go on.

    :param source: a scenario, as a mapping or a file's path. It may hold a `vary` table.
    :param vary: lists of values by key, such as ``{"strategy": ["row", mine], "seeds": 3}``.
    :param out: a folder for `results.csv`, `report.html` and every finished run. Runs that are
        already there are reused.
    :param x: the varied key on the figures' x axis; `lines` and `panels` take one or several.
        They replace those of the source's `figure` table.
    :param executor: where to run; by default, in one thread for each core.
    :param scheduler: the address of a Dask scheduler to run on.
    :param workers: how many local threads to use.
    :param progress: called now and then with the work done and the work in all.
    """
    figure = {"x": x, "lines": lines, "panels": panels}
    done = run_study(source, vary, out, executor, scheduler, workers, progress, figure)
    if failures := done.problems("failed"):
        count = f"{(done.table.status == 'failed').sum():,} of {len(done.table):,}"
        warnings.warn(f"{count} runs failed, the first with {failures[0]}", stacklevel=2)
    return done.table


def run_study(
    source: Source,
    vary: Mapping[str, Any] | None,
    out: str | PathLike[str] | None,
    executor: Executor | None,
    scheduler: str | None,
    workers: int | None,
    progress: Progress | None,
    figure: Mapping[str, Any],
) -> Study:
    with opened(source) as (document, folder):
        sweep = expand(document, folder, vary)
        with blame("figure"):
            layout = Layout.choose(sweep, figure)
    if out is not None:
        check_folder(Path(out), "results.csv", "report.html")
    outcomes = run_all(
        (point.scenario for point in sweep.points),
        store=None if out is None else Path(out, "runs"),
        executor=executor,
        scheduler=scheduler,
        workers=workers,
        links=out is not None,
        progress=progress,
    )
    path = None if isinstance(source, Mapping) else Path(source)
    if all(isinstance(outcome.error, InputError) for outcome in outcomes):
        with blame(path):
            raise InputError(f"no run is possible: {outcomes[0].problem}")
    done = Study(sweep, outcomes, results_table(sweep, outcomes))
    if out is not None:
        from hxalloc._studies.study_report import write_study_report

        write_csv(done.table, Path(out, "results.csv"))
        write_study_report(done, layout, path.stem if path else "", Path(out))
    return done
