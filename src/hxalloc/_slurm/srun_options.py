"""A call of srun, read the way that srun reads it. Its options are not those of sbatch."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hxalloc._slurm.options import Options

OURS = ("--machine", "--workload", "--packets", "--bytes")

_WITH_VALUE = """
    accel-bind account:A acctg-freq bb bbf bcast-exclude begin:b chdir:D cluster-constraint
    clusters:M comment constraint:C container container-id container-type core-spec:S
    cores-per-socket cpu-bind cpu_bind cpu-freq cpus-per-gpu cpus-per-task:c deadline delay-boot
    dependency:d distribution:m epilog error:e exclude:x export extra extra-node-info:B gid gpu-bind
    gpu-freq gpus:G gpus-per-node gpus-per-socket gpus-per-task gres gres-flags het-group hint
    ignore-signals input:i job-name:J jobid licenses:L mail-type mail-user mcs-label mem mem-bind
    mem-per-cpu mem-per-gpu mem-update mincpus mpi msg-timeout network nodefile:F nodelist:w nodes:N
    ntasks:n ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode output:o
    partition:p power prefer priority profile prolog qos:q relative:r reservation resources segment
    signal slurmd-debug sockets-per-node switches task-epilog task-prolog tasks-per-node thread-spec
    threads:T threads-per-core time:t time-min tmp treewidth tres-bind tres-per-task uid wait:W
    wckey
"""
_WITH_OPTIONAL_VALUE = """
    bcast compress exclusive immediate:I kill-on-bad-exit:K nice no-kill:k oom-kill-step propagate
    pty resv-ports send-libs x11
"""
_WITHOUT_VALUE = """
    async consolidate-segments contiguous disable-status:X exact external-launcher help:h hold:H
    label:l multi-prog no-allocate:Z overcommit:O overlap oversubscribe:s parsable preserve-env:E
    quiet:Q quit-on-interrupt reboot spread-job spread-segments stepmgr test-only unbuffered:u usage
    use-min-nodes verbose:v version:V wait-for-children
"""
_ENTRIES = [
    (*entry.partition(":")[::2], kind)
    for kind in (_WITH_VALUE, _WITH_OPTIONAL_VALUE, _WITHOUT_VALUE)
    for entry in kind.split()
]
_KINDS = {name: kind for name, _, kind in _ENTRIES}
_LETTERS = {letter: name for name, letter, _ in _ENTRIES if letter}


@dataclass(frozen=True)
class SrunCall:
    arguments: list[str]
    """All of them as they were given, but for ours."""
    ours: dict[str, str]
    options: Options
    spellings: list[tuple[str, list[str]]]
    """Each option's long name and its words."""
    command: list[str]
    unknown: str | None
    """An option that may or may not take the next word, so that `command` is a guess."""

    def without(self, *patterns: str) -> list[str]:
        """The words of the options whose long names match none of these."""
        unwanted = re.compile("|".join(patterns)).fullmatch
        return [word for name, words in self.spellings if not unwanted(name) for word in words]


def read_srun_call(words: Sequence[str]) -> SrunCall:
    """Options end at the first word that is none, and the last of two alike wins."""
    rest, unknown = list(words), None
    kept: list[str] = []
    ours: dict[str, str] = {}
    options: Options = {}
    spellings: list[tuple[str, list[str]]] = []
    while rest and rest[0].startswith("-") and rest[0] not in ("-", "--"):
        word = rest.pop(0)
        flag, equals, text = word.partition("=")
        if flag in OURS:
            ours[flag] = text if equals or not rest else rest.pop(0)
            continue
        if word in ("--together", "--no-together"):
            ours["together"] = word
            continue
        kept.append(word)
        for name, value, spelling in _options_in(word):
            options[name] = value
            spellings.append((name, [spelling]))
        if value is None and rest:
            if _KINDS.get(name) == _WITH_VALUE:
                options[name] = rest[0]
                kept.append(rest[0])
                spellings[-1][1].append(rest.pop(0))
            elif name not in _KINDS and not rest[0].startswith("-"):
                unknown = word
    return SrunCall(kept + rest, ours, options, spellings, rest, unknown)


def _options_in(word: str) -> list[tuple[str, str | None, str]]:
    """Name, value and spelling. A name may be cut short, and letters may run together: `-lN4`."""
    if word.startswith("--"):
        name, equals, value = word[2:].partition("=")
        completions = [known for known in _KINDS if known.startswith(name)]
        return [
            (completions[0] if len(completions) == 1 else name, value if equals else None, word)
        ]
    name = _LETTERS.get(word[1], word[1])
    if _KINDS.get(name) == _WITHOUT_VALUE and word[2:]:
        return [(name, None, word[:2]), *_options_in(f"-{word[2:]}")]
    return [(name, word[2:] or None, word)]
