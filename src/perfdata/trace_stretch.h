// The AUX record, by which the kernel announces a stretch of a hardware trace.
#pragma once
#include "perfdata/record.h"

namespace sonde::perfdata {

struct TraceStretch {
  uint64_t position;  // In all that the buffer ever held.
  uint64_t size;
  uint64_t flags;

  bool is_cut() const { return (flags & 1) != 0; }           // The buffer was full, and what came next is lost.
  bool is_unframed() const { return (flags & 0x100) != 0; }  // CoreSight's packets, as one CPU wrote them.
};

inline std::optional<TraceStretch> decode_trace_stretch(Record record) {
  if (record.type() != RecordType::aux || record.body().size() < sizeof(TraceStretch)) return std::nullopt;
  return load<TraceStretch>(record.body().data());
}

}  // namespace sonde::perfdata
