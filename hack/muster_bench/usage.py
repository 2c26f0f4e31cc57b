"""CPU time and memory, as Linux counts them."""

import os
from pathlib import Path

from muster_bench.errors import BenchError

_TICKS = os.sysconf("SC_CLK_TCK")


def cpu_seconds(pid: int) -> float:
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except FileNotFoundError:
        raise BenchError(f"process {pid} ended during the run; see the sandbox's logs") from None
    return (int(fields[11]) + int(fields[12])) / _TICKS


def machine_cpu_seconds() -> float:
    user, nice, system, _, _, *interrupts = Path("/proc/stat").read_text().split()[1:8]
    return sum(map(int, (user, nice, system, *interrupts))) / _TICKS


def peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


class CpuMeter:
    """CPU seconds of each process since this was made, and of the rest of the machine."""

    def __init__(self, pids: dict[str, int]) -> None:
        self._pids = pids
        self._before = {name: cpu_seconds(pid) for name, pid in pids.items()}
        self._machine = machine_cpu_seconds()

    def read(self) -> dict[str, float]:
        spent = {name: cpu_seconds(pid) - self._before[name] for name, pid in self._pids.items()}
        rest = machine_cpu_seconds() - self._machine - sum(spent.values())
        return spent | {"other work": max(rest, 0)}
