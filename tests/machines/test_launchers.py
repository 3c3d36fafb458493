"""The files of `place --format`. Slurm's is tried in tests/slurm/test_srun.py."""

import json
import re

import pytest
from mpi import launch_on_pretended_nodes

import hxalloc
from hxalloc import InputError
from hxalloc._placement import launchers

MACHINE = {"topology": {"sides": [2], "concentration": 2}, "nodes": "n[10,9,2,1]"}
IN_TURN = ["n2", "n2", "n10", "n10", "n9"]
SCATTERED = ["n2", "n10", "n9", "n2", "n9", "n10"]
ALLOCATION = {
    "SLURM_JOBID": "1",
    "SLURM_NODELIST": "n[2,9-11]",
    "SLURM_TASKS_PER_NODE": "2(x4)",
    "SLURM_JOB_CPUS_PER_NODE": "2(x4)",
}


def landing(version, folder, form, rank_hosts, arguments, **variables):
    """The node of each rank, and the bindings that mpirun shows."""
    (folder / "FILE").write_text(getattr(launchers, form)(rank_hosts))
    arguments = [*arguments, "--display-map"]
    # Open MPI 5 may hang if a rank ends before its neighbours have started.
    script = "echo $OMPI_COMM_WORLD_RANK $NODE; sleep 0.5"
    shown = launch_on_pretended_nodes(version, folder, arguments, script, **variables).stdout
    hosts = dict(re.findall(r"^(\d+) (\S+)$", shown, re.MULTILINE))
    return [hosts[str(rank)] for rank in range(len(hosts))], re.findall(r"Bound: (.*)", shown)


@pytest.mark.parametrize(
    ("rank_hosts", "variables"),
    [
        pytest.param(IN_TURN, ALLOCATION, id="in an allocation"),
        pytest.param(SCATTERED, {}, id="scattered"),
        pytest.param(["w.2.example.org", "w.1.example.org", "w.2.example.org"], {}, id="dotted"),
        pytest.param(["n9", *["n2"] * 5], {}, id="more ranks than cores"),
    ],
)
@pytest.mark.parametrize("form", ["hostfile", "rankfile"])
@pytest.mark.parametrize("version", [4, 5])
def test_mpirun_starts_each_rank_where_we_said(tmp_path, version, form, rank_hosts, variables):
    advice = launchers.how_to_launch(form, rank_hosts).split()[1:]
    hosts, bindings = landing(version, tmp_path, form, rank_hosts, advice, **variables)
    assert hosts == rank_hosts
    assert len(bindings) == len(rank_hosts)
    assert set(bindings) <= {"UNBOUND", "N/A"}


def test_a_hostfile_gives_each_node_its_share_under_any_mapping(tmp_path):
    rank_hosts = ["n9", "n2", "n2", "n10"]
    hosts, _ = landing(4, tmp_path, "hostfile", rank_hosts, ["-n", 4, "--hostfile", "FILE"])
    assert sorted(hosts) == sorted(rank_hosts)


def test_cray_gets_the_ranks_of_each_node_in_the_order_of_names():
    assert launchers.cray_rank_order(SCATTERED) == "0,3\n2,4\n1,5\n"
    with pytest.raises(InputError, match="the nodes get 1 to 2 ranks"):
        launchers.cray_rank_order(IN_TURN)


@pytest.mark.parametrize(
    ("form", "write", "output", "advice"),
    [
        ("names", "to_names", "n10\nn10\nn9\nn9\n", "srun -n 4 --distribution=arbitrary"),
        ("hostfile", "to_hostfile", "n10\nn10\nn9\nn9\n", "--hostfile FILE --map-by seq"),
        ("cray", "to_cray_rank_order", "2,3\n0,1\n", "--ntasks-per-node=2 --nodelist='n[9-10]'"),
    ],
)
def test_the_formats_cover_many_ranks_a_node(cli, tmp_path, form, write, output, advice):
    (machine := tmp_path / "machine.json").write_text(json.dumps(MACHINE))
    done = cli("place", machine, "-N", 2, "--ranks-per-node", 2, "--format", form)
    assert done.stdout == output == getattr(hxalloc.place(MACHINE, 2, ranks_per_node=2), write)()
    assert advice in done.stderr
