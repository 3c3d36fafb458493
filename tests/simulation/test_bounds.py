import os
import subprocess
import sys
from pathlib import Path


def test_the_engine_stays_within_its_arrays():
    invariants = Path(__file__).with_name("test_invariants.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", invariants]
    environment = {**os.environ, "NUMBA_BOUNDSCHECK": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
