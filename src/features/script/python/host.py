"""Runs inside sonde: sets up the modules that a script may import, starts the script, and reports its exceptions."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False  # Importing typing would cost every script several milliseconds.
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType, TracebackType
    from typing import Any

script_globals = vars(sys.modules["__main__"])

# As Question in python_script.cpp.
FLAGS, PREEMPT_COUNT, INSTRUCTION, SOURCE_LINE, SOURCE_CODE, SYSCALL_NAMES = range(6)


class SpareModules:
    """Supplies Core and Util where no folder on the path has them, as on a machine without perf."""

    def __init__(self, sources: dict[str, str], ask: Callable[[int], Any]) -> None:
        self.sources = sources
        self.ask = ask

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader) if name in self.sources else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.sources[module.__name__], f"<sonde's {module.__name__}>", "exec"), vars(module))
        if module.__name__ == "Util":
            module._syscall_names.update(self.ask(SYSCALL_NAMES))


def prepare(ask: Callable[[int], Any], settings: dict[str, str], exec_path: bytes, core: str, util: str) -> object:
    """Return the context that handlers get. It holds nothing, as only one sample is in hand at a time."""
    context = object()
    module = sys.modules["perf_trace_context"] = type(sys)("perf_trace_context")
    vars(module).update(
        perf_script_context=context,
        common_flags=lambda context: ask(FLAGS),
        common_pc=lambda context: ask(PREEMPT_COUNT),
        common_lock_depth=lambda context: 0,  # Linux dropped the field in 2.6.39.
        perf_sample_insn=lambda context: ask(INSTRUCTION),
        perf_sample_srcline=lambda context: ask(SOURCE_LINE),
        perf_sample_srccode=lambda context: ask(SOURCE_CODE),
        perf_set_itrace_options=lambda context, options: 1,  # "They are set already": the command line decides.
        perf_config_get=lambda name: settings.get(name.lower()),
    )
    script_globals["perf_script_context"] = context
    os.environb[b"PERF_EXEC_PATH"] = exec_path
    sys.meta_path.append(SpareModules({"Core": core, "Util": util}, ask))
    return context


def run(words: list[bytes]) -> int:
    """Return 0 for a plain script, 1 if it wants tables, and 2 if also that of call paths."""
    sys.argv = [os.fsdecode(word) for word in words]
    path = script_globals["__file__"] = sys.argv[0]
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    with open(path, "rb") as file:
        source = file.read()
    exec(compile(source, path, "exec", dont_inherit=True), script_globals)
    if not script_globals.get("perf_db_export_mode"):
        return 0
    return 2 if script_globals.get("perf_db_export_callchains") else 1


def parameter_count(handler: object) -> int:
    code = getattr(handler, "__code__", None)
    return int(code.co_argcount) - hasattr(handler, "__self__") if code else 0


def explain(error: BaseException, trace: TracebackType | None) -> int:
    """Return the status that sys.exit was given, or -1 for any other exception."""
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return (error.code or 0) & 0xFF
        print(error.code, file=sys.stderr)
        return 1
    if trace and trace.tb_frame.f_globals is globals():
        trace = trace.tb_next
    sys.excepthook(type(error), error.with_traceback(trace), trace)
    return -1
