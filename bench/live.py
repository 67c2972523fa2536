#!/usr/bin/env python3
"""Measure `top` beside the peer's on a process started here, and how soon the browser answers keys.

Exit status: 0 if every target is met, 1 if one is missed, 2 if the measurement could not be made.
"""

from __future__ import annotations

import argparse
import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import sys
import termios
import time
from dataclasses import dataclass
from pathlib import Path

MOST_FIRST_SCREEN_SECONDS = 1.0
MOST_GROWTH_MB = 2.0
MOST_KEY_MS = 50.0
ROW = re.compile(rb"\d\.\d\d%")

# A busy interpreter that also starts short programs all the time.
WORKLOAD = """
import json, subprocess
data = [{"id": i, "name": str(i) * 5} for i in range(2000)]
while True:
    json.loads(json.dumps(data))
    subprocess.run(["true"], check=True)
"""
MODES: dict[str, list[str]] = {
    "flat": [],
    "stacks": ["--call-graph", "fp"],
    "dwarf": ["--call-graph", "dwarf", "-F", "999"],
}
KEYS = [
    ("open", b"\r"),
    ("down", b"\x1bOB"),
    ("close", b"c"),
    ("open all", b"E"),
    ("page down", b" "),
    ("close all", b"C"),
    ("end", b"\x1bOF"),
    ("home", b"\x1bOH"),
    ("search", b"/e"),
    ("cancel", b"\x1b"),
    ("zoom to thread", b"t"),
    ("zoom out", b"t"),
    ("zoom to library", b"d"),
    ("zoom out", b"d"),
    ("callers", b"x"),
    ("back", b"q"),
    ("flame graph", b"g"),
    ("flame down", b"\x1bOB"),
    ("flame zoom", b"\r"),
    ("back", b"q"),
    ("sort menu", b"s\x1bOB"),
    ("sort", b"\r"),
    ("annotate", b"a"),
]


class Terminal:
    """A program on a terminal of 160x50."""

    def __init__(self, command: list[str]) -> None:
        self.started = time.monotonic()
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 160, 0, 0))
            os.execvpe(command[0], command, {**os.environ, "TERM": "xterm-256color", "LC_ALL": "C.UTF-8"})

    def read(self, seconds: float) -> bytes:
        """Return what it prints next, or nothing if it is quiet for that long."""
        return os.read(self.fd, 1 << 20) if select.select([self.fd], [], [], max(seconds, 0))[0] else b""

    def await_rows(self) -> float:
        """Return the seconds from its start until it showed a percentage."""
        text = b""
        while not ROW.search(text):
            more = self.read(120)
            if not more:
                raise OSError(f"no rows came after: {text[-300:]!r}")
            text += more
        return time.monotonic() - self.started

    def discard(self, seconds: float) -> None:
        """Let it run."""
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.read(end - time.monotonic())

    def own_memory_mb(self) -> float:
        """Return its resident memory, without mapped files."""
        return int(Path(f"/proc/{self.pid}/status").read_text().split("RssAnon:")[1].split()[0]) / 1024

    def close(self) -> float:
        """End it, and return the CPU seconds that it used."""
        os.kill(self.pid, signal.SIGKILL)
        usage = os.wait4(self.pid, 0)[2]
        os.close(self.fd)
        return float(usage.ru_utime + usage.ru_stime)


@dataclass(frozen=True)
class TopRun:
    """The figures of one run of top."""

    first_screen: float
    cpu_percent: float
    half_way_mb: float
    last_mb: float


def run_top(tool: str, options: list[str], seconds: float) -> TopRun:
    """Run top on a workload of its own."""
    with subprocess.Popen([sys.executable, "-c", WORKLOAD]) as workload:
        try:
            top = Terminal([tool, "top", "--stdio", "-e", "cpu-clock", "-d", "1", "-p", str(workload.pid), *options])
            try:
                first_screen = top.await_rows()
                top.discard(seconds / 2 - first_screen)
                half_way = top.own_memory_mb()
                top.discard(seconds / 2)
                last = top.own_memory_mb()
            finally:
                cpu = top.close()
        finally:
            workload.kill()
    return TopRun(first_screen, 100 * cpu / seconds, half_way, last)


def measure_top(tool: str, peer: str, modes: list[str], seconds: float) -> bool:
    """Print the table for top, and return whether the targets are met."""
    print("| mode | program | first screen | CPU | memory half way | at the end |\n|---|---|---|---|---|---|")
    is_met = True
    for mode in modes:
        ours, theirs = (run_top(program, MODES[mode], seconds) for program in (tool, peer))
        for name, run in (("tool", ours), ("peer", theirs)):
            print(
                f"| {mode} | {name} | {run.first_screen:.2f} s | {run.cpu_percent:.2f}% "
                f"| {run.half_way_mb:.1f} MB | {run.last_mb:.1f} MB |",
                flush=True,
            )
        is_met &= ours.first_screen <= MOST_FIRST_SCREEN_SECONDS and ours.cpu_percent < theirs.cpu_percent
        is_met &= ours.last_mb - ours.half_way_mb <= MOST_GROWTH_MB
    return is_met


def measure_keys(tool: str, recording: str) -> bool:
    """Print the table for the browser, and return whether the target is met."""
    browser = Terminal([tool, "report", "--tui", "-f", "-i", recording])
    slowest = 0.0
    try:
        print(f"first screen: {browser.await_rows():.2f} s\n\n| key | answers | done |\n|---|---|---|")
        browser.discard(2)
        for name, keys in KEYS:
            pressed = time.monotonic()
            os.write(browser.fd, keys)
            times: list[float] = []
            text = b""
            while more := browser.read(30 if b"stops waiting" in text else 1):
                times.append(1000 * (time.monotonic() - pressed))
                text = more
            print(f"| {name} | {times[0]:.0f} ms | {times[-1]:.0f} ms |" if times else f"| {name} | no change | |")
            slowest = max([slowest, *times[:1]])
    finally:
        browser.close()
    return slowest <= MOST_KEY_MS


def main() -> int:
    """Run what the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", required=True)
    parser.add_argument("--peer", default="perf")
    parser.add_argument("--only", nargs="+", choices=list(MODES), default=list(MODES))
    parser.add_argument("--seconds", type=float, default=80, help="of each run of top; its history fills in 32")
    parser.add_argument("--keys", metavar="RECORDING", help="measure the browser on this file instead of top")
    args = parser.parse_args()
    try:
        if args.keys:
            return 0 if measure_keys(args.tool, args.keys) else 1
        return 0 if measure_top(args.tool, args.peer, args.only, args.seconds) else 1
    except OSError as error:
        print(f"cannot measure: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
