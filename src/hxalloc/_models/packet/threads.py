"""How many threads a run gets."""

from multiprocessing import parent_process
from threading import current_thread, main_thread

from hxalloc._models.packet.plan import PacketPlan
from hxalloc._support.threads import allowed_cores

MAX_THREADS = 256
_NODES_PER_THREAD = 1024
"""With fewer, a tick is too short to be worth the threads' meeting twice in it."""
_FEWEST_PACKETS = 200_000


def choose_threads(plan: PacketPlan, asked: int | None) -> int:
    if any(job.script.schedule is not None for job in plan.jobs):
        return 1  # a sender and its receiver share the queue that matches their messages
    if asked is not None:
        return min(asked, plan.fabric.switches)
    useful = sum(len(job.nodes) for job in plan.jobs) // _NODES_PER_THREAD
    is_a_worker = parent_process() is not None or current_thread() is not main_thread()
    if useful < 2 or is_a_worker or plan.expected_packets < _FEWEST_PACKETS:
        return 1
    return max(min(useful, idle_cores(), MAX_THREADS), 1)


def idle_cores() -> int:
    """Those that this process may use, less what other programs have used of late."""
    import psutil

    allowed, busy = allowed_cores(), psutil.cpu_percent(interval=0.05, percpu=True)
    return round(sum(1 - share / 100 for core, share in enumerate(busy) if core in allowed))
