#!/usr/bin/env python3
"""Compares the addresses and parameter locations of `probe -D 'FUNCTION $params'` with perf's.

The functions are drawn from a vmlinux with a fixed seed. The kernel need not be the one that runs. Each difference is
judged from the symbol table and llvm-dwarfdump, and the exit status is 1 if one is left that no known fault of perf
explains.
"""

import argparse
import bisect
import collections
import random
import re
import subprocess
import sys

# By address, and then by parameter: where it is read from, and its type.
Probes = dict[int, dict[str, str]]


class Symbols:
    def __init__(self, vmlinux: str) -> None:
        listing = subprocess.run(["nm", "-n", vmlinux], check=True, capture_output=True, text=True).stdout
        rows = [line.split() for line in listing.splitlines()]
        self.code = [(int(row[0], 16), row[2]) for row in rows if len(row) == 3 and row[1] in "tTW"]
        self.addresses = collections.defaultdict(list)
        for address, name in self.code:
            self.addresses[name].append(address)

    def draw(self, count: int, seed: int) -> list[str]:
        end = self.addresses["_etext"][0]
        names = {name.split(".")[0] for address, name in self.code if address < end}
        usable = sorted(name for name in names if re.fullmatch(r"(?!__pfx_|__SCT_)[A-Za-z_]\w*", name))
        return random.Random(seed).sample(usable, count)

    def describe(self, address: int) -> str:
        start, name = self.code[bisect.bisect_right(self.code, (address, "\x7f")) - 1]
        return f"{name}+{address - start}"


def define(tool: str, vmlinux: str, symbols: Symbols, function: str) -> Probes:
    command = [tool, "probe", "-k", vmlinux, "--max-probes", "4096", "-D", f"{function} $params"]
    probes: Probes = {}
    for line in subprocess.run(command, check=False, capture_output=True, text=True, timeout=600).stdout.splitlines():
        _, place, *arguments = line.split()
        symbol, offset = place.split("+")
        # A name that several symbols share could be any of them.
        starts = symbols.addresses[symbol]
        address = next((start for start in starts if start + int(offset) not in probes), starts[0]) + int(offset)
        probes[address] = dict(argument.split("=", 1) for argument in arguments)
    return probes


def is_computed(vmlinux: str, function: str, address: int, parameter: str) -> bool:
    """Whether LLVM's reading of the debug info has the value as the result of an expression, and not in memory."""

    def dump(*options: str) -> str:
        return subprocess.run(
            ["llvm-dwarfdump-19", *options, vmlinux], check=True, capture_output=True, text=True
        ).stdout

    innermost = re.findall(r"^(0x\w+): +DW_TAG", dump(f"--lookup={address:#x}"), re.M)[-1]
    scopes = dump(f"--debug-info={innermost}", "--show-parents").split("\n\n")
    copies = [scope.split(":")[0] for scope in scopes if f'"{function}"' in scope]
    # A copy can start with an empty range, which no look-up finds. Then the whole real function is searched.
    real = next(scope.split(":")[0] for scope in scopes if "DW_TAG_subprogram" in scope)
    for entry in dump(f"--debug-info={copies[-1] if copies else real}", "--show-children").split("\n\n"):
        if "DW_TAG_formal_parameter" in entry and f'"{parameter}"' in entry:
            if "[0x" not in entry and "DW_OP_stack_value" in entry:
                return True
            for start, end, expression in re.findall(r"\[(0x\w+), (0x\w+)\): (.*)", entry):
                if int(start, 16) <= address < int(end, 16):
                    return "DW_OP_stack_value" in expression
    return False


def judge(vmlinux: str, symbols: Symbols, function: str, ours: Probes, perfs: Probes) -> list[tuple[str, str]]:
    """Each difference, as its kind and its particulars."""
    if ours and not perfs:
        return [("perf fails, though the function has a symbol", "")]
    differences = []
    for address in sorted(ours.keys() ^ perfs.keys()):
        place = symbols.describe(address)
        if address in perfs and re.fullmatch(rf"{function}\S*\.part\.\d+\S*\+0", place):
            differences.append(("perf also probes a split-off part, and so counts calls twice", place))
        elif address in ours and address in symbols.addresses[function]:
            differences.append(("perf misses a symbol of that name", place))
        else:
            differences.append((f"UNEXPLAINED: only {'sonde' if address in ours else 'perf'} probes", place))
    for address in sorted(ours.keys() & perfs.keys()):
        for name in sorted(ours[address].keys() | perfs[address].keys()):
            mine, theirs = ours[address].get(name, ""), perfs[address].get(name, "")
            particulars = f"{symbols.describe(address)} {name}: sonde '{mine}', perf '{theirs}'"
            if mine == theirs or (not theirs and mine.startswith("\\0")):
                continue
            kind = "UNEXPLAINED: locations differ" if theirs else "perf leaves out a parameter that has a location"
            only_perf_reads_memory = re.search("[(@]", theirs) and not re.search("[(@]", mine)
            if only_perf_reads_memory and is_computed(vmlinux, function, address, name):
                kind = "perf reads memory at what is the value itself"
            differences.append((kind, particulars))
    return differences


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vmlinux")
    parser.add_argument("--sonde", default="sonde")
    parser.add_argument("--perf", default="perf")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    symbols = Symbols(options.vmlinux)
    verdicts: collections.Counter[str] = collections.Counter()
    for function in symbols.draw(options.count, options.seed):
        ours = define(options.sonde, options.vmlinux, symbols, function)
        perfs = define(options.perf, options.vmlinux, symbols, function)
        differences = judge(options.vmlinux, symbols, function, ours, perfs)
        for kind, particulars in differences:
            print(f"{function}: {kind} {particulars}", flush=True)
        verdicts.update({kind for kind, _ in differences} or {"the same" if ours else "both fail"})
    for kind, count in verdicts.most_common():
        print(f"{count:4}  {kind}")
    return int(any(kind.startswith("UNEXPLAINED") for kind in verdicts))


if __name__ == "__main__":
    sys.exit(main())
