"""A seeded stream of one-pod GPU jobs, for nodes of eight GPUs."""

import random
from typing import NamedTuple

NODES, NODE_GPUS = 16, 8
LOAD = 0.85
SPAN = 160.0  # seconds over which the jobs arrive
_SHARES = {1: 50, 2: 20, 4: 15, NODE_GPUS: 15}
_RUN_TIMES = (5.0, 15.0)


class Job(NamedTuple):
    arrives: float
    gpus: int
    runs_for: float


def generate() -> list[Job]:
    """Jobs are drawn until they make the load, so that the seed does not decide it."""
    chance, work = random.Random(1), LOAD * NODES * NODE_GPUS * SPAN
    jobs = []
    while work > 0:
        (gpus,) = chance.choices(list(_SHARES), list(_SHARES.values()))
        jobs.append(job := Job(chance.uniform(0, SPAN), gpus, chance.uniform(*_RUN_TIMES)))
        work -= job.gpus * job.runs_for
    return sorted(jobs)
