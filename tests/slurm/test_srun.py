"""`hxalloc slurm srun` against real slurmd daemons: where does each rank land?"""

import os
import signal
import subprocess
import sys
import tomllib
from collections import Counter
from contextlib import contextmanager
from itertools import groupby

import pytest
from mpi import compile_program
from slurm.controller import until
from slurm.daemons import SLURMD, LiveCluster

import hxalloc
from hxalloc._network.machine_file import load_machine
from hxalloc._placement import launchers
from hxalloc._slurm import srun
from hxalloc._slurm.options import Unplaceable
from hxalloc._slurm.srun_options import read_srun_call, refuse_unsuited_step

# Neighbours by name are never on one switch, so Slurm's own order is a poor one.
MACHINE = 'nodes = "n[0,3,1,4,2,5]"\nrouting = "dor"\n[topology]\nsides = [3]\nconcentration = 2\n'
CPUS = {"n0": 4, "n1": 4, "n2": 4, "n3": 4, "n4": 2, "n5": 2}
WHERE = ["sh", "-c", "echo $SLURM_PROCID $SLURMD_NODENAME $SLURM_CPUS_ON_NODE"]
SHARING = r"""
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, first;
    MPI_Comm shared;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared);
    MPI_Allreduce(&rank, &first, 1, MPI_INT, MPI_MIN, shared);
    printf("%d %s %d\n", rank, getenv("SLURMD_NODENAME"), first);
    return MPI_Finalize();
}
"""
ON_LOOPBACK = {
    "UCX_TLS": "self,sm",
    "HWLOC_COMPONENTS": "-gl",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}


class Job:
    def __init__(self, cluster, environment):
        self.cluster, self.environment, self.folder = cluster, environment, cluster.folder

    def start(self, *arguments, plain=False, **variables):
        return subprocess.Popen(
            ["srun", *arguments] if plain else self.cluster.hxalloc("srun", *arguments),
            env=self.environment | variables,
            cwd=self.folder,
            text=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )

    def run(self, *arguments, stdin="", **options):
        with self.start(*arguments, **options) as process:
            return *process.communicate(stdin, timeout=300), process.returncode

    def landing(self, *arguments, **options):
        """The node of each rank, the CPUs of each node, and the remarks."""
        out, remarks, status = self.run(*arguments, *WHERE, **options)
        assert status == 0, remarks
        tasks = sorted((line.split() for line in out.splitlines()), key=lambda task: int(task[0]))
        return [task[1] for task in tasks], {task[1]: task[2] for task in tasks}, remarks

    def mpi_landing(self, library, *arguments, **variables):
        """The node of each rank, and the remarks. Just the ranks of a node must share memory."""
        program = compile_program(SHARING, self.folder, library)
        out, remarks, status = self.run(*arguments, program, **ON_LOOPBACK, **variables)
        assert status == 0, remarks
        ranks = sorted((line.split() for line in out.splitlines()), key=lambda rank: int(rank[0]))
        hosts = [host for _, host, _ in ranks]
        assert [int(first) for *_, first in ranks] == list(map(hosts.index, hosts))
        return hosts, remarks


@contextmanager
def allocated(folder, mpi):
    if not SLURMD:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("slurmd is not installed")
    with LiveCluster(folder, CPUS, mpi) as cluster:
        cluster.machine.write_text(MACHINE)
        with cluster.allocation("-N6", "--exclusive") as environment:
            yield Job(cluster, environment)


def pairs(partners):
    return f'--workload=kind="pairs", destinations={partners}, packets=20'


def runs(hosts):
    return len(list(groupby(hosts)))


@pytest.fixture(scope="module")
def job(needs_slurm, tmp_path_factory):
    with allocated(tmp_path_factory.mktemp("live"), "none") as job:
        yield job


@pytest.mark.parametrize(
    "options",
    [
        "-N 6 --ntasks-per-node=2",
        "-n9 -c 2",
        "-uN4 -n 7 -w n[0-1,3-4]",
    ],
)
def test_ranks_land_in_the_order_of_balanced_and_no_count_changes(job, options):
    usual, usual_cpus, _ = job.landing(*options.split(), plain=True)
    hosts, cpus, remarks = job.landing(*options.split())
    order = hxalloc.place(job.cluster.machine, len(usual_cpus), free=usual).hosts
    assert hosts == [host for host in order for _ in range(usual.count(host))] != usual
    assert cpus == usual_cpus
    assert f"Ordered {len(usual)} ranks on {len(order)} nodes" in remarks


