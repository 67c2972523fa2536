"""The ready queries, whose SQL is the same for both engines, and the text of their answers."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .recordings import FleetError
from .store import Engine, Parameters, Row

FOLDER = Path(__file__).resolve().parent.parent / "queries"
WAITS = "offcpu-time"


def run_query(engine: Engine, name: str, parameters: Parameters) -> Iterator[Row]:
    selected, query = ((FOLDER / f"{each}.sql").read_text() for each in ("selected", name))
    joined, count = re.subn(r"^WITH ", ", ", query, count=1, flags=re.MULTILINE)
    return engine.query(f"WITH selected AS (\n{selected})\n{joined if count else query}", parameters)


def choose_event(engine: Engine, parameters: Parameters, versions: list[str]) -> str:
    """Periods of different events cannot be added, so a query is about one: the most sampled, unless one is named."""
    totals = list(run_query(engine, "totals", parameters))
    if not totals:
        raise FleetError("no sample is selected\n  'sonde-fleet totals STORE' shows what there is")
    samples: Counter[str] = Counter()
    events_of: defaultdict[str, set[str]] = defaultdict(set)
    for row in totals:
        events_of[row["version"]].add(row["event"])
        if not versions or row["version"] in versions:
            samples[row["event"]] += row["samples"]
    for version in versions:
        if version not in events_of:
            known = ", ".join(sorted(events_of))
            raise FleetError(f"version '{version}' has no such samples\n  those that have are {known}")
    # The waits are not compared in place of running that cannot be.
    shared = [name for name in sorted(samples) if all(name in events_of[version] for version in versions)]
    if not shared or (shared == [WAITS] and len(samples) > 1):
        each = "; ".join(f"{version} has {', '.join(sorted(events_of[version]))}" for version in versions)
        remedy = "record both with the same event and privileges"
        raise FleetError(f"the versions were not measured alike: {each}\n  {remedy}")
    event = max(shared, key=lambda name: (name != WAITS, samples[name]))
    if len(samples) > 1:
        others = ", ".join(sorted(set(samples) - {event}))
        print(printable(f"sonde-fleet: showing {event}; --event chooses from {others}"), file=sys.stderr)
    return str(parameters["event"] or event)


def printable(text: str) -> str:
    """Names come from recordings, and must not drive a terminal or break a line."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda control: f"\\x{ord(control[0]):02x}", text)


def cell_text(column: str, value: Any) -> str:
    if isinstance(value, bool):
        return "~" if value else ""
    if isinstance(value, float):
        return f"{value:+.2f}%" if column == "delta" else f"{value:.2f}%"
    return printable(str(value))


def table_lines(rows: list[Row]) -> Iterator[str]:
    if not rows:
        return
    lines = [list(rows[0])] + [[cell_text(column, value) for column, value in row.items()] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pads = [str.ljust if isinstance(value, str) else str.rjust for value in rows[0].values()]
    for line in lines:
        yield "  ".join(pad(cell, width) for pad, cell, width in zip(pads, line, widths, strict=True)).rstrip()


def folded_lines(rows: Iterable[Row]) -> Iterator[str]:
    """A name must not read as two frames, as a second count or as the start of a comment."""
    for row in rows:
        frames = (printable(frame).replace(";", ":") for frame in row["stack"])
        names = (re.sub(r" ([0-9.][0-9.eE+]* *)$", r"_\1", frame) for frame in frames)
        yield re.sub(r"^ *#( |$)", "#_", ";".join(names)) + f" {row['period']}"
