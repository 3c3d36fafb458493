"""The header of a sacct export: its separator, and which of its columns we read."""

import csv
import re
from dataclasses import dataclass
from functools import cached_property

from hxalloc._support.errors import InputError

# Without -D, sacct hides the earlier runs of a requeued job.
COMMAND = (
    "TZ=UTC SLURM_TIME_FORMAT=standard sacct -a -X -P -D -S now-90days "
    "-o JobID,Submit,Start,End,Elapsed,Timelimit,NNodes,State,NodeList > jobs.sacct"
)
ADVICE = f"Export the log with:\n  {COMMAND}"

# Each column that we read, then the others that may stand for it.
_COLUMNS = {
    "jobid": ("jobidraw",),
    "submit": (),
    "start": (),
    "end": (),
    "elapsed": (),
    "elapsedraw": (),
    "timelimit": (),
    "timelimitraw": (),
    "nnodes": ("allocnodes", "reqnodes"),
    "ncpus": ("alloccpus", "reqcpus"),
    "state": (),
    "nodelist": (),
}
_KNOWN = {name for column, others in _COLUMNS.items() for name in (column, *others)}
# sacct does not quote, so these may hold the separator or a line break.
_FREE_TEXT = {
    *("jobname", "comment", "admincomment", "systemcomment", "constraints", "extra"),
    *("submitline", "workdir", "stdin", "stdout", "stderr", "wckey", "container"),
}
_COMMA_LIST = re.compile("tres|gres|flags|partition|licenses|qos|reservation")
SPREADSHEET_SEPARATORS = ("\t", ";", ",")


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]

    @cached_property
    def free_text(self) -> list[int]:
        return [at for at, name in enumerate(self.names) if name in _FREE_TEXT]

    @cached_property
    def wide(self) -> list[int]:
        """The columns that we do not read, and that may hold the separator."""
        lists = [at for at, name in enumerate(self.names) if _COMMA_LIST.search(name)]
        return self.free_text + (lists if self.separator == "," else [])

    @cached_property
    def positions(self) -> dict[str, int]:
        """Where each column that we read stands. Refuses a header without those that we need."""
        found = {
            column: self.names.index(name)
            for column, others in _COLUMNS.items()
            for name in reversed((column, *others))
            if name in self.names
        }
        for name in sorted(_KNOWN):
            if self.names.count(name) > 1:
                raise InputError(f"the column {name!r} appears twice; remove one")
        has = found.keys()
        needs = {
            "JobID": "jobid" in has,
            "Submit": "submit" in has,
            "Elapsed (or Start and End)": has & {"elapsed", "elapsedraw"}
            or has >= {"start", "end"},
            "NNodes": has & {"nnodes", "nodelist", "ncpus"},
        }
        if missing := [name for name, present in needs.items() if not present]:
            raise InputError(
                f"this sacct export has no column {' and no '.join(missing)}. {ADVICE}"
            )
        return dict(sorted(found.items(), key=lambda column: column[1]))


def parse_header(line: str) -> Header | None:
    """The header that a line is, if it is one."""
    # sacct --delimiter takes any text, which is then all that stands between the names.
    between = {run.strip(" ") for run in re.findall(r"[^A-Za-z0-9]+", line.strip())}
    own = between if len(between) == 1 and "" not in between else ()
    for separator in (*own, "|", *SPREADSHEET_SEPARATORS):
        names = [re.sub(r"[\W_]", "", cell).lower() for cell in split_cells(line, separator)]
        if len(_KNOWN.intersection(names)) >= 2 or (len(names) > 1 and "jobid" in names):
            return Header(separator, names)
    return None


def split_cells(line: str, separator: str) -> list[str]:
    if separator not in SPREADSHEET_SEPARATORS and not (separator == "|" and line[:1] == '"'):
        return line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return line.split(separator)
