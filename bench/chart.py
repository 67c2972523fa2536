#!/usr/bin/env python3
"""Turn the results of `compare.py --json` into a chart, and print them as the table of docs/performance.md."""

from __future__ import annotations

import argparse
import json
import math
from pathlib import Path
from typing import Any

TARGETS = {
    "fp-flat": 15,
    "fp-graph": 80,
    "fp-graph-noinline": 50,
    "fp-script": 12,
    "fp-script-noinline": 8,
    "fp-annotate": 6,
    "dwarf-flat": 5,
    "dwarf-graph": 50,
    "dwarf-srcline": 8,
    "dwarf-script": 35,
    "dwarf-script-noinline": 8,
    "build-flat": 7,
    "build-graph": 25,
    "build-script": 12,
    "stat-true": 3,
    "record-true": 20,
}
LEFT, TOP, DECADE, ROW = 160, 40, 210, 22
GRID = (1, 3, 10, 30, 100, 300)


def place_of(ratio: float) -> float:
    return round(LEFT + DECADE * math.log10(max(ratio, 1)), 1)


def draw(ratios: dict[str, float]) -> str:
    width, bottom = place_of(max(*ratios.values(), GRID[-1])) + 50, TOP + ROW * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 28}" font-family="sans-serif"'
        ' font-size="12"><rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{LEFT}" y="22" font-size="14">Times as fast as perf, on a log scale. Ticks mark the targets.</text>',
    ]
    for mark in GRID:
        parts.append(f'<path d="M{place_of(mark)} {TOP}V{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{place_of(mark)}" y="{bottom + 16}" text-anchor="middle">{mark}</text>')
    for row, (name, ratio) in enumerate(ratios.items()):
        y, end, target = TOP + ROW * row, place_of(ratio), place_of(TARGETS[name])
        colour = "#3572a5" if ratio >= TARGETS[name] else "#d9822b"
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 15}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{y + 4}" width="{end - LEFT:.1f}" height="14" fill="{colour}"/>',
            f'<path d="M{target} {y + 1}v20" stroke="#000" stroke-width="2"/>',
            f'<text x="{max(end, target) + 6:.1f}" y="{y + 15}">{ratio:.1f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


def print_table(first: dict[str, Any], repeated: dict[str, Any]) -> None:
    print("| job | perf, s | first, s | times as fast | target | repeated, s | times as fast | MB | perf, MB |")
    print("|---" + "|--:" * 8 + "|")
    for name, job in first.items():
        tool, peer, again = job["tool"], job["peer"], repeated[name]
        times = f"{peer['wall']:.3g} | {tool['wall']:.3g} | {job['wall_ratio']:.1f} | {TARGETS[name]}"
        later = f"{again['tool']['wall']:.3g} | {again['wall_ratio']:.1f}"
        print(f"| {name} | {times} | {later} | {tool['peak_mb']:.0f} | {peer['peak_mb']:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=Path, help="the results of a plain run")
    parser.add_argument("repeated", type=Path, help="those with --keep-home")
    parser.add_argument("chart", type=Path, help="the SVG file to write, of the first")
    args = parser.parse_args()
    first, repeated = (json.loads(path.read_bytes())["jobs"] for path in (args.first, args.repeated))
    if unfit := [name for name, job in (*first.items(), *repeated.items()) if job["problems"] or job["peer"]["cached"]]:
        parser.error(f"wrong or cached results are not for publishing: {', '.join(unfit)}")
    args.chart.write_text(draw({name: job["wall_ratio"] for name, job in first.items()}))
    print_table(first, repeated)


if __name__ == "__main__":
    main()
