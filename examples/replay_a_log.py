"""Replay a made-up day of jobs on the paper's machine, and see what placement would save."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import hxalloc

rng = np.random.default_rng(1)
submits = rng.integers(0, 1200, 150).cumsum()
run_times = rng.integers(60, 7200, 150)
sizes = rng.choice([1, 4, 16, 32, 64, 128], 150)
# The Standard Workload Format: 18 fields, with -1 for those that we do not know.
records = [
    f"{job} {submit} -1 {run_time} {size}{' -1' * 13}\n"
    for job, (submit, run_time, size) in enumerate(zip(submits, run_times, sizes, strict=True), 1)
]

with TemporaryDirectory() as folder:
    log = Path(folder, "day.swf")
    log.write_text("".join(records))
    result = hxalloc.replay(
        Path(__file__).with_name("machine.toml"),
        log,
        strategies=["row", "balanced"],
        communication_share=0.3,
        moments=4,
    )

print(result)
print("\nMedian speed-up of communication under balanced, by job size:")
print(result.to_frame().query("strategy == 'balanced'").groupby("nodes")["speedup"].median())
