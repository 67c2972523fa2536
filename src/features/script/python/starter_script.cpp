#include "features/script/python/starter_script.h"

#include <set>

#include <fmt/format.h>

#include "base/text.h"
#include "features/script/python/script_input.h"
#include "tracepoints/value_names.h"

namespace sonde::features {
namespace {

constexpr std::string_view starter_opening =
    R"("""Handlers for a recording's events. Run this with: sonde script -s FILE"""

import os
import sys
from typing import Any

sys.path.append(os.environ["PERF_EXEC_PATH"] + "/scripts/python/Perf-Trace-Util/lib/Perf/Trace")

from Core import *
from perf_trace_context import *


def trace_begin() -> None:
    print("in trace_begin")


def trace_end() -> None:
    print("in trace_end")


def show(event: str, cpu: int, secs: int, nsecs: int, pid: int, comm: str, chain: list, fields: dict) -> None:
    values = ", ".join(f"{name}={value}" for name, value in fields.items())
    print(f"{event:<20} {cpu:5} {secs:05}.{nsecs:09} {pid:8} {comm:<20} {values}")
    for frame in chain:
        print(f"\t[{frame['ip']:x}] {frame['sym']['name'] if 'sym' in frame else ''}")


def trace_unhandled(event_name: str, context: Any, event_fields_dict: dict, perf_sample_dict: dict) -> None:
    """Gets the tracepoints that have no handler of their own."""
    print(event_name, event_fields_dict)
)";

constexpr std::string_view starter_sample_handler = R"(

def process_event(param_dict: dict) -> None:
    """Gets the samples of events that are not tracepoints."""
    sample = param_dict["sample"]
    secs, nsecs = divmod(sample["time"], 10**9)
    fields = {"param_dict": {name: param_dict.get(name) for name in ("symbol", "dso")}, "period": sample["period"]}
    cpu = sample["cpu"] if sample["cpu"] < 2**31 else -1
    show(param_dict["ev_name"], cpu, secs, nsecs, sample["tid"], param_dict["comm"], param_dict["callchain"], fields)
)";

// Names come from the recording, so nothing but these may get into the script.
bool is_python_name(std::string_view name) {
  const auto is_plain = [](char c) { return c == '_' || (c > 0 && isalnum(c)); };
  return !name.empty() && !isdigit(static_cast<unsigned char>(name.front())) && std::ranges::all_of(name, is_plain);
}

void write_starter_handler(Output& out, const tracepoints::Tracepoint& tracepoint,
                           std::span<const tracepoints::ValueNames> tables) {
  constexpr std::string_view reserved =
      "False None True and as assert async await break class continue def del elif else except finally for from global "
      "if import in is lambda nonlocal not or pass raise return try while with yield __debug__ event_name context "
      "common_cpu common_secs common_nsecs common_pid common_comm common_callchain perf_sample_dict show flag_str "
      "symbol_str";
  std::set<std::string> taken;
  for (const std::string_view word : split_list(reserved, ' ')) taken.emplace(word);
  std::string parameters, shown;
  for (const tracepoints::Field& field : tracepoint.fields) {
    const std::string name = is_python_name(field.name) ? field.name : "field";
    std::string parameter = name;
    while (!taken.insert(parameter).second) parameter += '_';
    parameters += fmt::format("    {}: {},\n", parameter, field.is_text ? "str" : field.is_array ? "bytearray" : "int");
    const auto table = std::ranges::find(tables, name, &tracepoints::ValueNames::field);
    const std::string text =
        table == tables.end() || field.is_array
            ? parameter
            : fmt::format("{}(event_name, \"{}\", {})", table->are_flags ? "flag_str" : "symbol_str", name, parameter);
    shown += fmt::format("        \"{}\": {},\n", name, text);
  }
  out.print(
      "\n\ndef {}(\n    event_name: str, context: Any, common_cpu: int, common_secs: int, common_nsecs: int,\n"
      "    common_pid: int, common_comm: str, common_callchain: list,\n{}    perf_sample_dict: dict,\n) -> None:\n"
      "    show(event_name, common_cpu, common_secs, common_nsecs, common_pid, common_comm, common_callchain, {{\n"
      "{}    }})\n",
      handler_name(tracepoint), parameters, shown);
}

}  // namespace

void write_starter_script(Output& out, const perfdata::Metadata& metadata, Notes& notes) {
  const tracepoints::Formats formats(metadata.features.bytes(perfdata::Feature::tracing_data), notes);
  out.write(starter_opening);
  std::set<std::string> written;
  bool has_other_events = false;
  for (const perfdata::Event& event : metadata.events.all()) {
    const bool is_tracepoint = event.attr.type == perfdata::event_type::tracepoint;
    has_other_events |= !is_tracepoint && !event.attr.is_dummy();
    const tracepoints::Tracepoint* tracepoint = is_tracepoint ? formats.find(event.attr.config) : nullptr;
    if (!tracepoint || !is_python_name(handler_name(*tracepoint)) || !written.insert(tracepoint->name).second) continue;
    write_starter_handler(out, *tracepoint, find_value_names(*tracepoint, formats.machine()));
  }
  if (has_other_events) out.write(starter_sample_handler);
}

}  // namespace sonde::features
