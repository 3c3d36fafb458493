import json
import tomllib

import pytest
from host.outputs import MIB, NETWORK, SHARED_MEMORY, imb, nccl, osu
from pytest import approx

import hxalloc
from hxalloc._network.machine_file import load_machine

TOP, FABRIC = '# Ours.\nnodes = "n[0-3]"  # all\n', "[topology]\nsides = [2]\nconcentration = 2\n"
MACHINE = TOP + FABRIC
SUMS = {1024: 2.5, 2 * MIB: 510.0}


def calibrated(write, *outputs, hardware=None):
    machine = write(MACHINE + (f"[hardware]\n{hardware}\n" if hardware else ""), "machine.toml")
    found = hxalloc.calibrate([write(text, f"{n}.txt") for n, text in enumerate(outputs)], machine)
    found.save()
    return found, load_machine(machine).hardware, " ".join(found.remarks)


def test_the_fit(write):
    found, hardware, _ = calibrated(write, imb(NETWORK) + imb(SUMS, "Allreduce"))
    assert found.figures == approx(
        {"latency_ns": 1000, "gap_ns": 400, "bandwidth_gbps": 83.88608, "sum_gbps": 83.88608 / 3}
    )
    assert [fit.modelled for fit in found.fits] == [approx(fit.measured) for fit in found.fits]
    assert hardware.two_node_all_reduce == ((1024, 2.5e-6), (2 * MIB, 510e-6))


@pytest.mark.parametrize("size", NETWORK)
def test_a_simulation_reproduces_the_stored_ping_pong(write, size):
    def ping_pong(pattern, rng):
        with pattern.repeat(5):
            for rank in (0, 1):
                pattern.send(rank, 1 - rank, bytes=size)
                pattern.receive(1 - rank, rank, bytes=size)

    job = {"strategy": "row", "ranks": 2, "workload": {"kind": "custom", "pattern": ping_pong}}
    machine = calibrated(write, osu(NETWORK))[0].machine
    seconds = hxalloc.simulate({"machine": machine, "jobs": [job]}).jobs[0].seconds
    assert seconds / 10 == approx(NETWORK[size] / 1e6, rel=0.01)


@pytest.mark.parametrize(
    "given, stored, words",
    [(None, 100, "is 100"), (40, 100, "rises from 40"), (200, 200, "keep their"), (100, 100, "")],
)
def test_the_links_speed(write, given, stored, words):
    _, hardware, said = calibrated(write, osu(NETWORK), hardware=given and f"link_gbps = {given}")
    assert hardware.link_gbps == stored
    assert words in said if words else not said


def test_a_ping_pong_within_a_node_leaves_the_network_alone(write):
    found, _, said = calibrated(write, osu(SHARED_MEMORY))
    assert found.hardware == {"node_gbps": 167.8, "node_latency_ns": 200}
    assert said.startswith("warning") and "within one node" in said


def test_gpus_within_a_node(write):
    # A tree of 8 has 6 hops of 0.6 µs. A ring passes 1.75 vectors, here at 100 GB/s.
    output = nccl({8: 23.6, 10**8: 1030.0, 2 * 10**8: 2030.0}, "a" * 8, bus=1.75)
    found, _, _ = calibrated(write, output)
    assert found.hardware == {"host": "gpu", "node_gbps": 1400, "launch_ns": 20_000}
    assert found.fits[0].benchmark == "all-reduce of 8 GPUs within one node"


def test_the_launch_of_an_all_reduce_is_not_taken_for_summing(write):
    found, hardware, _ = calibrated(write, nccl({8: 25.4}))
    assert hardware.launch_ns == 20_000
    assert found.fits[0].modelled == approx([25.4e-6], rel=1e-3)


def test_a_cpus_times_do_not_replace_a_gpus(write):
    outputs = osu(NETWORK), osu(SHARED_MEMORY), osu(SUMS, "Allreduce Latency")
    found, _, said = calibrated(write, *outputs, hardware='host = "gpu"')
    assert found.hardware.keys() == {"link_gbps", "ping_pong"}
    assert said.count("Left out") == 2


