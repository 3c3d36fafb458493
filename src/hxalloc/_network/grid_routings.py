"""The built-in routings that steer by a HyperX's coordinates."""

from hxalloc.routing import Hop, distance, offer, offer_all, offer_dor, random_below


def just_derouted(hop: Hop) -> bool:
    entry = hop.entry_dimension
    return entry >= 0 and hop.here[entry] != hop.target[entry]


def first_unaligned(hop: Hop) -> int:
    """The dimension that dimension order corrects next: the last side goes first."""
    dimension = hop.dimensions - 1
    while hop.here[dimension] == hop.target[dimension]:
        dimension -= 1
    return dimension


def minimal(hop: Hop) -> None:
    for dimension in range(hop.dimensions):
        if hop.here[dimension] != hop.target[dimension]:
            offer(hop, dimension, hop.target[dimension], hop.hops, 0)


def omni_war(hop: Hop) -> None:
    """The state counts deroutes."""
    hop.state += just_derouted(hop)
    for dimension in range(hop.dimensions):
        if hop.here[dimension] != hop.target[dimension]:
            offer(hop, dimension, hop.target[dimension], hop.hops, 0)
            if hop.state < hop.max_deroutes:
                offer_all(hop, dimension, hop.hops, hop.deroute_penalty)


def dal(hop: Hop) -> None:
    """The state has a bit for each dimension in which the packet has derouted."""
    if just_derouted(hop):
        hop.state |= 1 << hop.entry_dimension
    aligned_so_far = distance(hop, hop.source, hop.target) - distance(hop, hop.here, hop.target)
    may_deroute = hop.hops - aligned_so_far < hop.max_deroutes
    for dimension in range(hop.dimensions):
        if hop.here[dimension] != hop.target[dimension]:
            offer(hop, dimension, hop.target[dimension], hop.hops, 0)
            if may_deroute and not hop.state >> dimension & 1:
                offer_all(hop, dimension, hop.hops, hop.deroute_penalty)


def polarized_gain(hop: Hop, dimension: int, to: int, leaving: bool) -> int:
    """How far a hop lowers (distance to target - distance from source); negative if barred."""
    here, source, target = hop.here[dimension], hop.source[dimension], hop.target[dimension]
    from_source = int(to != source) - int(here != source)
    to_target = int(to != target) - int(here != target)
    if from_source != to_target:
        return from_source - to_target
    return 0 if from_source == (1 if leaving else -1) else -1


def polarized(hop: Hop) -> None:
    leaving = distance(hop, hop.here, hop.source) < distance(hop, hop.here, hop.target)
    penalties = (0, int(hop.deroute_penalty), hop.deroute_penalty * 5 // 4)
    rank = 0
    for gain in (2, 1, 0):
        found = False
        for dimension in range(hop.dimensions):
            for to in range(hop.sides[dimension]):
                if polarized_gain(hop, dimension, to, leaving) == gain:
                    offer(hop, dimension, to, hop.hops, penalties[rank])
                    found = True
        rank += found


def dor(hop: Hop) -> None:
    dimension = first_unaligned(hop)
    offer(hop, dimension, hop.target[dimension], 0, 0)


def dim_war(hop: Hop) -> None:
    dimension = first_unaligned(hop)
    if just_derouted(hop):
        offer(hop, dimension, hop.target[dimension], 1, 0)
    else:
        offer(hop, dimension, hop.target[dimension], 0, 0)
        offer_all(hop, dimension, 0, hop.deroute_penalty)


def valiant(hop: Hop) -> None:
    """The state is the intermediate switch, and -1 once the packet has been there."""
    if hop.hops == 0:
        hop.state = random_below(hop, hop.switches)
    if hop.state < 0 or not offer_dor(hop, hop.state, 0):
        hop.state = -1
        dimension = first_unaligned(hop)
        offer(hop, dimension, hop.target[dimension], 1, 0)
