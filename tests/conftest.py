import re
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def cli():
    """Run the real command and return the finished process."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "hxalloc", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)

    return run


SLOW = re.compile(
    r"tests/(slurm|paper|record|studies|replay/test_replay|test_(docs|examples|packaging))"
    r"|test_(agreement|measured)|within_its_arrays|narrow_lanes|compiles|predicts_what_simulate"
)


def pytest_collection_modifyitems(items):
    """Slow are whole studies, other programs, a process for each command, and a new compilation."""
    for item in items:
        if SLOW.search(item.nodeid) or "cli" in item.fixturenames:
            item.add_marker("slow")
