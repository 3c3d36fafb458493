"""Fabrics, and what ibnetdiscover would print for them."""

import tomllib
from collections import defaultdict
from io import BytesIO
from itertools import count, product
from math import prod
from random import Random

from hxalloc._network.machine_file import load_machine


def hyperx_cables(sides):
    """Pairs of row-major switch ids."""
    ids = {at: switch for switch, at in enumerate(product(*map(range, sides)))}
    return [
        (switch, ids[(*at[:axis], to, *at[axis + 1 :])])
        for at, switch in ids.items()
        for axis, side in enumerate(sides)
        for to in range(at[axis] + 1, side)
    ]


def numbered_hosts(sides, concentration):
    """(switch, description) for the adapters of n0, n1, ... in endpoint order."""
    return [(n // concentration, f"n{n} mlx5_0") for n in range(prod(sides) * concentration)]


def dump_text(cables, adapters, seed=0):
    """A dump in which GUIDs, ports and the order of the records give nothing away.

    A cable or an adapter may have its speed as a third item.
    """
    random = Random(seed)
    guids = defaultdict(lambda: f"{random.getrandbits(64):016x}")
    links = [(("S", one), ("S", other), *speed) for one, other, *speed in cables]
    links += [(("S", at), ("H", n), *speed) for n, (at, _, *speed) in enumerate(adapters)]
    random.shuffle(links)

    def name(node):
        return f'"{node[0]}-{guids[node]}"'

    def description(node):
        return adapters[node[1]][1] if node[0] == "H" else f"MF0;{guids[node][:6]}:MQM8700/U1"

    ports, lines = defaultdict(lambda: count(1)), defaultdict(list)
    for link in links:
        ends = [(node, next(ports[node])) for node in link[:2]]
        speed = link[2] if link[2:] else "4xHDR"
        for (here, port), (there, far) in (ends, ends[::-1]):
            near_guid, far_guid = (f"({guids[n]}) " if n[0] == "H" else "" for n in (here, there))
            lid = "lid 9 lmc 0 " if here[0] == "H" else ""
            lines[here].append(
                f"[{port}]{near_guid}\t{name(there)}[{far}]{far_guid}"
                f'\t\t# {lid}"{description(there)}" lid 7 {speed}\n'
            )
    records = []
    for node in sorted(lines, key=lambda node: (node[0] == "H", guids[node])):
        kind, tail = ("Switch", " enhanced port 0 lid 7 lmc 0") if node[0] == "S" else ("Ca", "")
        records.append(
            f"\nvendid=0x2c9\ndevid=0xd2f0\n{kind.lower()}guid=0x{guids[node]}\n"
            f'{kind}\t{len(lines[node])} {name(node)}\t\t# "{description(node)}"{tail}\n'
            + "".join(lines[node])
        )
    return "#\n# Topology file: generated on Mon Jan  6 09:00:00 2025\n#\n" + "".join(records)


def dump(cables, adapters, seed=0):
    return BytesIO(dump_text(cables, adapters, seed).encode())


def reloaded(found):
    """The machine in a discovery's file, which must be the one that it holds."""
    machine = load_machine(tomllib.loads(found.to_toml()))
    assert machine == found.machine
    return machine


def remarks(found):
    return "\n".join(found.remarks)