def test_an_all_reduce_of_many_ranks_is_left_out(write):
    _, hardware, said = calibrated(write, osu(NETWORK), osu({1024: 9.0}, "Allreduce Latency"))
    assert hardware.two_node_all_reduce is None
    assert "4.5 times" in said


@pytest.mark.parametrize(
    "text",
    [
        MACHINE.rstrip(),
        MACHINE + '[Hardware]  # bought in May\nLink-Gbps = 100  # EDR\nhost = "mpi"\n',
        TOP + "[hardware]\nping_pong = [[8, 1.0]]  # old\n\n# Two switches.\n" + FABRIC,
        TOP + "hardware = {link_gbps = 100}  # EDR\n" + FABRIC,
        TOP + "hardware.link_gbps = 100  # EDR\nhardware.packet_bytes = 4096\n" + FABRIC,
        FABRIC + '[hardware]\nlink_gbps = 100\nnodes = "n[0-3]"\n',
        "\ufeff" + MACHINE.replace("\n", "\r\n"),
        json.dumps(tomllib.loads(MACHINE), indent=2),
    ],
)
def test_storing_keeps_the_rest_of_the_file(write, text):
    path = write(text, "machine")
    path.chmod(0o640)
    before, stored = load_machine(path), []
    for _ in range(2):
        hxalloc.calibrate(write(osu(NETWORK)), path).save()
        stored.append(path.read_bytes().decode())
    after = load_machine(path)
    assert dict(after.hardware.ping_pong) == approx({s: t / 1e6 for s, t in NETWORK.items()})
    assert (after.nodes, after.topology.to_dict()) == (before.nodes, before.topology.to_dict())
    pieces = iter(stored[0].replace("}", " ").replace(",", " ").split())
    kept = text.replace("[[8, 1.0]]", "").replace("}", " ").replace(",", " ").split()
    assert all(piece in pieces for piece in kept)
    assert stored[0].count("\r\n") == stored[0].count("\n") * ("\r" in text)
    assert stored[0] == stored[1]
    assert path.stat().st_mode & 0o777 == 0o640


def test_the_command(cli, write):
    output, machine = write(osu(NETWORK)), write(MACHINE, "machine.toml")
    printed = cli("calibrate", output).stdout
    pasted = tomllib.loads(printed[printed.index("[hardware]") :])["hardware"]

    refused = cli("calibrate", output, write(osu(NETWORK, "Bandwidth"), "bw"), "--machine", machine)
    assert (refused.returncode, machine.read_text()) == (2, MACHINE)
    assert "bw: it holds nothing that shows the host" in refused.stderr

    result = json.loads(cli("calibrate", output, "--machine", machine, "--json").stdout)
    assert result["hardware"] == pasted == tomllib.loads(machine.read_text())["hardware"]


def test_mpis_summing_is_never_taken_for_nccls(write):
    mpi, _, _ = calibrated(write, imb(NETWORK) + imb(SUMS, "Allreduce"))
    model = {"kind": "training", "parameters": 1e9, "layers": 2, "hidden": 8, "sequence": 8}
    job = {"strategy": "row", "ranks": 2, "workload": model | {"tflops": 1e9}}
    # Each rank sends half of 2 GB twice, at the ping-pong's speed.
    step = hxalloc.simulate({"machine": mpi.machine, "jobs": [job]})
    assert step.seconds == approx(2e9 / 10_485.76e6, rel=1e-3)

    within_a_node = write(
        nccl({8: 30.0, 2 * MIB: 90.0}, "aa", program="all_reduce_perf"), "gpu.txt"
    )
    with pytest.raises(hxalloc.InputError, match="its two_node_all_reduce is MPI's"):
        hxalloc.calibrate(within_a_node, mpi.machine)
