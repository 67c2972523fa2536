"""Spends its time in one function, which calls into the interpreter's C code."""

import json
import time


def the_hot_function(seconds: float) -> int:
    total = 0
    while time.process_time() < seconds:
        rows = [{"key": str(number), "square": number * number} for number in range(2000)]
        total += len(sorted(json.loads(json.dumps(rows)), key=lambda row: str(row["key"])))
    return total


the_hot_function(2.5)
