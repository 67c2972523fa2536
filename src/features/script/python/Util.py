"""What scripts import as Util: times, sums, and the names of system calls and errors."""

from __future__ import annotations

import errno
from typing import Any

NSECS_PER_SEC = 10**9
FUTEX_WAIT, FUTEX_WAKE, FUTEX_PRIVATE_FLAG, FUTEX_CLOCK_REALTIME = 0, 1, 1 << 7, 1 << 8
FUTEX_CMD_MASK = ~(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME)

_syscall_names: dict[int, str] = {}  # sonde fills it with those of the recorded machine.


def avg(total: float, n: float) -> float:
    return total / n


def nsecs(secs: int, nsecs: int) -> int:
    return NSECS_PER_SEC * secs + nsecs


def nsecs_secs(nsecs: int) -> int:
    return nsecs // NSECS_PER_SEC


def nsecs_nsecs(nsecs: int) -> int:
    return nsecs % NSECS_PER_SEC


def nsecs_str(nsecs: int) -> str:
    return f"{nsecs_secs(nsecs):5}.{nsecs_nsecs(nsecs):09}"


def add_stats(stats: dict[Any, tuple[float, float, float, int]], key: Any, value: float) -> None:
    """Keep the least, the greatest, the mean and the number of the key's values."""
    least, most, mean, count = stats.get(key, (value, value, 0, 0))
    stats[key] = min(least, value), max(most, value), mean + (value - mean) / (count + 1), count + 1


def clear_term() -> None:
    print("\033[H\033[2J")


def syscall_name(id: int) -> str:
    return _syscall_names.get(id, str(id))


def strerror(nr: int) -> str:
    return errno.errorcode.get(abs(nr), f"Unknown {nr} errno")
