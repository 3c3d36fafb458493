"""Build the library, run the user's command with it preloaded, and keep a whole recording."""

import os
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from hxalloc._support.errors import InputError
from hxalloc._support.writing import make_folder
from hxalloc._workloads.recorded.mpi import rank_files, survey

_SOURCES = Path(__file__).parent
_MPIRUN = re.compile(r"^mpi(run|exec)")
_MARKS = {
    "other-mpi": "the program uses another MPI than {mpicc}; name its own compiler with --mpicc",
    "second-run": "the command started several MPI runs; record each on its own",
}
_SAW_NOTHING = (
    "no rank was seen. The program must call MPI_Init, be linked dynamically, and run where "
    "LD_PRELOAD and this folder reach it"
)


def record(command: Sequence[str], out: Path, mpicc: str | None) -> tuple[int, list[str]]:
    """The exit status, which is the command's unless that hides a failure, and what to say."""
    if not (launcher := shutil.which(command[0])):
        raise InputError(f"{command[0]}: no such command; give the line that starts your program")
    if re.search(r"[\s:$]", str(out.resolve())):
        raise InputError(
            f"{out.resolve()}: LD_PRELOAD cannot name a path with a space, a colon or $; "
            "name another folder"
        )
    make_folder(out)
    if rank_files(out):
        raise InputError(f"{out} has a recording already; name another folder, or delete that one")
    mpicc = mpicc or _compiler_beside(Path(launcher))
    # Within `out`, as all nodes must see it.
    with TemporaryDirectory(None, ".recording-", out.resolve(), ignore_cleanup_errors=True) as name:
        draft = Path(name)
        _build(mpicc, draft)
        status = _run(_exporting(command, Path(launcher)), _environment(draft))
        try:
            for mark, problem in _MARKS.items():
                if (draft / mark).exists():
                    raise InputError(problem.format(mpicc=mpicc))
            if not (files := rank_files(draft)):
                raise InputError(_SAW_NOTHING)
            remarks = survey(draft).remarks
            if rank_files(out):
                raise InputError(f"another recording has come to {out}; give each its own folder")
        except InputError as error:
            return status or 2, [f"error: nothing was recorded: {error}"]
        for file in files:
            file.rename(out / file.name)
    done = f"Recorded {len(files):,} ranks. Give it as --workload {shlex.quote(str(out))}"
    return status, [*remarks, done]


def _compiler_beside(launcher: Path) -> str:
    """For mpirun.mpich it is mpicc.mpich."""
    name, count = _MPIRUN.subn("mpicc", launcher.name)
    return (count and shutil.which(launcher.with_name(name))) or "mpicc"


def _build(mpicc: str, folder: Path) -> None:
    if not shutil.which(mpicc):
        raise InputError(f"{mpicc}: no such command; load your MPI's module, or give --mpicc")
    # The front calls nothing in MPI, so --as-needed keeps MPI out of the launcher and of shells.
    for name, flags in (("front", ["-Wl,--as-needed"]), ("recorder", [])):
        files = ["-o", str(folder / f"{name}.so"), str(_SOURCES / f"{name}.c")]
        line = [mpicc, "-std=gnu11", "-O1", "-shared", "-fPIC", *flags, *files, "-ldl", "-lpthread"]
        if (done := _captured(*line)).returncode:
            raise InputError(
                f"{shlex.join(line)} failed; give the program's C compiler for MPI with --mpicc\n"
                + done.stderr[-1000:].rstrip()
            )


def _environment(folder: Path) -> dict[str, str]:
    additions = {
        "LD_PRELOAD": str(folder / "front.so"),
        "ASAN_OPTIONS": "verify_asan_link_order=0",  # it would refuse any preload
    }
    return os.environ | {
        name: ":".join(filter(None, [os.environ.get(name), value]))
        for name, value in additions.items()
    }


def _exporting(command: Sequence[str], launcher: Path) -> Sequence[str]:
    """Open MPI takes over ssh only the variables that it is told of.

    It refuses -x where mca_base_env_list is set, so we must be sure that it is not.
    """
    info = shutil.which(launcher.resolve().with_name("ompi_info"))
    may_have_list = re.search(r"env_list|(^| )--?(tune|am|app)\b", " ".join(command))
    if not info or not _MPIRUN.match(launcher.name) or may_have_list:
        return command
    if "Open" not in _captured(launcher, "--version").stdout.partition("\n")[0]:
        return command
    settings = _captured(info, "--parsable", "--level", "9", "--param", "mca", "base").stdout
    is_safe = re.search(r":mca_base_env_list:value:$", settings, re.MULTILINE)
    return [command[0], "-x", "LD_PRELOAD", *command[1:]] if is_safe else command


def _captured(*line: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        line, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )


def _run(command: Sequence[str], environment: dict[str, str]) -> int:
    """Signals to us are passed on, but for a terminal's, which reach the command by themselves."""
    with subprocess.Popen(command, env=environment, close_fds=False) as process:
        passed = signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2
        before = {n: signal.signal(n, lambda got, _: process.send_signal(got)) for n in passed}
        before |= {n: signal.signal(n, signal.SIG_IGN) for n in (signal.SIGINT, signal.SIGQUIT)}
        status = process.wait()
    for number, handler in before.items():
        signal.signal(number, handler)
    return status if status >= 0 else 128 - status
