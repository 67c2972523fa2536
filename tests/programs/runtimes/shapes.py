"""Usage: shapes.py SECONDS. Runs Python in each of the ways that it can be reached, in turn."""

import asyncio
import ctypes
import os
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from typing import Any


def spin() -> int:
    total = 0
    for i in range(100_000):
        total += i * i  # The hot line.
    return total


class Größe:
    def __init__(self) -> None:
        spin()

    @staticmethod
    def packs() -> None:
        zlib.compress(NOISE, 9)


def generator() -> Iterator[int]:
    yield spin()


async def inner_coroutine() -> None:
    spin()


async def outer_coroutine() -> None:
    await inner_coroutine()


def compare(_first: Any, _second: Any) -> int:
    return spin() % 2


def sorts_in_c() -> None:
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, callback)


def in_thread() -> None:
    spin()


def in_child() -> None:
    spin()
    spin()
    time.sleep(0.02)
    os._exit(0)


def main() -> None:
    end = time.monotonic() + float(sys.argv[1])
    print("ready", flush=True)
    while time.monotonic() < end:
        Größe().packs()
        list(generator())
        asyncio.run(outer_coroutine())
        sorts_in_c()
        thread = threading.Thread(target=in_thread)
        thread.start()
        thread.join()
        if os.fork() == 0:
            in_child()
        os.wait()


NOISE = os.urandom(1 << 18)
main()
