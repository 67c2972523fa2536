#!/usr/bin/env python3
"""Damages recordings in seeded ways, and checks that no command crashes, hangs or takes over 1 GB on them.

Usage: PROFILER=build/sonde damage.py FOLDER [COUNT]

FOLDER holds the recordings, as NAME.data. A file that fails is kept in the current folder.
"""

import os
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

MOST_KILOBYTES = 1 << 20
MOST_SECONDS = 60
COMMANDS = [
    "report --stdio --header -I",
    "report --stdio --no-children -s pid,dso,srcline",
    "report -D",
    "script --show-mmap-events --show-task-events",
    "annotate --stdio",
    "flame -o /dev/null",
    "export --format pprof -o /dev/null",
    "export --format firefox -o /dev/null",
    "inject -b -o /dev/null",
    "sched timehist",
    "trace",
    "timechart -o /dev/null",
    "data convert --all --to-ctf trace",
    "archive -o /dev/null",
]
EXTREMES = [0, 1, 7, 0x7F, 0xFFFF, 0x7FFFFFFF, 0xFFFFFFFF, 1 << 40, (1 << 63) - 1, (1 << 64) - 1]


def damaged(sound: bytes, dice: random.Random) -> bytes:
    data = bytearray(sound)
    for _ in range(dice.choice([1, 1, 3, 10, 100])):
        # The header and the features are a small part of a file, and hold most of its counts and offsets.
        edge = dice.randrange(min(len(data), dice.choice([256, 4096])))
        place = dice.choice([edge, len(data) - 1 - edge, dice.randrange(len(data))])
        width = dice.choice([1, 2, 4, 8, 64])
        place -= place % width
        value = dice.choice(EXTREMES) if dice.random() < 0.6 else dice.getrandbits(8 * width)
        data[place : place + width] = (value % (1 << 8 * width)).to_bytes(width, "little")
    return bytes(data[: dice.randrange(len(data))] if dice.random() < 0.1 else data)


def trial(profiler: str, recordings: list[Path], seed: int) -> tuple[int, str]:
    """Return the peak memory in kilobytes, and what went wrong."""
    dice = random.Random(seed)
    source, command = recordings[seed % len(recordings)], dice.choice(COMMANDS)
    data = damaged(source.read_bytes(), dice)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "perf.data").write_bytes(data)
        words = ["timeout", "-s", "KILL", str(MOST_SECONDS), "prlimit", f"--data={4 * MOST_KILOBYTES << 10}", profiler]
        with Path(folder, "said").open("w+b") as said:
            child = subprocess.Popen(
                [*words, *command.split(), "-i", "perf.data"],
                cwd=folder,
                env={"HOME": folder, "PATH": os.environ["PATH"]},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=said,
            )
            _, ending, usage = os.wait4(child.pid, 0)
            status = child.returncode = os.waitstatus_to_exitcode(ending)
        message = Path(folder, "said").read_bytes()
    explained = status == 0 or (status in (1, 129) and message and b"out of memory" not in message)
    if explained and usage.ru_maxrss <= MOST_KILOBYTES:
        return usage.ru_maxrss, ""
    Path(f"damaged-{seed}.data").write_bytes(data)
    outcome = f"`{command}` gave {status}, in {usage.ru_maxrss} KB"
    return usage.ru_maxrss, f"damaged-{seed}.data, from {source.name}: {outcome}"


def main() -> int:
    if len(sys.argv) < 2 or "PROFILER" not in os.environ:
        sys.exit(__doc__)
    recordings = sorted(Path(sys.argv[1]).glob("*.data"))
    if not recordings:
        sys.exit(f"{sys.argv[1]} holds no NAME.data")
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 2000
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(partial(trial, os.path.abspath(os.environ["PROFILER"]), recordings), range(count)))
    faults = [fault for _, fault in results if fault]
    print(*faults, f"{count} damaged files, {len(faults)} faults, at most {max(results)[0] >> 10} MB", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