def test_ranks_that_talk_share_a_node_even_with_uneven_counts(job):
    usual, *_ = job.landing("-n14", plain=True)
    hosts, _, remarks = job.landing(pairs([*range(7, 14), *range(7)]), "-n14")
    assert Counter(hosts) == Counter(usual)
    assert sum(hosts[rank] == hosts[rank + 7] for rank in range(7)) >= 5
    assert "× as fast (packet model)" in remarks


def test_open_mpi_under_pmix_gets_any_order_and_its_shared_memory(job):
    workload = pairs([*range(6, 12), *range(6)])
    hosts, remarks = job.mpi_landing("openmpi", workload, "--mpi=pmix", "--ntasks-per-node=2")
    assert hosts[:6] == hosts[6:]
    assert "Ordered 12 ranks" in remarks


def test_mpich_under_pmi2_gets_our_order_with_a_rank_on_each_node(job):
    hosts, _ = job.mpi_landing("mpich", "--mpi=pmi2", "-n6")
    assert hosts == ["n0", "n3", "n1", "n4", "n2", "n5"]


@pytest.mark.parametrize(("library", "pmi"), [("openmpi", "pmix"), ("mpich", "pmi2")])
def test_a_program_that_srun_starts_is_recorded(job, library, pmi, tmp_path):
    line = ["srun", f"--mpi={pmi}", "-n6", compile_program(SHARING, tmp_path, library)]
    record = ["-m", "hxalloc", "record", "--out", tmp_path / "run", "--mpicc", f"mpicc.{library}"]
    environment = job.environment | ON_LOOPBACK
    subprocess.run([sys.executable, *record, "--", *line], env=environment, check=True, timeout=300)
    assert len(list((tmp_path / "run").glob("rank-*.calls"))) == 6


def check_pmi2_keeps_shared_memory(job, *options, **variables):
    hosts, remarks = job.mpi_landing("mpich", *options, "--ntasks-per-node=2", **variables)
    if job.cluster.year < 24:
        assert hosts[::2] == hosts[1::2] == list(CPUS)
        assert "-Q" in options or "would take away their shared memory" in remarks
    else:
        assert hosts[::2] == hosts[1::2] == ["n0", "n3", "n1", "n4", "n2", "n5"]


def test_mpich_keeps_its_shared_memory_however_pmi2_is_chosen(job, tmp_path):
    check_pmi2_keeps_shared_memory(job, "-Q", "--mpi=pmi2")
    check_pmi2_keeps_shared_memory(job, SLURM_MPI_TYPE="pmi2")
    with allocated(tmp_path, "pmi2") as by_default:
        check_pmi2_keeps_shared_memory(by_default)
        assert "Ordered 12 ranks" in by_default.landing("--mpi=none", "--ntasks-per-node=2")[2]


def test_a_long_mapping_keeps_a_nodes_ranks_together_or_leaves_the_order_to_slurm(
    monkeypatch, tmp_path
):
    """From 24.05, the mapping grows with the runs of ranks on one node, if not this fast."""
    usual, order = [host for host in CPUS for _ in range(2)], tmp_path / "order"
    call = read_srun_call([pairs([rank ^ 2 for rank in range(12)]), "program"])

    def plan(length):
        def echo(*_):
            hosts = order.read_text().split() or usual
            return srun._StepLayout(hosts, dict.fromkeys(CPUS, "2"), 6, "x" * length(runs(hosts)))

        monkeypatch.setattr(srun, "_echo", echo)
        with order.open("w") as file:
            _, news = srun.ordered_arguments(load_machine(tomllib.loads(MACHINE)), call, file)
        return order.read_text().split(), news

    assert runs(plan(lambda runs: 673)[0]) > 6
    hosts, news = plan(lambda runs: 667 + runs)
    assert sorted(hosts) == usual != hosts
    assert runs(hosts) == 6
    assert "each node's ranks stay together" in news
    with pytest.raises(Unplaceable, match="would abort MPICH"):
        plan(lambda runs: 674)


def test_input_output_arguments_and_status_are_the_programs_own(job):
    script = (
        '[ $SLURM_PROCID = 1 ] || exit 0; echo $SLURMD_NODENAME "$@" $SLURM_HOSTFILE; cat; exit 7'
    )
    (prolog := job.folder / "prolog").write_text("#!/bin/sh\necho ran >> prolog.log\n")
    prolog.chmod(0o755)
    options = ["-Ql", "-i1", "-o", "out", "--open-mode=append", f"--prolog={prolog}"]
    out, remarks, status = job.run(*options, "sh", "-c", script, "_", "--workload", stdin="typed\n")
    assert (out, status) == ("", 7)
    assert "hxalloc" not in remarks
    assert (job.folder / "out").read_text() == "1: n3 --workload\n1: typed\n"
    assert (job.folder / "prolog.log").read_text() == "ran\n"


