"""The header of a sacct export, and how it tells which of a line's cells are which columns."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from hxalloc._replay.records import ADVICE
from hxalloc._support.errors import InputError

Columns = dict[str, str]

JOB_ID = r"\d+(_\d+|_\[.*|\+\d+)?(\.\S+)?"
_NO_VALUE = "none|unknown|n/a|unlimited|partition_limit|invalid"
_MOMENT = rf"\d{{9,10}}|\d{{4}}.*:.*|{_NO_VALUE}"
_DURATION = rf"[\d-]+:[\d:.]+|{_NO_VALUE}"
_COUNT = rf"\d[\d,.' \xa0\u202f]*[km]?|{_NO_VALUE}"
_HOSTS = r"\d*[a-z]([\w.,-]|\[[\d,\n-]+\])*"

# Each column that we read: its usual shape, and the others that may stand for it.
_COLUMNS = {
    "jobid": (JOB_ID, "jobidraw"),
    "submit": (_MOMENT,),
    "start": (_MOMENT,),
    "end": (_MOMENT,),
    "elapsed": (_DURATION,),
    "elapsedraw": (_COUNT,),
    "timelimit": (_DURATION,),
    "timelimitraw": (_COUNT,),
    "nnodes": (_COUNT, "allocnodes", "reqnodes"),
    "ncpus": (_COUNT, "alloccpus", "reqcpus"),
    "state": (r"[a-z_]+\+?( by \d+)?",),
    "nodelist": (f"none assigned|{_HOSTS}",),
}
_KNOWN = {name for column, (_, *others) in _COLUMNS.items() for name in (column, *others)}
# sacct does not quote, so these may hold the separator or a line break.
_FREE_TEXT = {
    *("jobname", "comment", "admincomment", "systemcomment", "constraints", "extra"),
    *("submitline", "workdir", "stdin", "stdout", "stderr", "wckey", "container"),
}
_LIST = re.compile("tres|gres|flags|partition|licenses|qos|reservation")
SPREADSHEET_SEPARATORS = ("\t", ";", ",")
_MAX_SURPLUS = 4096


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    positions: dict[str, int]
    """Where each column that we read stands."""

    @cached_property
    def free_text(self) -> list[int]:
        return [at for at, name in enumerate(self.names) if name in _FREE_TEXT]

    @property
    def ends_in_free_text(self) -> bool:
        """Whether some follows all that we read, so that a record can seem whole too early."""
        return self.free_text[-1] > max(self.positions.values())

    def rows(self, cells: list[str]) -> list[Columns]:
        """What the columns that we read may hold. Surplus cells can leave that in doubt."""
        cells = [cell.strip() for cell in cells]
        surplus = len(cells) - len(self.names)
        if surplus == 0:
            return [{column: cells[at] for column, at in self.positions.items()}]
        if 0 < surplus <= _MAX_SURPLUS:
            for extremes in self._alignments:
                if matches := [m for each in extremes if (m := each.fullmatch("\n".join(cells)))]:
                    return [{c: m[c].replace("\n", ",") for c in self.positions} for m in matches]
        return []

    @cached_property
    def _alignments(self) -> list[list[re.Pattern[str]]]:
        """Pairs that find the columns as far left as they go, and as far right."""
        return [
            [self._alignment(repeat, is_step) for repeat in ("*?", "*")]
            for is_step in (False, True)
        ]

    def _alignment(self, repeat: str, is_step: bool) -> re.Pattern[str]:
        """Of a record's cells, one on each line, in which those that we read have their shapes."""
        has_commas = self.separator == ","
        cells, has_stretched = [], False
        columns = {at: column for column, at in self.positions.items()}
        for at, name in enumerate(self.names):
            if column := columns.get(at):
                shape = _COLUMNS[column][0]
                if column == "nodelist" and has_commas:
                    shape += rf"(\n{_HOSTS}){repeat}"
                if is_step and column.startswith("timelimit"):  # a step has none
                    shape += "|"
                cells.append(f"(?P<{column}>{shape})")
                has_stretched = False
            elif not has_stretched and (name in _FREE_TEXT or (has_commas and _LIST.search(name))):
                cells.append(rf".*(\n.*){repeat}")
                has_stretched = True  # a second beside it would only multiply the ways to fail
            else:
                cells.append(".*")
        # sacct -p ends a line with a separator.
        return re.compile("\n".join(cells) + "\n?", re.IGNORECASE)


def parse_header(line: str) -> Header | None:
    """The header that a line is, if it is one."""
    if re.search(r"\s--?[A-Za-z]", line):  # a command, such as sacct's own, may list columns too
        return None
    # sacct --delimiter takes any text, which is then all that stands between the names.
    between = {run.strip(" ") for run in re.findall(r"[^A-Za-z0-9]+", line.strip())}
    own = between if len(between) == 1 and "" not in between else ()
    for separator in (*own, "|", *SPREADSHEET_SEPARATORS):
        names = [re.sub(r"[\W_]", "", cell).lower() for cell in split_cells(line, separator)]
        if len(_KNOWN.intersection(names)) >= 2 or (len(names) > 1 and "jobid" in names):
            return Header(separator, names, _positions(names))
    return None


def split_cells(line: str, separator: str) -> list[str]:
    is_sacct = separator == "|"  # where a quote may also be the start of a job's name
    if separator in SPREADSHEET_SEPARATORS or (is_sacct and line[:1] == '"'):
        with suppress(csv.Error):
            cells = csv.reader([line], delimiter=separator, skipinitialspace=True, strict=is_sacct)
            return next(cells)
    return line.split(separator)


def _positions(names: list[str]) -> dict[str, int]:
    """Refuses a header without those that we need."""
    found = {
        column: names.index(name)
        for column, (_, *others) in _COLUMNS.items()
        for name in reversed((column, *others))
        if name in names
    }
    for name in sorted(_KNOWN):
        if names.count(name) > 1:
            raise InputError(f"the column {name!r} appears twice; remove one")
    has = found.keys()
    needs = {
        "JobID": "jobid" in has,
        "Submit": "submit" in has,
        "Elapsed (or Start and End)": has & {"elapsed", "elapsedraw"} or has >= {"start", "end"},
        "NNodes": has & {"nnodes", "nodelist", "ncpus"},
    }
    if missing := [name for name, present in needs.items() if not present]:
        raise InputError(f"this sacct export has no column {' and no '.join(missing)}. {ADVICE}")
    return found
