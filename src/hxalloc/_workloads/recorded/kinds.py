"""Which kind of workload a file is, and what it is if we cannot read it."""

import re
from collections.abc import Iterator
from pathlib import Path

from hxalloc._support.errors import InputError, blame
from hxalloc._support.files import unpacked
from hxalloc._support.formats import OPENING_BYTES, binary_format

_START = rb"\A[\s\xef\xbb\xbf]*+"
_PROFILER_KEYS = rb"traceEvents|deviceProperties|distributedInfo"
_KINDS = {
    "pytorch": (_START + rb'\{.*"(?:%b)"\s*:' % _PROFILER_KEYS, "a profiler's trace"),
    "goal": (rb"(?i)^[^\w\n#]*num_ranks\s+\d", "a GOAL schedule"),
}
_OTHER_TEXTS = {
    rb"\A#Paraver": "a Paraver trace of Extrae",
    rb"^%EventDef": "a Pajé trace",
    rb"\A@ mpiP": "a report of mpiP",
    rb"\A\d+ templated_functions": "a TAU profile",
    rb"<ipm_job_profile|^##IPM": "a profile of IPM",
    rb"^MPI_\w+ entering at walltime|^numprocs=\d+\s+username=": "a DUMPI trace",
    rb"^[^#\n]* NCCL INFO ": "NCCL's log",
    rb"\A# (?:OSU |nThread)": "a benchmark's output; give it to `hxalloc calibrate`",
    rb"\A%%MatrixMarket": "a Matrix Market file; write it as rows of source,destination,bytes",
    _START + rb'\{\s*"schema".*"nodes"': "an execution trace of PyTorch or Chakra",
    _START + rb'\[\s*\{.*"ph"': "a Chrome trace, but not one of `torch.profiler`",
    _START + rb'[\[{]\s*["\[{]': "JSON, but not a trace of PyTorch's profiler",
    _START + rb"<(?:\?xml|!DOCTYPE|!doctype|html|svg)": "an XML or HTML document",
    rb"\A#!/": "a script",
}
_GIVE = (
    "; give a folder of `hxalloc record` or of Open MPI's monitoring, an OTF2 archive, "
    "a trace of PyTorch's profiler, a GOAL schedule, or a CSV of source,destination,bytes"
)


def kind_of_file(path: Path) -> str:
    """A matrix unless it is something else, as that reader words what is missing."""
    by_suffix = "goal" if ".goal" in map(str.lower, path.suffixes) else "matrix"
    return _kind(opening_of(path)) or by_suffix


def profiler_traces(folder: Path) -> Iterator[Path]:
    """Hidden files and other JSON may lie among them."""
    for file in sorted(folder.glob("[!.]*")):
        is_json = file.name.lower().endswith((".json", ".json.gz")) and file.is_file()
        if is_json and _kind(opening_of(file)) == "pytorch":
            yield file


def is_json_trace(path: Path) -> bool:
    """Rather than a workload's table, whether or not we read it."""
    return _has(rb'"(?:%b|schema|ph)"\s*:' % _PROFILER_KEYS, opening_of(path))


def opening_of(path: Path) -> bytes:
    with blame(path), unpacked(path) as file:
        return file.read(OPENING_BYTES)


def check_kind(path: Path, opening: bytes, kind: str) -> None:
    """Refuse a file that is plainly something else."""
    name = binary_format(path, opening)
    if not name and (found := _kind(opening)):
        if found == kind:
            return
        name = f'{_KINDS[found][1]}; give it as kind = "{found}"'
    others = (name for mark, name in _OTHER_TEXTS.items() if _has(mark, opening))
    if name := name or next(others, None):
        raise InputError(f"this is {name}" + _GIVE * (";" not in name))


def _kind(opening: bytes) -> str | None:
    return next((kind for kind, (mark, _) in _KINDS.items() if _has(mark, opening)), None)


def _has(mark: bytes, opening: bytes) -> bool:
    return bool(re.search(mark, opening, re.DOTALL | re.MULTILINE))
