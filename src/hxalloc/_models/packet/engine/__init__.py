"""The compiled simulator. It has events for packets, never for flits, and is exact to the flit.

Start with `loop`, then `switches`. `hxalloc._models.packet.reference` defines what it must compute.
"""
