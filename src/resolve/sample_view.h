// A sample with its thread and frames, and the one loop by which every profile gets them.
#pragma once
#include "resolve/recording.h"
#include "resolve/sample_filter.h"

namespace sonde::resolve {

// Valid during one visit. Frames are resolved only when asked for.
struct SampleView {
  FrameId sampled_frame() const { return worker.resolver.sampled_frame(sample); }
  perfdata::Branch branch_at(size_t number) const {
    return number < sample.branches.size() ? sample.branches[number] : perfdata::Branch();
  }
  perfdata::Branch branch() const { return branch_at(branch_number); }
  perfdata::Branch next_branch() const { return branch_at(branch_number - 1); }  // If it is recorded.
  // Whether the code ran straight from `branch` to `next_branch`, in a known number of cycles.
  bool has_timed_block() const {
    constexpr uint64_t longest_block = 16 << 10;  // Branches further apart have lost others between them.
    return next_branch().cycles > 0 && branch().to != 0 && next_branch().from - branch().to <= longest_block;
  }

  const perfdata::Sample& sample;  // Its time, CPU and period, among others.
  uint32_t event;
  const Thread& thread;
  Worker& worker;
  std::span<const FrameId> stack;   // The innermost first. Whoever needs it fills it in.
  size_t branch_number = SIZE_MAX;  // For those who count each branch of a sample. The latest is 0.
};

// Visits the samples that are in the filter's span of time and on its CPUs. They come in small groups, whose waits for
// memory overlap, and `end_group()` follows each.
template <typename Visit, typename EndGroup>
void for_each_sample_view(Records records, Worker& worker, const SampleFilter& filter, Lookahead::Reach reach,
                          Visit visit, EndGroup end_group) {
  worker.lookahead.for_each_group(records, reach, [&](Records group) {
    for (const perfdata::OrderedRecord& record : group) {
      worker.decoder.for_each_sample(record, [&](uint32_t event, const perfdata::Sample& whole) {
        filter.for_part_in_scope(event, whole, [&](const perfdata::Sample& sample) {
          SampleView view{sample, event, worker.resolver.enter(sample.pid, sample.tid, record.order), worker};
          visit(view);
        });
      });
    }
    end_group();
  });
}

}  // namespace sonde::resolve
