"""A small machine, and logs for it."""

MACHINE = {"topology": {"sides": [4, 4]}, "nodes": "n[00-63]"}


def write_swf(path, rows):
    """Rows are (submit, nodes, run time)."""
    lines = (f"{i} {at} -1 {run} {nodes}{' -1' * 13}\n" for i, (at, nodes, run) in enumerate(rows))
    path.write_text("".join(lines))
    return path


def write_sacct(path, rows):
    """Rows are (id, submit, start, minutes, hostlist), with times in minutes."""
    lines = ["JobID|Submit|Start|Elapsed|NodeList"] + [
        f"{id}|2025-03-01T08:{submit:02}:00|2025-03-01T08:{start:02}:00|{minutes}:00|{hosts}"
        for id, submit, start, minutes, hosts in rows
    ]
    path.write_text("\n".join(lines))
    return path
