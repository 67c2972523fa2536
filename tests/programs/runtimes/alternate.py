"""Usage: alternate.py SECONDS [ROUNDS]

Prints "ready", and then turns from one chain of calls to another every few microseconds: main calls a0, which calls a1,
and so on to a20, and then the same for b0 to b20. Any other order of those names in a stack is impossible. It ends
after the seconds, or after so many thousands of turns. Each language has a program like this one.
"""

import sys
import time

DEPTH = 20

for chain in "ab":
    for level in range(DEPTH):
        exec(f"def {chain}{level}(n):\n    return {chain}{level + 1}(n) + 1")
    exec(f"def {chain}{DEPTH}(n):\n    total = 0\n    for i in range(n):\n        total += i * i\n    return total")


def main() -> None:
    first, second = globals()["a0"], globals()["b0"]
    end = time.monotonic() + float(sys.argv[1])
    rounds = int(sys.argv[2]) if len(sys.argv) > 2 else -1
    print("ready", flush=True)
    while time.monotonic() < end and rounds != 0:
        rounds -= 1
        for _ in range(1000):
            first(100)
            second(100)


main()
