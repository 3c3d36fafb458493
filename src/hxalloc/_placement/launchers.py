"""The files that tell a launcher the node of each rank."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence

from hxalloc._network.hostlist import compress, name_order
from hxalloc._support.errors import InputError

# Open MPI insists on a slot. `*` means core 0 to it, and `*:*` the first socket.
_ALL_SOCKETS = "S*"
# A host named once would have a slot for each core. Open MPI 4's seq mapper also takes these words
# for a list of sockets, and the comment completes that list.
_ONE_SLOT = f"slots=1#;{_ALL_SOCKETS}"


def names(rank_hosts: Sequence[str]) -> str:
    return "".join(f"{host}\n" for host in _plain(rank_hosts))


def hostfile(rank_hosts: Sequence[str]) -> str:
    """A line for each rank, since `slots` are not filled in the order of the file."""
    counts = Counter(_plain(rank_hosts))
    return "".join(f"{h}\n" if counts[h] > 1 else f"{h} {_ONE_SLOT}\n" for h in rank_hosts)


def rankfile(rank_hosts: Sequence[str]) -> str:
    hosts = enumerate(_plain(rank_hosts))
    return "".join(f"rank {rank}={host} slot={_ALL_SOCKETS}\n" for rank, host in hosts)


def torchrun_nodes(rank_hosts: Sequence[str]) -> str:
    nodes = list(dict.fromkeys(rank_hosts))
    if list(rank_hosts) != [node for node in nodes for _ in range(len(rank_hosts) // len(nodes))]:
        raise InputError(
            "torchrun gives each node as many ranks, one after the other; keep them --together, "
            "and choose nodes and ranks per node so that all get the same"
        )
    return names(nodes)


def cray_rank_order(rank_hosts: Sequence[str]) -> str:
    """The ranks of each node. The file names no nodes: the launcher takes them by name."""
    ranks_of = defaultdict(list)
    for rank, host in enumerate(rank_hosts):
        ranks_of[host].append(str(rank))
    if len(counts := set(map(len, ranks_of.values()))) > 1:
        raise InputError(
            f"the nodes get {min(counts)} to {max(counts)} ranks, and MPICH_RANK_ORDER cannot say "
            "which gets how many; choose nodes and ranks per node so that all get the same"
        )
    return "".join(",".join(ranks_of[host]) + "\n" for host in sorted(ranks_of, key=name_order))


def how_to_launch(form: str, rank_hosts: Sequence[str]) -> str:
    """The command that keeps the order of a format."""
    ranks, nodes = len(rank_hosts), sorted(set(rank_hosts), key=name_order)
    return {
        "names": f"SLURM_HOSTFILE=FILE srun -n {ranks} --distribution=arbitrary",
        # Only a fixed --master-addr makes torchrun heed --node-rank.
        "torchrun": f"SLURM_HOSTFILE=FILE srun -n {len(nodes)} --distribution=arbitrary sh -c "
        f"'exec torchrun --nnodes={len(nodes)} --nproc-per-node={ranks // len(nodes)} "
        f'--node-rank=$SLURM_PROCID --master-addr={rank_hosts[0]} "$@"\' -',
        "hostfile": _mpirun(rank_hosts, "--map-by seq"),
        "rankfile": _mpirun(rank_hosts, "--rankfile FILE"),
        "cray": "MPICH_RANK_REORDER_METHOD=3 MPICH_RANK_REORDER_FILE=FILE "
        f"srun -N {len(nodes)} -n {ranks} --ntasks-per-node={ranks // len(nodes)} "
        f"--nodelist={shlex.quote(compress(nodes))}",
    }[form]


def _mpirun(rank_hosts: Sequence[str], mapping: str) -> str:
    """One command for Open MPI 4 and 5.

    Version 5 finds a rankfile's hosts only if that is the hostfile too. If it binds, it starts no
    ranks that share cores. Both cut a name at its first dot, unless told in their own words.
    """
    command = f"mpirun -n {len(rank_hosts)} --hostfile FILE {mapping} --bind-to none"
    if any("." in host for host in rank_hosts):
        command += " --mca orte_keep_fqdn_hostnames 1 --mca prte_keep_fqdn_hostnames 1"
    return command


def _plain(hosts: Sequence[str]) -> Sequence[str]:
    """These files have no quoting, and give a meaning to `#`, `=`, `*`, `@`, `:` and more."""
    for host in dict.fromkeys(hosts):
        if not re.fullmatch(r"\w[\w.-]*", host):
            raise InputError(
                f"a launcher would misread the node name {host!r} in its file; "
                "use letters, digits, '.', '_' and '-' in the machine file's `nodes`"
            )
    return hosts
