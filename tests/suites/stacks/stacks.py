"""Reads the stacks of sonde, perf and samply, and judges them."""

import gzip
import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

THREAD_START = re.compile(
    r"_start|_dlstart|_dl_start_user|(__GI_)?_*clone3?|runtime\.(goexit|mstart|mcall|morestack|rt0_go)"
)
SCRIPT_FIELDS = "--no-inline -F tid,time,ip,sym,dso"
PAGE = 4096


@dataclass(frozen=True)
class Frame:
    address: int
    function: str
    file: str

    def place(self) -> tuple[str, int]:
        """Return what every tool agrees on, give or take a byte."""
        return Path(self.file).name, self.address % PAGE


@dataclass
class Stack:
    thread: int
    time: float
    frames: list[Frame]  # The innermost first.

    def is_marked(self) -> bool:
        return self.frames[-1].function == "[truncated]"

    def is_whole(self) -> bool:
        # In a stripped file the start has no name.
        root = self.frames[-1]
        return THREAD_START.match(root.function) is not None or (root.function == "[unknown]" and root.file[0] == "/")


def parse_stacks(script: str) -> list[Stack]:
    """Return the user's part of each stack that has one."""
    stacks = []
    for block in filter(str.strip, script.split("\n\n")):
        head, *lines = block.strip("\n").split("\n")
        thread, time = head.split()[:2]
        matches = (re.fullmatch(r"\s*([0-9a-f]+) (.*) \((.*)\)", line) for line in lines)
        frames = [Frame(int(match[1], 16), match[2], match[3]) for match in matches if match]
        if user := [frame for frame in frames if frame.address < 1 << 63 or frame.function == "[truncated]"]:
            stacks.append(Stack(int(thread), float(time.rstrip(":")), user))
    return stacks


def samply_roots(profile: Path) -> list[Frame]:
    """Return the outermost frame of each sample."""
    document = json.loads(gzip.decompress(profile.read_bytes()))
    roots = []
    for thread in document["threads"]:
        stacks, frames, samples = thread["stackTable"], thread["frameTable"], thread["samples"]
        outermost: list[int] = []
        for prefix, frame in zip(stacks["prefix"], stacks["frame"], strict=True):
            outermost.append(frame if prefix is None else outermost[prefix])
        for stack in samples["stack"]:
            if stack is not None:
                resource = thread["funcTable"]["resource"][frames["func"][outermost[stack]]]
                file = document["libs"][thread["resourceTable"]["lib"][resource]]["name"] if resource >= 0 else ""
                roots.append(Frame(frames["address"][outermost[stack]], "", file))
    return roots


def share_of_known_roots(roots: list[Frame], known: list[Frame]) -> float:
    places = {(file, (address + step) % PAGE) for file, address in map(Frame.place, known) for step in (-1, 0, 1)}
    return percent([root.place() in places for root in roots])


def percent(flags: list[bool]) -> float:
    return 100 * sum(flags) / max(len(flags), 1)


def judge_at_stops(stops: Path, stacks: list[Stack]) -> Counter[str]:
    """Count the stacks that are right, marked, cut without a mark and wrong. See at_stops.py."""
    verdicts: Counter[str] = Counter()
    for stop in json.loads(stops.read_text()):
        truth = list(zip(stop["pcs"], stop["offsets"], strict=True))
        earlier = [stack for stack in stacks if stack.thread == stop["tid"] and stack.time <= stop["time"]]
        if not earlier or len(truth) < 2:
            continue
        stack = earlier[-1]
        frames = stack.frames[:-1] if stack.is_marked() else stack.frames
        fits = [
            any(0 <= form - frame.address <= 1 for form in forms) for frame, forms in zip(frames, truth, strict=False)
        ]
        if not fits or not fits[0]:
            continue  # Its sample was lost.
        if not all(fits) or (stop["is_whole"] and len(frames) > len(truth)):
            verdicts["wrong"] += 1
        else:
            verdicts["marked" if stack.is_marked() else "cut" if len(frames) < len(truth) else "right"] += 1
    return verdicts