def test_a_signal_reaches_the_ranks(job):
    script = "trap 'echo got; exit' USR1; echo up; while :; do sleep 0.1; done 2>/dev/null"
    with job.start("sh", "-c", script) as process:
        try:
            assert [process.stdout.readline() for _ in CPUS] == ["up\n"] * 6
            process.send_signal(signal.SIGUSR1)
            out, remarks = process.communicate(timeout=100)
        finally:
            process.terminate()
    assert out == "got\n" * 6
    assert "Ordered 6 ranks" in remarks


def test_a_signal_while_it_plans_leaves_nothing_behind(job):
    (job.folder / "slow.py").write_text(
        "import time\nopen('began', 'w').close()\ntime.sleep(200)\n"
    )
    with job.start("--workload=slow.py:pattern", "echo", "ran") as process:
        until((job.folder / "began").exists)
        process.terminate()
        assert process.communicate(timeout=100) == ("", "")  # the planner has closed them too
    assert process.returncode == -signal.SIGTERM


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ("--machine=missing.toml", "missing.toml"),
        ("--machine=other.toml", "the machine has no node 'n5'"),
        ("--workload=missing.csv", "missing.csv: cannot read it"),
        ("--workload=fatal.py:pattern", "the planner died"),
    ],
)
def test_if_anything_fails_it_is_plain_srun(job, options, why):
    (job.folder / "other.toml").write_text(MACHINE.replace("5", "6"))
    (job.folder / "fatal.py").write_text("import os\nos.write(1, b'noise')\nos._exit(1)\n")
    hosts, _, remarks = job.landing(*options.split())
    assert hosts == list(CPUS)
    assert "Slurm will order the ranks" in remarks
    assert why in remarks


def test_a_step_that_may_take_other_nodes_is_not_tied_to_some(job):
    hosts, _, remarks = job.landing("-N4", "-n4", "-x", "n0")
    assert len(set(hosts) - {"n0"}) == 4
    assert "name them with --nodelist" in remarks


def test_srun_keeps_the_order_of_the_names_format(job):
    rank_hosts = ["n4", "n0", "n4", "n2", "n0", "n5", "n1", "n3"]
    (job.folder / "FILE").write_text(launchers.names(rank_hosts))
    variable, _, *options = launchers.how_to_launch("names", rank_hosts).split()
    hosts, _, remarks = job.landing(*options, **dict([variable.split("=")]))
    assert hosts == rank_hosts
    assert "you gave --distribution" in remarks


@pytest.mark.parametrize(
    ("words", "variables", "why"),
    [
        ("a", {"SLURM_JOB_ID": ""}, "not inside an allocation"),
        ("-n1 a : -n2 b", {}, "heterogeneous"),
        ("a", {"SLURM_HET_SIZE": "2"}, "heterogeneous"),
        ("-lmcyclic a", {}, "you gave --distribution"),
        ("--dist plane=2 a", {}, "you gave --distribution"),
        ("a", {"SLURM_DISTRIBUTION": "cyclic"}, "its own distribution"),
        ("a", {"SLURM_HOSTFILE": "mine"}, "SLURM_HOSTFILE is set"),
        ("-N4 a", {"SLURM_JOB_NUM_NODES": "6"}, "name them with --nodelist"),
        ("--multi-prog a.conf", {}, "you gave --multi-prog"),
        ("--site-option value a", {}, "whether --site-option takes a value"),
        ("a", {"CRAY_MPICH_DIR": "/opt/cray"}, "Cray MPICH"),
    ],
)
def test_these_steps_are_left_alone(monkeypatch, words, variables, why):
    monkeypatch.setattr(os, "environ", {"SLURM_JOB_ID": "1"} | variables)
    with pytest.raises(Unplaceable, match=why):
        refuse_unsuited_step(read_srun_call(words.split()))


def test_options_are_read_as_srun_reads_them():
    words = "-lN 4 --workload ring -W 5 -K --bytes=1 -J -n --nodel=a p -N2"
    call = read_srun_call(words.split())
    assert call.arguments == ["-lN", "4", "-W", "5", "-K", "-J", "-n", "--nodel=a", "p", "-N2"]
    assert call.ours == {"--workload": "ring", "--bytes": "1"}
    assert call.command == ["p", "-N2"]
    assert call.without("node.*") == ["-l", "-W", "5", "-K", "-J", "-n"]
