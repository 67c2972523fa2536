"""For gdb to run: stops a program again and again, and writes the true stack at each stop to stops.json.

A stop is a context switch, so a recorder that samples those has a stack of the very same moment. $RECORDERS are started
for that, with the process id after each. With $HAS_ASSEMBLY gdb's unwinding is not trusted: the program runs on until
it returns through an address that is on its stack, and again until gdb has shown that it knows where that will be.
"""

import importlib
import json
import os
import random
import signal
import struct
import subprocess
import threading
import time
from pathlib import Path
from typing import Any

gdb: Any = importlib.import_module("gdb")
MAX_STOPS = 60
START_OF_THREAD = ("runtime.goexit", "runtime.mstart", "runtime.mcall", "runtime.morestack", "runtime.rt0_go")


def register(name: str) -> int:
    return int(gdb.newest_frame().read_register(name))


def code_mappings() -> list[tuple[int, int, int]]:
    mappings = []
    for line in Path(f"/proc/{gdb.selected_inferior().pid}/maps").read_text().splitlines():
        span, protection, offset, *_ = line.split()
        start, end = (int(number, 16) for number in span.split("-"))
        if "x" in protection:
            mappings.append((start, end, int(offset, 16)))
    return mappings


def run_for(seconds: float) -> bool:
    """Return False if the program has ended."""
    timer = threading.Timer(seconds, os.kill, (gdb.selected_inferior().pid, signal.SIGSTOP))
    timer.start()
    gdb.execute("continue", to_string=True)
    timer.cancel()
    return bool(gdb.selected_inferior().pid)


def backtrace() -> tuple[list[int], bool]:
    """Return gdb's frames, and whether they reach the start of the thread."""
    frames: list[int] = []
    frame, code = gdb.newest_frame(), code_mappings()
    while True:
        if not any(start <= frame.pc() < end for start, end, _ in code):
            return frames, False
        if frame.type() in (gdb.NORMAL_FRAME, gdb.SIGTRAMP_FRAME):
            frames.append(frame.pc())
        if (frame.name() or "").startswith(START_OF_THREAD):
            return frames, True
        older = frame.older()
        if older is None:
            return frames, frame.unwind_stop_reason() == gdb.FRAME_UNWIND_OUTERMOST and len(frames) > 2
        frame = older


def call_before(address: int) -> int | None:
    for length in (5, 2, 3, 4, 6, 7):
        first = gdb.selected_frame().architecture().disassemble(address - length)[0]
        if first["length"] == length and first["asm"].startswith("call"):
            return address - length
    return None


def run_to_return() -> int | None:
    """Run until a return takes an address that is on the stack now, and that no call has put there anew."""
    inferior, thread, sp, code = gdb.selected_inferior(), gdb.selected_thread(), register("sp"), code_mappings()
    places: dict[int, set[int]] = {}  # Each address, with the stack pointers at which it would be returned to.
    for slot in range(sp & ~7, sp + (96 << 10), 8):
        try:
            (word,) = struct.unpack("Q", inferior.read_memory(slot, 8))
        except gdb.MemoryError:
            break
        if any(start + 8 < word < end for start, end, _ in code):
            places.setdefault(word, set()).add(slot + 8)
    calls = {call: word for word in places if (call := call_before(word))}
    breakpoints = [gdb.Breakpoint(f"*{at}", internal=True) for at in {*calls, *calls.values()}]
    returned, deadline = None, time.monotonic() + 0.3
    while not returned and time.monotonic() < deadline and run_for(0.1) and gdb.selected_thread() == thread:
        pc, sp = register("pc"), register("sp")
        if sp in places.get(pc, ()):
            returned = pc
        elif pc in calls:
            places[calls[pc]].discard(sp)
    for each in breakpoints:
        each.delete()
    return returned


def true_stack() -> tuple[list[int], bool]:
    """Return the frames that are known, and whether those are all."""
    if not os.environ.get("HAS_ASSEMBLY"):
        frames, is_whole = backtrace()
        return frames if is_whole else frames[:1], is_whole
    frames = [register("pc")]
    for _ in range(6):
        predicted, is_whole = backtrace()
        returned = run_to_return()
        if is_whole and returned in (None, predicted[1]):
            return frames + predicted[1:], True
        if returned is None or not gdb.selected_inferior().pid:
            break
        frames.append(returned)
    return frames, False


def is_in_system_call() -> bool:
    return bytes(gdb.selected_inferior().read_memory(register("pc") - 2, 2)) == b"\x0f\x05"


def main() -> None:
    for setting in (
        "backtrace past-main on",
        "backtrace past-entry on",
        "disable-randomization off",
        "displaced-stepping off",
    ):
        gdb.execute(f"set {setting}")
    gdb.execute("handle SIGSTOP stop nopass")
    gdb.execute("handle SIGURG nostop noprint pass")
    gdb.execute("starti", to_string=True)
    inferior = gdb.selected_inferior()
    recorders = [subprocess.Popen([*line.split(), str(inferior.pid)]) for line in os.environ["RECORDERS"].split("\n")]
    time.sleep(1)
    stops: list[dict[str, object]] = []
    choices = random.Random(1)
    while len(stops) < MAX_STOPS and inferior.pid and run_for(choices.uniform(0.005, 0.04)):
        stopped, code = time.monotonic(), code_mappings()
        for thread in inferior.threads():
            if inferior.pid and thread.switch() is None and not is_in_system_call():
                tid, (frames, is_whole) = thread.ptid[1], true_stack()
                offsets = [next((pc - start + at for start, end, at in code if start <= pc < end), pc) for pc in frames]
                stops.append({"tid": tid, "time": stopped, "pcs": frames, "offsets": offsets, "is_whole": is_whole})
    if inferior.pid:
        gdb.execute("kill")
    for recorder in recorders:
        recorder.send_signal(signal.SIGINT)
        recorder.wait()
    Path("stops.json").write_text(json.dumps(stops))


main()
