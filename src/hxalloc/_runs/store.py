"""Finished runs on disk: a JSON file each, named by its key, written whole or not at all."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hxalloc._models.limit import Limit
from hxalloc._models.link_use import LinkLoads
from hxalloc._models.result import JobResult, SimulationResult, Timeline
from hxalloc._network.router import Router
from hxalloc._network.topology import Topology
from hxalloc._runs.identity import Identity, as_document
from hxalloc._support.reads import Stamps, stamp
from hxalloc._support.writing import make_folder, write_whole

FORMAT_VERSION = 1
_LOADS = ("sources", "targets", "utilization", "adapters")


@dataclass(frozen=True)
class Run:
    result: SimulationResult
    links: LinkLoads | None
    cpu_seconds: float
    reads: Stamps
    """The data files that the user's code read while it ran."""


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        make_folder(folder)

    def load(self, key: str) -> Run | None:
        """None if the run is not here, is damaged, or read a file that has since changed."""
        try:
            run = read_run(self.folder / f"{key}.json")
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        return run if run.reads == {path: stamp(path) for path in run.reads} else None

    def save(self, identity: Identity, run: Run) -> None:
        document = as_document(identity.scenario)
        if run.result.seconds is None:  # with seconds, to name a key may change the model
            document["router"] = Router().model_dump(exclude_none=True) | document["router"]
        record = {
            "format_version": FORMAT_VERSION,
            "hxalloc_version": run.result.version,
            "seed": run.result.seed,
            "scenario": document,
            "code": identity.code,
            "reads": run.reads,
            "cpu_seconds": run.cpu_seconds,
            "result": run.result.to_dict(),
            "links": run.links and {key: getattr(run.links, key).tolist() for key in _LOADS},
        }
        text = json.dumps(record, separators=(",", ":"))
        try:
            write_whole(self.folder / f"{identity.key}.json", text.encode())
        except OSError as error:
            raise OSError(
                f"cannot store a run in {self.folder}: {error.strerror}. The runs stored so far "
                "are safe; make room, and the same command resumes"
            ) from error


def read_run(path: Path) -> Run:
    record = json.loads(path.read_bytes())
    if record["format_version"] != FORMAT_VERSION:
        raise ValueError(f"format {record['format_version']} is newer than this release")
    links = record["links"] and LinkLoads(
        np.array(record["links"]["sources"], np.int64),
        np.array(record["links"]["targets"], np.int64),
        np.array(record["links"]["utilization"], float),
        np.array(record["links"].get("adapters", []), float),
    )
    reads = dict(record.get("reads", {}))
    return Run(_result(dict(record["result"])), links, record["cpu_seconds"], reads)


def _result(fields: dict[str, Any]) -> SimulationResult:
    fields.pop("coarsening", None)  # of earlier releases, whose remarks give it too
    return SimulationResult(
        machine=Topology.parse(fields.pop("topology")).build(),
        jobs=list(map(_job, fields.pop("jobs"))),
        timeline=Timeline(**fields.pop("timeline")),
        **fields,
    )


def _job(fields: dict[str, Any]) -> JobResult:
    limit = fields.pop("limit", None)
    return JobResult(**fields, limit=limit and Limit(**limit))
