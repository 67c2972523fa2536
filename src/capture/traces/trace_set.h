// The hardware trace of a session: an area beside each ring, and what a decoder must know of the CPU.
#pragma once
#include "capture/rings/ring.h"
#include "capture/traces/trace_area.h"

namespace sonde::capture {

class TraceSet {
 public:
  // Empty if no event writes a trace. Without `bytes`, the areas are as large as may be locked, up to 4 MB.
  static Result<TraceSet> map(kernel::Kernel& kernel, const events::OpenedEvents& events, const Rings& rings,
                              std::optional<size_t> bytes, bool takes_snapshots);

  bool empty() const { return areas_.empty(); }
  const Bytes& description() const { return description_; }  // Records that go before the first piece.
  // The kernel stops an event whose area is full, so `is_sampling` starts those again that have room now.
  Result<> move_to(perfdata::Writer& writer, kernel::Kernel& kernel, bool is_sampling) const;

 private:
  std::vector<std::unique_ptr<TraceArea>> areas_;
  Bytes description_;
};

}  // namespace sonde::capture
