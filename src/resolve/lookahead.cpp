#include "resolve/lookahead.h"

#include "resolve/call_chain.h"

namespace sonde::resolve {

// Going through the stacks twice pays only while many frames are new, as they are among short-lived processes.
void Lookahead::prepare(Records group, Reach reach) {
  const uint64_t misses = resolver_.misses() - std::exchange(earlier_misses_, resolver_.misses());
  frames_.clear();
  if (misses < group_size / 4) return prefetch_sampled_frames(group);
  resolve(group, reach);
}

std::span<const FrameId> Lookahead::resolve(Records records, Reach reach) {
  frames_.clear();
  expected_.clear();
  for (const perfdata::OrderedRecord& record : records) expect_frames(record, reach);
  resolver_.resolve_ahead(expected_, frames_);
  return frames_;
}

// The sampled address is the first field, or follows the id. A wrong guess costs nothing but the fetch.
void Lookahead::prefetch_sampled_frames(Records group) const {
  const size_t offset = events_[0].attr.samples(perfdata::sample_field::identifier) ? 8 : 0;
  for (const perfdata::OrderedRecord& record : group) {
    const ByteSpan body = record.record.body();
    if (body.size() >= offset + 8) resolver_.prefetch(load<RuntimeAddress>(body.data() + offset));
  }
}

void Lookahead::expect_frames(const perfdata::OrderedRecord& record, Reach reach) {
  if (record.record.type() != perfdata::RecordType::sample || record.event >= events_.size()) return;
  sample_.callchain = {};
  if (!events_.layout(record.event).decode(record.record, sample_)) return;
  const auto expect = [&](RuntimeAddress address, perfdata::CpuMode mode, bool is_return) {
    resolver_.prefetch(address);
    expected_.push_back({sample_.pid, sample_.tid, record.order, address, mode, is_return});
  };
  if (reach == Reach::whole_stack && !sample_.callchain.empty()) {
    for_each_chain_address(sample_.callchain, SIZE_MAX, expect);
  } else {
    expect(RuntimeAddress{sample_.ip}, sample_.cpu_mode(), false);
  }
}

}  // namespace sonde::resolve
