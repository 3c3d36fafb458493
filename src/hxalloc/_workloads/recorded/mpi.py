"""The folder of `hxalloc record`: a text file rank-R.calls for each rank, perhaps gzipped.

It opens with `hxalloc-mpi 1 RANK RANKS HAS_THREADS @HOST CORE...`. Each other line starts with its
place in the rank's order, since threads write when their calls return, and goes on as:

    group NUMBER IS_NEW (FIRST COUNT STRIDE)...    a communicator's ranks in the world
    compute WALL_NS CPU_NS
    WORD REQUEST GROUP PEER TAG BYTES              send, buffer, receive, or a collective and its
                                                   root; plan-WORD is persistent, and -1 is any
    start REQUEST PLANNED_REQUEST
    done REQUEST SOURCE TAG IS_CANCELLED
    free REQUEST, cancel REQUEST, unfollowed NAME, end
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from hxalloc._support.errors import InputError, blame
from hxalloc._support.files import unpacked
from hxalloc._support.units import NANOSECOND
from hxalloc._workloads.recorded.calls import Calls, Group, WholeProgram
from hxalloc._workloads.recorded.mpi_requests import Requests, remark_on_unfollowed
from hxalloc._workloads.recorded.otf2_archive import read_archive
from hxalloc._workloads.recorded.text import MAX_RANKS

MAX_BYTES = 1 << 30
"""Of all files together, unpacked."""
_NAME = re.compile(r"rank-(\d+)\.calls(\.gz)?")
_HEADER = re.compile(rb"hxalloc-mpi 1 (\d{1,9}) (\d{1,9}) ([01]) @(\S*)([ \d]*)\r?\n")
_UNFOLLOWED = re.compile(rb" unfollowed ([\w ]+)")
_CALL = re.compile(rb" (?:done|send|buffer|start) ")


@dataclass(frozen=True)
class Survey:
    files: list[Path]
    shares_cores: bool
    remarks: list[str]


def rank_files(folder: Path) -> list[Path]:
    found = [
        (int(m[1]), path) for path in folder.glob("rank-*") if (m := _NAME.fullmatch(path.name))
    ]
    return [path for _, path in sorted(found)]


def survey(folder: Path) -> Survey:
    """Check that the recording is whole, without reading its calls one by one."""
    if not (files := rank_files(folder)):
        raise InputError("there is no rank-0.calls; give a folder of `hxalloc record`, or OTF2")
    unfollowed, hosts = Counter[str](), defaultdict[bytes, list[bytes]](list)
    room, has_calls, has_threads = MAX_BYTES, False, False
    for rank, file in enumerate(files):
        text = _text(file, room)
        room -= len(text)
        if not text.rstrip().endswith(b" end"):
            raise InputError(
                f"{file.name} is cut short: the rank did not reach MPI_Finalize, the disk was "
                "full, or the run was too long; record a short run that ends"
            )
        if not (header := _HEADER.match(text)):
            raise InputError(f"{file.name} is not in a format that we read; record again")
        if (int(header[1]), int(header[2])) != (rank, len(files)):
            raise InputError(
                f"there are {len(files):,} files for a run of {int(header[2]):,} ranks; keep one "
                "for each rank. All nodes must see the folder and get LD_PRELOAD"
            )
        hosts[header[4]].append(header[5])
        unfollowed.update(map(bytes.decode, _UNFOLLOWED.findall(text)))
        has_calls = has_calls or bool(_CALL.search(text))
        has_threads |= header[3] == b"1"
    remarks = remark_on_unfollowed(unfollowed)
    if not has_calls:
        raise InputError(" ".join(["the ranks made no call that we follow.", *remarks]))
    shares_cores = any(0 < len(set(b"".join(each).split())) < len(each) for each in hosts.values())
    if shares_cores:
        remarks.append("The recording had more ranks than cores, so computation is CPU time.")
    if has_threads:
        remarks.append("The calls of a rank's threads are timed in the one order that they had.")
    return Survey(files, shares_cores, remarks)


def mpi_files(path: Path) -> list[Path]:
    """Ours, by their folder or one of them; or else OTF2's anchors, which have a run's id."""
    ours = rank_files(path.parent if _NAME.fullmatch(path.name) else path)
    return ours or sorted(path.glob("[!.]*.otf2")) or [path] * (path.suffix.lower() == ".otf2")


def read_mpi(path: Path) -> WholeProgram:
    if not (files := mpi_files(path)) or _NAME.fullmatch(files[0].name):
        return _read_folder(files[0].parent if files else path)
    if len(files) > 1:
        raise InputError(f"{path}: it has {len(files)} OTF2 archives; name one's .otf2 file")
    return read_archive(files[0])


def _read_folder(folder: Path) -> WholeProgram:
    with blame(folder):
        found = survey(folder)
        calls, members = Calls(folder, len(found.files)), dict[bytes, Group]()
        for rank, file in enumerate(found.files):
            try:
                requests = _requests(_text(file, MAX_BYTES), calls, members, found.shares_cores)
                requests.replay(calls, rank)
            except InputError:
                raise
            except (ValueError, LookupError, OverflowError):
                raise InputError(f"{file.name} is damaged; copy or record it again") from None
        try:
            return calls.program(found.remarks)
        except InputError as error:  # calls that we cannot follow may be why
            raise InputError(". ".join([str(error), *found.remarks])) from None


def _text(file: Path, room: int) -> bytes:
    with blame(file.name), unpacked(file) as stream:
        text = stream.read(room + 1)
    if len(text) > room:
        raise InputError(f"it is past the limit of {MAX_BYTES >> 30} GiB; record a shorter run")
    return text


def _requests(text: bytes, calls: Calls, known: dict[bytes, Group], by_cpu: bool) -> Requests:
    requests, groups, made = Requests(), dict[bytes, Group](), Counter[bytes]()
    plans: dict[bytes, tuple[str, Group, int, int, int]] = {}
    lines = filter(None, text.splitlines()[1:])
    for line in sorted(lines, key=lambda line: int(line[: line.index(b" ")])):
        match line.split():
            case _, b"compute", wall, cpu:
                requests.compute(int(cpu if by_cpu else wall) * NANOSECOND)
            case _, b"done", request, source, tag, is_cancelled:
                requests.complete(request, int(source), int(tag), is_cancelled != b"0")
            case _, b"group", number, is_new, *runs:
                # Ranks agree on the order in which they made groups, but not on that of first use.
                made[key := b" ".join(runs)] += int(is_new)
                turn = made[key] * int(is_new)
                if (name := b"%b #%d" % (key, turn)) not in known:
                    known[name] = calls.group(_members(list(map(int, runs))), turn)
                groups[number] = known[name]
            case _, b"end" | b"unfollowed", *_:
                pass
            case place, word, request, group, peer, tag, size:
                kind = word.decode().removeprefix("plan-")
                operation = kind, groups[group], int(peer), int(tag), int(size)
                if word.startswith(b"plan-"):
                    plans[request] = operation
                else:
                    requests.post(request, place, *operation)
            case place, b"start", request, planned:
                if planned in plans:
                    plans[request] = plans.pop(planned)
                    requests.post(request, place, *plans[request])
            case _, b"cancel", request:
                requests.cancel(request)
            case _, b"free", request:
                plans.pop(request, None)
                requests.free(request)
            case _:
                raise ValueError(line)
    return requests


def _members(runs: list[int]) -> tuple[int, ...]:
    if sum(map(abs, runs[1::3])) > MAX_RANKS:
        raise ValueError(runs)
    triples = zip(runs[::3], runs[1::3], runs[2::3], strict=True)
    return tuple(first + i * stride for first, count, stride in triples for i in range(count))
