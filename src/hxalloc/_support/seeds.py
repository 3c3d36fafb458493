"""Independent uses of one seed."""

from enum import IntEnum

import numpy as np
from numpy.random import Generator


class Stream(IntEnum):
    """A change of strategy, say, leaves the traffic and the failed cables as they were."""

    PLACEMENT = 0
    MAPPING = 1
    PATTERN = 2
    FAILURES = 3
    SAMPLE = 4


def generator(seed: int, stream: Stream, job: int = 0) -> Generator:
    return np.random.default_rng([stream, job, seed])
