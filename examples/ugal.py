"""UGAL, a routing in a file of its own, at compiled speed.

At its source a packet draws an intermediate switch, and goes through it only if that looks
quicker than going straight. A scenario file names it as `routing = "ugal.py:UGAL"`.
"""

import hxalloc
from hxalloc.routing import Hop, Routing, coordinate, distance, occupancy, offer_dor, random_below

DIRECT = -1
BIAS_FLITS = 64  # how much better the detour must look


def ugal(hop: Hop) -> None:
    """The state is the intermediate switch, or DIRECT."""
    target = 0
    for dimension in range(hop.dimensions):
        target = target * hop.sides[dimension] + hop.target[dimension]

    if hop.hops == 0:
        via = random_below(hop, hop.switches)
        straight = first_hop_queue(hop, target) * distance(hop, hop.here, hop.target)
        detour = first_hop_queue(hop, via) * hops_through(hop, via)
        hop.state = via if detour + BIAS_FLITS < straight else DIRECT

    # The second leg takes a higher class than the first, so channels never wait in a circle.
    if hop.state == DIRECT or not offer_dor(hop, hop.state, 0):
        hop.state = DIRECT
        offer_dor(hop, target, 1)


def first_hop_queue(hop: Hop, switch: int) -> int:
    for dimension in range(hop.dimensions - 1, -1, -1):
        to = coordinate(hop, switch, dimension)
        if to != hop.here[dimension]:
            return occupancy(hop, dimension, to)
    return 0


def hops_through(hop: Hop, switch: int) -> int:
    hops = 0
    for dimension in range(hop.dimensions):
        via = coordinate(hop, switch, dimension)
        hops += (via != hop.here[dimension]) + (via != hop.target[dimension])
    return hops


UGAL = Routing(ugal, classes=2, reads_occupancy=True, classes_per_hop=1)

if __name__ == "__main__":
    print(f"{'accepted load':<16}{'uniform':>10}{'switch-permutation':>20}")
    for name, routing in {"dor": "dor", "valiant": "valiant", "ugal": UGAL}.items():
        uniform, adversarial = (
            hxalloc.simulate(
                {
                    "topology": {"sides": [8, 8]},
                    "routing": routing,
                    "window": {"warmup": 1500, "measure": 1500},
                    "jobs": [{"strategy": "rest", "workload": {"kind": kind, "load": 0.8}}],
                }
            ).accepted_load
            for kind in ("uniform", "switch-permutation")
        )
        print(f"{name:<16}{uniform:>10.2f}{adversarial:>20.2f}")
