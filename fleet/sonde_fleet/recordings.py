"""From one recording to its rows, by `sonde export`. This is the part that runs on Spark's executors."""

import fnmatch
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

# sonde reads what it can of such a file, and warns. Storing that part would count it twice once the file is whole.
INCOMPLETE = re.compile(r" is (incomplete|cut short or damaged|damaged at byte)")


class FleetError(Exception):
    """Says what failed, why, and what to do."""


@dataclass(frozen=True)
class Settings:
    source: str
    sonde: str
    pattern: str
    timeout: float
    service: str | None
    version: str | None

    def accepts(self, relative: str) -> bool:
        """Names that start with a dot or an underscore are drafts and bookkeeping, as in Hadoop."""
        parts = relative.split("/")
        return not any(part.startswith((".", "_")) for part in parts) and fnmatch.fnmatchcase(parts[-1], self.pattern)

    def labels(self, relative: str) -> dict[str, str]:
        """Folders give what the options do not: SERVICE/VERSION/FILE."""
        folders = iter(as_text(relative).split("/")[:-1])
        return {
            "service": self.service or next(folders, "") or "unknown",
            "version": self.version or next(folders, "") or "unknown",
        }


@dataclass
class Entry:
    """A row of `recordings`."""

    path: str
    size: int
    modified: int  # Milliseconds since 1970, like `seen`.
    recording: str = ""  # The SHA-256 of the file.
    status: str = "ok"
    samples: int = 0
    message: str = ""
    seen: int = field(default_factory=lambda: time.time_ns() // 1_000_000)

    def outcome(self) -> tuple[int, int, str, str]:
        return self.size, self.modified, self.recording, self.status


@dataclass(frozen=True)
class Source:
    file: str  # Where this machine can read it.
    relative: str
    entry: Entry


def as_text(name: str) -> str:
    """A file name need not be UTF-8, but a Parquet string must."""
    return os.fsencode(name).decode(errors="backslashreplace")


def list_folder(folder: Path, settings: Settings) -> Iterator[Source]:
    def refuse(error: OSError) -> None:
        raise FleetError(f"cannot list {error.filename}: {error.strerror}\n  name a folder of recordings")

    for parent, _, names in os.walk(folder.resolve(), onerror=refuse):
        for file in (Path(parent, name) for name in names):
            relative = file.relative_to(folder.resolve()).as_posix()
            try:
                status = file.stat()
            except FileNotFoundError:  # Rotated away since it was listed.
                continue
            if settings.accepts(relative) and file.is_file():
                entry = Entry(as_text(str(file)), status.st_size, status.st_mtime_ns // 1_000_000)
                yield Source(str(file), relative, entry)


def sample_row(line: bytes, common: dict[str, str]) -> dict[str, Any]:
    row = json.loads(line)
    if not 0 <= row["period"] < 2**63:
        raise ValueError(f"a sum of periods is {row['period']}")
    return {
        **common,
        **{key: row[key] for key in ("host", "time", "event", "unit", "comm", "pid", "tid", "samples", "period")},
        "day": datetime.fromtimestamp(row["time"], UTC).date().isoformat(),
        "function": row["function"],
        "dso": row["dso"],
        "stack": [frame["function"] for frame in row["stack"]],
    }


def export(source: Source, settings: Settings, rows: IO[str]) -> Entry:
    """Writes a line of JSON for each row. Those of a recording that turns out damaged must be thrown away."""
    if not shutil.which(settings.sonde):
        raise FleetError(f"cannot run {settings.sonde} on {os.uname().nodename}\n  name the program with --sonde")
    entry = source.entry
    command = [settings.sonde, "export", "--force", "--format", "jsonl", "-i", source.file]
    with tempfile.TemporaryFile() as exported:
        try:
            with open(source.file, "rb") as file:
                entry.recording = hashlib.file_digest(file, "sha256").hexdigest()
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, stdout=exported, stderr=subprocess.PIPE, timeout=settings.timeout
            )
            if os.path.getsize(source.file) != entry.size:
                return damaged(entry, "it is still being written")
        except (FileNotFoundError, PermissionError) as error:
            return damaged(entry, error.strerror)
        except subprocess.TimeoutExpired:
            return damaged(entry, f"sonde export took more than {settings.timeout:g} s; see --timeout")
        said = done.stderr.decode(errors="replace").replace(source.file, "the file")
        entry.message = " ".join(said.split())[:2000]
        if done.returncode == 129:
            raise FleetError(f"{settings.sonde} does not take the command 'export --format jsonl'\n  {entry.message}")
        if done.returncode != 0 or INCOMPLETE.search(said):
            return damaged(entry, entry.message or f"sonde export ended with status {done.returncode}")

        exported.seek(0)
        common = {"recording": entry.recording, **settings.labels(source.relative)}
        try:
            for line in exported:
                row = sample_row(line, common)
                entry.samples += row["samples"]
                rows.write(json.dumps(row) + "\n")
        except (ValueError, OverflowError) as error:
            return damaged(entry, f"its figures make no sense: {error}")
    return entry


def damaged(entry: Entry, reason: str) -> Entry:
    entry.status, entry.samples, entry.message = "damaged", 0, reason
    return entry
