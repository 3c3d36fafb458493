"""The `[router]` table: the sizes and speeds that all switches share."""

from typing import Annotated

from pydantic import Field

from hxalloc._support.schema import Count, Table, Whole

MAX_PENALTY = 10**8
MAX_LINK_DELAY = 10_000
MAX_BUFFER_PACKETS = 1024


class Router(Table):
    """The defaults are the paper's Table 2. None stands for one that depends on the machine."""

    packet_flits: Annotated[Count, Field(le=1024)] = 16
    input_buffer_packets: Annotated[Count, Field(le=MAX_BUFFER_PACKETS)] = 8
    output_buffer_packets: Annotated[Count, Field(le=MAX_BUFFER_PACKETS)] = 4
    virtual_channels: Annotated[Count, Field(le=256)] | None = None
    speedup: Annotated[Count, Field(le=16)] = 2
    deroute_penalty: Annotated[Whole, Field(le=MAX_PENALTY)] = 64
    max_deroutes: Annotated[Whole, Field(le=128)] | None = None
    link_delay: Annotated[Count, Field(le=MAX_LINK_DELAY)] = 1
