"""The files that tell a launcher the node of each rank."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby

from hxalloc._errors import InputError
from hxalloc._network.hostlist import compress, name_order

# Open MPI insists on a slot. `*` means core 0 to it, and `*:*` the first socket.
_ALL_SOCKETS = "S*"


def names(rank_hosts: Sequence[str]) -> str:
    return "".join(f"{host}\n" for host in _plain(rank_hosts))


def hostfile(rank_hosts: Sequence[str]) -> str:
    """Slots can only fill one node after the other. Any other order takes a line for each rank."""
    if not _fills_nodes_in_turn(rank_hosts):
        return "# Run with: mpirun --map-by seq\n" + names(rank_hosts)
    return "".join(f"{host} slots={n}\n" for host, n in Counter(_plain(rank_hosts)).items())


def rankfile(rank_hosts: Sequence[str]) -> str:
    hosts = enumerate(_plain(rank_hosts))
    return "".join(f"rank {rank}={host} slot={_ALL_SOCKETS}\n" for rank, host in hosts)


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
    mapping = "slot" if _fills_nodes_in_turn(rank_hosts) else "seq"
    return {
        "names": f"SLURM_HOSTFILE=FILE srun -n {ranks} --distribution=arbitrary",
        "hostfile": f"mpirun -n {ranks} --hostfile FILE --map-by {mapping}",
        "rankfile": f"mpirun -n {ranks} --rankfile FILE",
        "cray": "MPICH_RANK_REORDER_METHOD=3 MPICH_RANK_REORDER_FILE=FILE "
        f"srun -N {len(nodes)} -n {ranks} --ntasks-per-node={ranks // len(nodes)} "
        f"--nodelist={shlex.quote(compress(nodes))}",
    }[form]


def _fills_nodes_in_turn(rank_hosts: Sequence[str]) -> bool:
    return sum(1 for _ in groupby(rank_hosts)) == len(set(rank_hosts))


def _plain(hosts: Sequence[str]) -> Sequence[str]:
    """These files have no quoting, and give a meaning to `#`, `=`, `*`, `@`, `:` and more."""
    for host in dict.fromkeys(hosts):
        if not re.fullmatch(r"\w[\w.-]*", host):
            raise InputError(
                f"a launcher would misread the node name {host!r} in its file; "
                "use letters, digits, '.', '_' and '-' in the machine file's `nodes`"
            )
    return hosts
