#include "capture/heap/heap_encoder.h"

#include "base/byte_writer.h"

namespace sonde::capture {

HeapEncoder::HeapEncoder(const perfdata::EventTable& events, DeepStacks* deep_stacks)
    : events_(events),
      event_(perfdata::HeapEvents::of(events).value().of_view(perfdata::HeapView::allocated)),
      deep_stacks_(deep_stacks) {
  if (deep_stacks) deep_stacks->expect_copies_of(events[event_].attr);
}

void HeapEncoder::keep_pages(const SampledAllocation& allocation, uint64_t sp, image::DeepStack& deep) {
  constexpr size_t page_size = image::stack_page_size, max_threads = 64;
  if (last_pages_.size() == max_threads) last_pages_.clear();
  auto& [last_first, last] = last_pages_[allocation.tid];
  const uint64_t first = sp / page_size;
  deep.pages.emplace_back();  // The sample has that much.
  for (size_t at = page_size - sp % page_size; at < allocation.stack.size(); at += page_size) {
    image::StackPage page{};
    std::ranges::copy(allocation.stack.subspan(at, std::min(page_size, allocation.stack.size() - at)), page.begin());
    const uint64_t earlier = first + deep.pages.size() - last_first;
    if (!deep.pages.emplace_back(deep_stacks_->keep(page, earlier < last.size() ? last[earlier] : nullptr)))
      deep.end = image::DeepStack::End::no_room;
  }
  last_first = first;
  last = deep.pages;
}

void HeapEncoder::add(SampledAllocation allocation) {
  constexpr size_t most_in_record = 56 << 10, most_beside_pages = 16 << 10;
  const uint64_t sp = allocation.registers.get(sampled_stack_pointer).value_or(0);
  const uint64_t pc = allocation.registers.get(sampled_program_counter).value_or(0);
  const bool has_pages = deep_stacks_ && allocation.stack.size() > most_beside_pages;
  if (has_pages || (deep_stacks_ && !allocation.script.frames.empty())) {
    const auto deep = std::make_shared<image::DeepStack>();
    if (has_pages) keep_pages(allocation, sp, *deep);
    deep->script = std::move(allocation.script);
    deep_stacks_->add({allocation.tid, sp, pc, allocation.time, allocation.time}, deep);
  }
  perfdata::Sample sample;
  static_cast<perfdata::Origin&>(sample) = {
      allocation.pid, allocation.tid, allocation.time, events_[event_].ids.front(), 0, 0};
  sample.misc = static_cast<uint16_t>(perfdata::CpuMode::user);
  sample.ip = allocation.caller;
  sample.addr = allocation.address;
  sample.weight = allocation.size;
  sample.period = allocation.period;
  sample.user_registers = allocation.registers;
  sample.user_stack =
      allocation.stack.first(std::min(allocation.stack.size(), has_pages ? image::stack_page_size : most_in_record));
  allocations_ += events_.layout(event_).encode(sample, samples_);
}

void HeapEncoder::move_to(Bytes& out) {
  ByteWriter(out).append(samples_);
  samples_.clear();
  if (releases_.empty()) return;
  const uint64_t time = std::ranges::max(releases_, {}, &perfdata::HeapRelease::time).time;
  perfdata::encode_heap_releases(std::exchange(releases_, {}), {0, 0, time, events_[0].ids.front(), 0, 0},
                                 events_.layout(0), out);
}

}  // namespace sonde::capture
