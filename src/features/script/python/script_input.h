// What a script's samples come from.
#pragma once
#include "resolve/recording.h"
#include "store/source_files.h"
#include "tracepoints/formats.h"

namespace sonde::features {

struct ScriptInput {
  const resolve::Recording& recording;
  const tracepoints::Formats& formats;
  const store::SourceFiles& sources;
  size_t max_stack;
  bool inlines;
};

// "sched__sched_switch" for "sched:sched_switch".
inline std::string handler_name(const tracepoints::Tracepoint& tracepoint) {
  std::string name = tracepoint.name;
  return name.replace(tracepoint.format.system.size(), 1, "__");
}

}  // namespace sonde::features
