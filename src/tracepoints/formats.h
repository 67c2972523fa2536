// The tracepoints that a recording describes. Once made, safe across threads.
#pragma once
#include <map>

#include "base/notes.h"
#include "perfdata/tracing_data.h"
#include "tracepoints/field.h"

namespace sonde::tracepoints {

// A field that the print format uses as a divisor, a count or a width.
struct FieldLimit {
  size_t field = 0;
  uint64_t least = 0;
  uint64_t most = UINT64_MAX;
};

struct Tracepoint {
  std::string name;           // Such as "sched:sched_switch".
  std::vector<Field> fields;  // Without the common ones.
  std::optional<Field> task;  // common_pid: the running thread, by its id in the machine's first pid namespace.
  perfdata::FormatFile format;
  bool has_safe_format = false;  // Whether libtraceevent may print its samples that keep within `limits`.
  std::vector<FieldLimit> limits;

  const Field* field(std::string_view field_name) const;
};

class Formats {
 public:
  Formats() = default;
  // From the tracing-data feature, which may be empty. Damage costs fields or their layout, with a warning.
  Formats(ByteSpan feature, Notes& notes);

  const Tracepoint* find(uint64_t id) const;  // By an attr's `config`. Null if there is none.
  const perfdata::TracingData& machine() const { return machine_; }

 private:
  perfdata::TracingData machine_;
  std::map<uint64_t, Tracepoint> by_id_;
};

}  // namespace sonde::tracepoints
