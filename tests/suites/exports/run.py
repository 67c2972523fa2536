#!/usr/bin/env python3
"""Load each export of one real recording in the program that it is for, and compare what that shows with `report`.

Needs g++, Chromium, npm and micromamba. The consumers are installed under $SONDE_CONSUMERS_DIR on first use.
"""

from __future__ import annotations

import base64
import html
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROFILER = str(Path(os.environ["PROFILER"]).resolve())
TOOLS = Path(os.environ.get("SONDE_CONSUMERS_DIR", "/var/tmp/sonde-consumers"))
ENVIRONMENT = os.environ | {"PATH": f"{TOOLS}/bin:{os.environ['PATH']}", "GOTOOLCHAIN": "local"}
CHROMIUM_FLAGS = """--headless --enable-unsafe-swiftshader --disable-quic --no-first-run --disable-background-networking
                    --disable-component-update --disable-sync --user-data-dir=browser --log-level=3
                    --virtual-time-budget=20000 --dump-dom"""
FLAT = "report -i perf.data --stdio --no-children -g none -F sample,sym"
HOT = "operator<<(Sink&, long)"
PROGRAM = """
struct Sink { volatile long sum; };
static inline __attribute__((always_inline)) void mix(Sink& sink, long i) { sink.sum = sink.sum * 3 + i; }
__attribute__((noipa)) void operator<<(Sink& sink, long count) { while (count--) mix(sink, count); }
int main() { Sink sink{}; sink << 100000000; }
"""


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, env=ENVIRONMENT, text=True, stdin=subprocess.DEVNULL, timeout=900)


def export(name: str, *options: str) -> str:
    run(PROFILER, "export", "-q", "-i", "perf.data", "-o", name, *options)
    return name


def expect(text: str, *patterns: str) -> None:
    for pattern in patterns:
        if not re.search(pattern, text, re.M):
            sys.exit(f"FAIL: nothing matches {pattern!r} in:\n{text[:4000]}")


def install() -> None:
    if not (TOOLS / "bin/duckdb").exists():
        run("micromamba", "create", "-qy", "-p", TOOLS, "-c", "conda-forge", "go-nocgo", "duckdb-cli", "nodejs=24")
    if not (TOOLS / "web/node_modules/speedscope").exists():
        run("npm", "install", "--prefix", TOOLS / "web", "speedscope@1.25.0", "@firefox-devtools/profiler-cli@0.10.0")


def check_pprof(samples: int, hot: int, build_id: str) -> None:
    pprof = ["go", "tool", "pprof", "-sample_index=samples"]
    file = export("out.pprof", "--label", "service=shop")
    expect(run(*pprof, "-top", "-noinlines", file), rf"of {samples} total", rf"^ +{hot} .* {re.escape(HOT)}$", build_id)
    expect(run(*pprof, "-top", "-lines", file), r"mix.* \S*hot.cpp:3 \(inline\)")
    expect(run(*pprof, "-tags", file), rf"service: Total {samples}", "shop")


def check_duckdb(samples: int, hot: int) -> None:
    query = f"""SELECT sum(samples), min(labels.service),
                sum(samples) FILTER (list_filter(stack, lambda f: f.inlined IS NULL)[-1].function = '{HOT}')
                FROM read_json('{export("out.jsonl", "--label", "service=shop")}')"""
    expect(run("duckdb", "-csv", "-noheader", "-c", query), f"^{samples},shop,{hot}$")


def speedscope_table(name: str, content: bytes) -> str:
    """Its graphs are drawn on a canvas, but its sandwich view lists the functions as text."""
    Path("load.js").write_text(f'speedscope.loadFileFromBase64("{name}", "{base64.b64encode(content).decode()}")')
    page = f"file://{TOOLS}/web/node_modules/speedscope/dist/release/index.html"
    flags = CHROMIUM_FLAGS.split() + (["--no-sandbox"] if os.geteuid() == 0 else [])
    shown = run("chromium", *flags, f"{page}#localProfilePath={Path.cwd()}/load.js&view=sandwich")
    return html.unescape(re.sub("<[^>]*>", " ", shown))


def check_speedscope() -> None:
    table = speedscope_table("out.speedscope.json", Path(export("out.speedscope.json")).read_bytes())
    expect(table, re.escape(HOT), r"\d+(\.\d+)?ms", r"\bmain\b")

    # From the text of `script`, it must make the same table as from perf's. The two differ on purpose in inlines.
    newest_perf = run(Path(__file__).resolve().parents[3] / "scripts/newest-perf").strip()
    ours, perfs = (
        speedscope_table("out.txt", run(tool, "script", "--no-inline", "-i", "perf.data").encode())
        for tool in (PROFILER, newest_perf)
    )
    expect(ours, re.escape(HOT), r"\bmain\b")
    times: list[str] = re.findall(r"[\d.]+m?s +\([\d.]+%\)", perfs)[:6] or ["perf's table has no times"]
    expect(ours, *(re.escape(time) for time in times))


def check_firefox(samples: int) -> None:
    tool = TOOLS / "web/node_modules/.bin/profiler-cli"
    ENVIRONMENT["PROFILER_CLI_SESSION_DIR"] = str(Path.cwd() / "sessions")
    # `load` gives up on its daemon after half a second, and on a busy machine the daemon is ready later.
    subprocess.run([tool, "load", export("out.firefox.json"), "--session", "s"], env=ENVIRONMENT, check=False)
    try:
        for _ in range(60):
            query: list[str | Path] = [tool, "thread", "samples", "--thread", "t-0", "--session", "s"]
            shown = subprocess.run(query, env=ENVIRONMENT, text=True, capture_output=True, check=False)
            if shown.returncode == 0:
                break
            time.sleep(1)
        expect(shown.stdout + shown.stderr, re.escape(HOT), rf"\b{samples}\b")
    finally:
        run(tool, "stop", "s")


def main() -> None:
    install()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        ENVIRONMENT["HOME"], ENVIRONMENT["GOCACHE"] = folder, str(TOOLS / "go-cache")
        Path("hot.cpp").write_text(PROGRAM)
        run("/usr/bin/g++", "-O2", "-g", "hot.cpp", "-o", "hot")
        run(PROFILER, "record", "-q", "-g", "-e", "cpu-clock:u", "-o", "perf.data", "./hot")
        report = run(PROFILER, *FLAT.split())
        rows = [(name.strip(), int(count)) for count, name in re.findall(r"^ +(\d+) +\[.\] (.*)", report, re.M)]
        samples, hot = sum(count for _, count in rows), dict(rows)[HOT]
        build_id = re.findall(r"^(\w+) .*/hot$", run(PROFILER, "buildid-list", "-i", "perf.data"), re.M)[0]
        check_duckdb(samples, hot)
        print("ok: DuckDB", flush=True)
        check_firefox(samples)
        print("ok: the Firefox Profiler", flush=True)
        check_speedscope()
        print("ok: speedscope", flush=True)
        check_pprof(samples, hot, build_id)
        print("ok: pprof")


if __name__ == "__main__":
    main()
