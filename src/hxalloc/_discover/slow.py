"""Cables that run slower than the rest."""

from collections.abc import Iterator, Mapping

from hxalloc._discover.dump import Adapter, Cabling, Trunk
from hxalloc._discover.speeds import is_slower, usual_speed

_NAMED = 20


class SlowCables:
    """Hosts often have narrower cables than switches, so each is compared with its own sort."""

    def __init__(self, cabling: Cabling, nodes: Mapping[str, Adapter]) -> None:
        self._cabling = cabling
        to_hosts = [adapter.speed for adapter in nodes.values()]
        between = [trunk.speed for trunk in cabling.trunks]
        self._usual_to_hosts = usual_speed(to_hosts)
        self._usual_between = usual_speed(between if len(between) > 1 else between + to_hosts)
        self.trunks: list[Trunk] = sorted(
            trunk for trunk in cabling.trunks if is_slower(trunk.speed, self._usual_between)
        )
        self.nodes = {
            name: each
            for name, each in nodes.items()
            if is_slower(each.speed, self._usual_to_hosts)
        }

    def remarks(self, are_failed: bool) -> Iterator[str]:
        named = [
            f"The cable {self._cabling.name_trunk(trunk)} is slow: "
            f"{trunk.speed} among {self._usual_between}."
            for trunk in self.trunks
        ] + [
            f"The cable from {name} to {self._cabling.name_plug(adapter.switch)} is slow: "
            f"{adapter.speed} among {self._usual_to_hosts}."
            for name, adapter in self.nodes.items()
        ]
        yield from named[:_NAMED]
        if len(named) > _NAMED:
            yield f"Further slow cables: {len(named) - _NAMED:,}. `iblinkinfo` lists all speeds."
        if named and not are_failed:
            yield "The file gives all cables one speed; --fail-slow counts the slow ones as failed."
        elif named:
            hosts = ", and nodes that hang on one are left out" * bool(self.nodes)
            yield f"Slow cables count as failed{hosts}."
