"""Small applications drawn at random: bytes, shared nodes, overheads and recordings."""

from random import Random

from simulation.scenarios import random_router

from hxalloc._workloads.collectives import ALGORITHMS


def random_host(random):
    """Its costs are a few cycles, since the reference takes every one."""
    host = {
        "host": random.choice(["ideal", "mpi"]),
        "message_overhead_ns": random.choice([0, 1.7, 30]),
        "eager_bytes": random.choice([0, 200, 8192]),
    }
    if host["host"] == "mpi":
        times = "latency_ns", "link_delay_ns", "handshake_ns", "launch_ns", "node_latency_ns"
        host |= {key: random.choice([0, 7, 23]) for key in times}
        host |= {key: random.choice([100, 900]) for key in ("copy_gbps", "sum_gbps", "node_gbps")}
    return host


def random_application(seed, folder):
    """A job beside endless traffic, both with several ranks a node."""
    random = Random(seed)
    per_node = random.randint(1, 4)
    ranks = random.randint(2, 5 * per_node)
    rows = [
        f"{random.randrange(ranks)},{random.randrange(ranks)},{random.randrange(900)}\n"
        for _ in range(12)
    ]
    (folder / "matrix.csv").write_text("".join([*rows, "0,1,700\n"]))
    size = {"bytes": random.choice([0, 100, 300, 900])}
    kinds = ["uniform", "permutation", "all-to-all", "all-reduce", "all-gather", "broadcast"]
    workloads = [
        *({"kind": kind, **size} for kind in kinds),
        *(
            {"kind": kind, "algorithm": random.choice(list(ALGORITHMS[kind])), **size}
            for kind in ALGORITHMS
        ),
        {"kind": "all-to-all", "algorithm": "unpaced", **size},
        {"kind": "hotspot", "hotspots": [0, 1], "share": 0.5, **size},
        {"kind": "pipeline", "rounds": 2, **size},
        {"kind": "stencil", "dimensions": 3, "wait": True, "rounds": 2, **size},
        {"kind": "matrix", "file": folder / "matrix.csv"},
        {"kind": "compute", "seconds": "40 ns"},
    ]
    job = {
        "strategy": "random-endpoint",
        "ranks": ranks,
        "ranks_per_node": per_node,
        "mapping": random.choice(["linear", "cyclic", "random"]),
        "workload": {"kind": "phases", "phases": random.sample(workloads, 3), "rounds": 2},
    }
    job["start"] = random.choice([0, 150])
    noise = {"kind": random.choice(["uniform", "permutation", "hotspot"]), "load": 0.4}
    return {
        "seed": seed,
        "topology": {"sides": [2, 2], "concentration": 2},
        "router": random_router(random, "omni-war", 2) | {"packet_flits": random.choice([1, 4])},
        "hardware": {"packet_bytes": 256, **random_host(random)},
        "model": "packet",
        "jobs": [job, {"strategy": "rest", "ranks_per_node": 2, "start": 9, "workload": noise}],
    }


def random_schedule(seed, ranks, folder):
    """A GOAL file that always ends: a send depends on no receive that could take the wrong one."""
    random = Random(seed)
    any_source = [random.random() < 0.3 for _ in range(ranks)]
    lines = [[] for _ in range(ranks)]
    safe = [[] for _ in range(ranks)]  # labels that later operations may wait for

    def add(rank, text, is_safe=True):
        label = f"l{len(lines[rank])}"
        lines[rank].append(f"{label}: {text}")
        for earlier in random.sample(safe[rank], min(len(safe[rank]), random.randrange(3))):
            lines[rank].append(f"{label} {random.choice(['requires', 'irequires'])} {earlier}")
        safe[rank] += [label] * is_safe

    for number in range(6 * ranks):
        source, target = random.randrange(ranks), random.randrange(ranks)
        add(source, f"calc {random.choice([0, 9, 60])} cpu {random.randrange(2)}")
        size, tag = random.choice([0, 200, 1000]), random.choice([0, number + 1])
        add(source, f"send {size}b to {target} tag {tag}")
        origin = "-1 tag -1" if any_source[target] else f"{source} tag {tag}"
        add(target, f"recv {size}b from {origin}", is_safe=tag > 0 and not any_source[target])
    blocks = [
        "\n".join([f"rank {rank} {{", *random.sample(own, len(own)), "}"])
        for rank, own in enumerate(lines)
    ]
    (folder / "random.goal").write_text("\n".join([f"num_ranks {ranks}", *blocks]))
    return folder / "random.goal"
