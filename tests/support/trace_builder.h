// Makes up recordings that hold a hardware trace. Their clock ticks once a nanosecond.
#pragma once
#include "support/recording_builder.h"

namespace sonde::testing {

class TraceBuilder : public RecordingBuilder {
 public:
  // Each traces every CPU's user code.
  static TraceBuilder intel_pt(bool in_snapshots = false);
  static TraceBuilder arm_spe();
  static TraceBuilder coresight();  // Its one tracer has the id 0x10.

  TraceBuilder& runs(uint64_t time, int32_t pid, uint32_t cpu);
  // Announces the first bytes of a CPU's trace.
  TraceBuilder& stretch(uint64_t time, int32_t pid, uint32_t cpu, uint64_t size, uint64_t flags);
  // Goes on where that CPU's last piece ended.
  TraceBuilder& piece(uint32_t cpu, ByteSpan packets);

 private:
  TraceBuilder(const std::string& pmu, uint64_t config, const std::vector<uint64_t>& info);

  std::map<uint32_t, uint64_t> positions_;
};

}  // namespace sonde::testing
