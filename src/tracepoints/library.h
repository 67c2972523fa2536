// libtraceevent, which trusts its input and whose parser has global state. Only this folder includes this header.
#pragma once
#include <memory>

#include <traceevent/event-parse.h>

#include "tracepoints/formats.h"

namespace sonde::tracepoints {

// No field reaches further than this into a sample, and no count is larger.
constexpr uint32_t sample_reach = 1 << 16;

// For one thread at a time. Any number of them may work at once.
class Library {
 public:
  explicit Library(const perfdata::TracingData& machine);
  tep_handle* handle() const { return handle_.get(); }

  // Null if not even the fields can be read. A damaged format can crash this: see Formats.
  tep_event* parse(const perfdata::FormatFile& format);

 private:
  std::unique_ptr<tep_handle, void (*)(tep_handle*)> handle_;
};

// What a sample must satisfy for the library to print it safely, or nothing if no such limits can be given.
std::optional<std::vector<FieldLimit>> limits_for_printing(const tep_event& event, const Tracepoint& tracepoint);

}  // namespace sonde::tracepoints
