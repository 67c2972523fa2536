"""What scripts import as Core: nested dicts, and the names of the values of tracepoints' fields."""

from __future__ import annotations

from collections import defaultdict
from typing import Any


def autodict() -> defaultdict[Any, Any]:
    """Return a dict that makes another for each key that it lacks."""
    return defaultdict(autodict)


_separators: dict[tuple[str, str], str] = {}
_flags: defaultdict[tuple[str, str], dict[int, str]] = defaultdict(dict)
_symbols: defaultdict[tuple[str, str], dict[int, str]] = defaultdict(dict)


def define_flag_field(event_name: str, field_name: str, delim: str) -> None:
    _separators[event_name, field_name] = f" {delim} " if delim else ""


def define_flag_value(event_name: str, field_name: str, value: int, field_str: str) -> None:
    _flags[event_name, field_name][value] = field_str


def define_symbolic_field(event_name: str, field_name: str) -> None:
    _symbols.setdefault((event_name, field_name), {})


def define_symbolic_value(event_name: str, field_name: str, value: int, field_str: str) -> None:
    _symbols[event_name, field_name][value] = field_str


def _spell(value: int, names: dict[int, str], separator: str) -> str:
    if value == 0:
        return names.get(0, "")
    found = []
    for bits, name in sorted(names.items()):
        if bits and value & bits == bits:
            found.append(name)
            value ^= bits
    return separator.join(found)


def flag_str(event_name: str, field_name: str, value: int) -> str:
    return _spell(value, _flags[event_name, field_name], _separators.get((event_name, field_name), ""))


def symbol_str(event_name: str, field_name: str, value: int) -> str:
    return _symbols[event_name, field_name].get(value, "")


def trace_flag_str(value: int) -> str:
    """Spell what common_flags returns."""
    names = {0: "NONE", 1: "IRQS_OFF", 2: "IRQS_NOSUPPORT", 4: "NEED_RESCHED", 8: "HARDIRQ", 16: "SOFTIRQ"}
    return _spell(value, names, " | ")


def taskState(state: int) -> str:
    return {0: "R", 1: "S", 2: "D", 64: "DEAD"}.get(state, "Unknown")


class EventHeaders:
    """The arguments that all handlers share."""

    def __init__(self, cpu: int, secs: int, nsecs: int, pid: int, comm: str, callchain: list[Any]) -> None:
        self.cpu, self.secs, self.nsecs = cpu, secs, nsecs
        self.pid, self.comm, self.callchain = pid, comm, callchain

    def ts(self) -> int:
        return self.secs * 10**9 + self.nsecs

    def ts_format(self) -> str:
        return f"{self.secs}.{self.nsecs // 1000}"
