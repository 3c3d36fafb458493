"""What a call of sbatch or salloc asks for, read the way that those commands read it."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Submitter = Literal["sbatch", "salloc"]
Options = dict[str, str | None]
"""By long name. None is a flag, or an option given without its optional value."""

MACHINE_OPTION = "--machine"

_WITH_VALUE = """
    account:A acctg-freq array:a batch bb bbf begin:b chdir:D cluster-constraint clusters:M comment
    constraint:C container core-spec:S cores-per-socket cpu-freq cpus-per-gpu cpus-per-task:c
    deadline delay-boot dependency:d distribution:m error:e exclude:x export export-file
    extra-node-info:B gid gpu-bind gpu-freq gpus:G gpus-per-node gpus-per-socket gpus-per-task gres
    gres-flags hint input:i job-name:J kill-on-invalid-dep licenses:L mail-type mail-user mcs-label
    mem mem-bind mem-per-cpu mem-per-gpu mincpus network nodefile:F nodelist:w nodes:N ntasks:n
    ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode output:o partition:p
    power prefer priority profile qos:q reservation signal sockets-per-node switches tasks-per-node
    thread-spec threads-per-core time:t time-min tmp uid wait-all-nodes wckey wrap
    container-id container-type extra mem-update resources segment tres-bind tres-per-task
"""
_WITH_OPTIONAL_VALUE = """
    exclusive get-user-env immediate:I kill-command:K nice no-kill:k oom-kill-step propagate requeue
    resv-ports x11
"""
_WITHOUT_VALUE = """
    bell contiguous help:h hold:H ignore-pbs no-bell no-requeue no-shell overcommit:O
    oversubscribe:s parsable quiet:Q reboot spread-job test-only usage use-min-nodes
    verbose:v version:V wait:W consolidate-segments external spread-segments stepmgr
"""
_KINDS = {
    entry.partition(":")[0]: kind
    for kind in (_WITH_VALUE, _WITH_OPTIONAL_VALUE, _WITHOUT_VALUE)
    for entry in kind.split()
}
_LETTERS = {
    letter: name
    for name, letter in re.findall(r"(\S+):(\w)", " ".join(sorted(set(_KINDS.values()))))
}
_ALIASES = {"tasks-per-node": "ntasks-per-node", "cluster": "clusters"}
_VARIABLES = {
    "SLURM_CLUSTERS": "clusters",
    "SLURM_HOSTFILE": "nodefile",
    "{}_ARRAY_INX": "array",
    "{}_CLUSTERS": "clusters",
    "{}_CONSTRAINT": "constraint",
    "{}_DISTRIBUTION": "distribution",
    "{}_IGNORE_PBS": "ignore-pbs",
    "{}_IMMEDIATE": "immediate",
    "{}_PARTITION": "partition",
    "{}_REQ_SWITCH": "switches",
    "{}_RESERVATION": "reservation",
    "{}_SEGMENT_SIZE": "segment",
    "{}_SPREAD_JOB": "spread-job",
    "{}_WAIT": "wait",
}
# Names, files, mail and time limits. Any other such line may name nodes, or hold the job.
_HARMLESS_DIRECTIVE = re.compile(
    r"#PBS(\s+(-[ACMNSejmo]\s*\S+|-V|-l\s*walltime=[\d:]+))*\s*|#BSUB(\s+-[JWeo]\s*\S+)*\s*"
)


class Unplaceable(Exception):
    """The job goes to Slurm as it is. The message says why."""


@dataclass(frozen=True)
class CommandLine:
    arguments: list[str]
    """All of them as they were given, but for `--machine FILE`."""
    options: Options
    operands: list[str]
    """The script or command, and its arguments."""
    machine: str | None
    unknown: str | None
    """An option that may or may not take the next word, so that `operands` is a guess."""

    @property
    def script_is_on_stdin(self) -> bool:
        return "wrap" not in self.options and self.operands[:1] in ([], ["/dev/stdin"])


def spelt_out(options: Options) -> list[str]:
    return [
        f"--{name}" if value is None else f"--{name}={value}" for name, value in options.items()
    ]


def read_command_line(words: Sequence[str]) -> CommandLine:
    """Options end at the first word that is none, and the last of two alike wins."""
    rest = list(words)
    kept: list[str] = []
    options: Options = {}
    machine = unknown = None
    while rest and rest[0].startswith("-") and rest[0] != "-":
        word = rest.pop(0)
        flag, equals, value = word.partition("=")
        if flag == MACHINE_OPTION:
            machine = value if equals or not rest else rest.pop(0)
            continue
        kept.append(word)
        if word == "--":
            break
        found = _long(word) if word.startswith("--") else _short(word)
        name, given = found[-1]
        if given is None and rest:
            if _KINDS.get(name) == _WITH_VALUE:
                kept.append(rest.pop(0))
                found[-1] = (name, kept[-1])
            elif name not in _KINDS and not rest[0].startswith("-"):
                unknown = word
        options.update((_ALIASES.get(name, name), given) for name, given in found)
    return CommandLine(kept + rest, options, rest, machine, unknown)


def _long(word: str) -> list[tuple[str, str | None]]:
    name, equals, value = word[2:].partition("=")
    completions = [known for known in _KINDS if known.startswith(name)]
    return [(completions[0] if len(completions) == 1 else name, value if equals else None)]


def _short(word: str) -> list[tuple[str, str | None]]:
    """Letters may run together, as in `-QN4`."""
    found: list[tuple[str, str | None]] = []
    for end, letter in enumerate(word[1:], 2):
        name = _LETTERS.get(letter, letter)
        if _KINDS.get(name) != _WITHOUT_VALUE:
            return [*found, (name, word[end:] or None)]
        found.append((name, None))
    return found


def script_options(script: bytes) -> Options:
    """The options in the #SBATCH lines that come before a script's first command."""
    words: list[str] = []
    for line in script.decode(errors="replace").split("\n"):
        if directive := re.match(r"#(?:SBATCH|SLURM)(.*)", line):
            try:
                words += shlex.split(directive[1], comments=True)
            except ValueError:
                raise Unplaceable(f"cannot read the line {line!r}") from None
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    directives = read_command_line(words)
    if directives.operands:
        raise Unplaceable(f"its #SBATCH lines hold {directives.operands[0]!r}")
    return directives.options


def refuse_foreign_directives(script: bytes) -> None:
    """sbatch also obeys the lines of PBS and LSF, even after the first command."""
    for line in script.decode(errors="replace").split("\n"):
        if line.startswith(("#PBS", "#BSUB")) and not _HARMLESS_DIRECTIVE.fullmatch(line):
            raise Unplaceable(
                f"sbatch obeys the line {line!r}; write it as #SBATCH, or give --ignore-pbs"
            )


def variable_options(program: str, environment: Mapping[str, str]) -> Options:
    """The options that bear on placement among the SBATCH_* or SALLOC_* variables."""
    names = {key.format(program.upper()): option for key, option in _VARIABLES.items()}
    return {option: environment[key] for key, option in names.items() if environment.get(key)}
