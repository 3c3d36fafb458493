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


@pytest.mark.parametrize("rank_hosts", [IN_TURN, SCATTERED])
@pytest.mark.parametrize("form", ["hostfile", "rankfile"])
def test_mpirun_starts_each_rank_where_we_said(tmp_path, form, rank_hosts):
    file = tmp_path / form
    file.write_text(getattr(launchers, form)(rank_hosts))
    advice = launchers.how_to_launch(form, rank_hosts).split()[1:]
    arguments = [file if word == "FILE" else word for word in advice]
    script = "echo $OMPI_COMM_WORLD_RANK $NODE"
    done = launch_on_pretended_nodes(tmp_path, [*arguments, "--display-map"], script)
    landed = dict(re.findall(r"^(\d+) (n\d+)$", done.stdout, re.MULTILINE))
    assert landed == {str(rank): host for rank, host in enumerate(rank_hosts)}
    if form == "rankfile":
        bindings = re.findall(r"Process rank: \d+ Bound: (.*)", done.stdout)
        assert bindings == ["UNBOUND"] * len(rank_hosts)


def test_cray_gets_the_ranks_of_each_node_in_the_order_of_names():
    assert launchers.cray_rank_order(SCATTERED) == "0,3\n2,4\n1,5\n"
    with pytest.raises(InputError, match="the nodes get 1 to 2 ranks"):
        launchers.cray_rank_order(IN_TURN)


@pytest.mark.parametrize(
    ("form", "write", "output", "advice"),
    [
        ("names", "to_names", "n10\nn10\nn9\nn9\n", "srun -n 4 --distribution=arbitrary"),
        ("hostfile", "to_hostfile", "n10 slots=2\nn9 slots=2\n", "mpirun -n 4 --hostfile"),
        ("cray", "to_cray_rank_order", "2,3\n0,1\n", "--ntasks-per-node=2 --nodelist='n[9-10]'"),
    ],
)
def test_the_formats_cover_many_ranks_a_node(cli, tmp_path, form, write, output, advice):
    (machine := tmp_path / "machine.json").write_text(json.dumps(MACHINE))
    done = cli("place", machine, "-N", 2, "--ranks-per-node", 2, "--format", form)
    assert done.stdout == output == getattr(hxalloc.place(MACHINE, 2, ranks_per_node=2), write)()
    assert advice in done.stderr
