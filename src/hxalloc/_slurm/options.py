"""What a call of sbatch, salloc or srun asks for, read the way that those commands read it."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Submitter = Literal["sbatch", "salloc"]
Options = dict[str, str | None]
"""By long name. None is a flag, or an option given without its optional value."""

# An option's letter follows a colon. It ends in = if it takes a value, and in ? if it may.
_OF_ALL = """
    account:A= acctg-freq= bb= bbf= begin:b= chdir:D= cluster-constraint= clusters:M= comment=
    consolidate-segments constraint:C= container= container-id= container-type= contiguous
    core-spec:S= cores-per-socket= cpu-freq= cpus-per-gpu= cpus-per-task:c= deadline= delay-boot=
    dependency:d= distribution:m= error:e= exclude:x= exclusive? export= extra= extra-node-info:B=
    gid= gpu-bind= gpu-freq= gpus:G= gpus-per-node= gpus-per-socket= gpus-per-task= gres=
    gres-flags= help:h hint= hold:H immediate:I? input:i= job-name:J= licenses:L= mail-type=
    mail-user= mcs-label= mem= mem-bind= mem-per-cpu= mem-per-gpu= mem-update= mincpus= network=
    nice? no-kill:k? nodefile:F= nodelist:w= nodes:N= ntasks:n= ntasks-per-core= ntasks-per-gpu=
    ntasks-per-node= ntasks-per-socket= oom-kill-step? open-mode= output:o= overcommit:O
    oversubscribe:s parsable partition:p= power= prefer= priority= profile= propagate? qos:q=
    quiet:Q reboot reservation= resources= resv-ports? segment= signal= sockets-per-node= spread-job
    spread-segments stepmgr switches= tasks-per-node= test-only thread-spec= threads-per-core=
    time:t= time-min= tmp= tres-bind= tres-per-task= uid= usage use-min-nodes verbose:v version:V
    wckey= x11?
"""
_OF_SUBMITTERS = """
    array:a= batch= bell export-file= external get-user-env? ignore-pbs kill-command:K?
    kill-on-invalid-dep= no-bell no-requeue no-shell requeue? wait:W wait-all-nodes= wrap=
"""
_WITH_VALUE, _WITHOUT_VALUE = "=", ""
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
    """All of them as they were given, but for ours."""
    ours: dict[str, str]
    options: Options
    spellings: list[tuple[str, list[str]]]
    """Each option's long name and its words."""
    command: list[str]
    """All that follows the options."""
    unknown: str | None
    """An option that may or may not take the next word, so that `command` is a guess."""

    @property
    def operands(self) -> list[str]:
        """The script or program, and its arguments."""
        return self.command[1:] if self.command[:1] == ["--"] else self.command

    @property
    def script_is_on_stdin(self) -> bool:
        return "wrap" not in self.options and self.operands[:1] in ([], ["/dev/stdin"])

    @property
    def runs_no_job(self) -> bool:
        return not self.options.keys().isdisjoint({"help", "usage", "version"})

    def refuse_to_guess(self) -> None:
        if self.unknown:
            raise Unplaceable(f"it is not clear whether {self.unknown} takes a value; use = if so")

    def without(self, *patterns: str) -> list[str]:
        """The words of the options whose long names match none of these."""
        unwanted = re.compile("|".join(patterns)).fullmatch
        return [word for name, words in self.spellings if not unwanted(name) for word in words]


class Syntax:
    """The options of one command, and those that we add: with a value, and as --X or --no-X."""

    def __init__(self, own: str, added: Collection[str], switches: Collection[str] = ()) -> None:
        entries = re.findall(r"([\w-]+):?(\w?)([=?]?)", _OF_ALL + own)
        self._kinds = {name: kind for name, _, kind in entries}
        self._letters = {letter: name for name, letter, _ in entries if letter}
        self._added = added
        self._switches = {f"--{no}{name}": name for name in switches for no in ("", "no-")}

    def read(self, words: Sequence[str]) -> CommandLine:
        """Options end at the first word that is none, and the last of two alike wins."""
        rest, unknown = list(words), None
        kept: list[str] = []
        ours: dict[str, str] = {}
        options: Options = {}
        spellings: list[tuple[str, list[str]]] = []
        while rest and rest[0].startswith("-") and rest[0] not in ("-", "--"):
            word = rest.pop(0)
            flag, equals, text = word.partition("=")
            if flag in self._added:
                ours[flag] = text if equals or not rest else rest.pop(0)
                continue
            if word in self._switches:
                ours[self._switches[word]] = word
                continue
            kept.append(word)
            for name, value, spelling in self._options_in(word):
                options[_ALIASES.get(name, name)] = value
                spellings.append((name, [spelling]))
            if value is None and rest:
                if self._kinds.get(name) == _WITH_VALUE:
                    options[_ALIASES.get(name, name)] = rest[0]
                    kept.append(rest[0])
                    spellings[-1][1].append(rest.pop(0))
                elif name not in self._kinds and not rest[0].startswith("-"):
                    unknown = word
        return CommandLine(kept + rest, ours, options, spellings, rest, unknown)

    def _options_in(self, word: str) -> list[tuple[str, str | None, str]]:
        """Name, value and spelling. A name may be cut short, and letters run together: `-QN4`."""
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            completions = [known for known in self._kinds if known.startswith(name)]
            name = completions[0] if len(completions) == 1 else name
            return [(name, value if equals else None, word)]
        name = self._letters.get(word[1], word[1])
        if self._kinds.get(name) == _WITHOUT_VALUE and word[2:]:
            return [(name, None, word[:2]), *self._options_in(f"-{word[2:]}")]
        return [(name, word[2:] or None, word)]


read_command_line = Syntax(_OF_SUBMITTERS, ["--machine"]).read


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
