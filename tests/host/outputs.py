"""Made-up benchmark output, in each program's layout. Times are in microseconds."""

MIB = 1 << 20
NETWORK = {0: 1.0, 1024: 2.0, MIB: 105.0, 2 * MIB: 205.0}
"""10,485.76 bytes a microsecond, or 83.9 Gb/s."""
SHARED_MEMORY = {0: 0.2, MIB: 50.0, 2 * MIB: 100.0}


def osu(times, title="Latency", more=""):
    rows = "".join(f"{size:<10}{time:>18.2f}{more}\n" for size, time in times.items())
    return f"\n# OSU MPI {title} Test v7.4\n# Datatype: MPI_CHAR.\n# Size Avg Latency(us)\n{rows}"


def imb(times, name="PingPong", processes=2):
    def cells(time):
        return [time, 9.99] if name == "PingPong" else [time / 2, time * 2, time]

    rows = "".join(
        f"{size:13}{1000:13}{''.join(f'{cell:13.2f}' for cell in cells(time))}\n"
        for size, time in times.items()
    )
    return f"#----\n# Benchmarking {name} \n# #processes = {processes} \n#----\n#bytes\n{rows}\n"


def nccl(times, hosts="ab", bus=1.0, labels="float sum -1", wrong=("0", "0"), program=None):
    lines = [f"# Collective test starting: {program}"] if program else []
    lines += ["# nThread 1 nGpus 1 minBytes 8", "# Using devices"]
    lines += [f"#  Rank {n:2} Group 0 Pid 7 on {host} device 0" for n, host in enumerate(hosts)]
    for size, time in times.items():
        speed = size / time / 1e3
        halves = (f"{time:9.2f} {speed:7.2f} {speed * bus:7.2f} {count:>6}" for count in wrong)
        lines.append(f"{size:12} {size // 4:12} {labels} {' '.join(halves)}")
    return "\n".join([*lines, "# Avg bus bandwidth : 1.0\n"])
