#include "itrace/control_flow.h"

#include <linux/perf_event.h>

#include "itrace/branch_note.h"

namespace sonde::itrace {

FlowEvents::FlowEvents(const Choice& chosen, SampleWriter& samples) : choice(chosen), writer(samples) {
  namespace field = perfdata::sample_field;
  if (choice.has('c')) wanted_flags |= branch_flag::call | branch_flag::async | branch_flag::trace_end;
  if (choice.has('r')) wanted_flags |= branch_flag::back | branch_flag::trace_begin;
  if (choice.has('b') && wanted_flags == 0) wanted_flags = branch_flag::branch;
  if (wanted_flags != 0) {
    branches = writer.add_event(
        {.config = PERF_COUNT_HW_BRANCH_INSTRUCTIONS, .sample_period = 1, .sample_type = field::addr | field::raw});
  }
  if (!choice.has('i')) return;
  perfdata::Attr attr{.config = PERF_COUNT_HW_INSTRUCTIONS, .sample_period = std::max<uint64_t>(choice.period, 1)};
  if (choice.stack_depth > 0) attr.sample_type |= field::callchain;
  if (choice.last_branches > 0) {
    attr.sample_type |= field::branch_stack;
    attr.branch_sample_type = perfdata::branch_kind::any;
  }
  instructions = writer.add_event(attr);
}

ControlFlow::ControlFlow(std::shared_ptr<FlowEvents> events, uint32_t cpu)
    : events_(std::move(events)), history_(&events_->threads[perfdata::no_task]) {
  sample_.cpu = cpu;
}

void ControlFlow::place(TracedThread thread, uint64_t time) {
  if (thread.tid != sample_.tid) history_ = &events_->threads[thread.tid];
  sample_.pid = thread.pid;
  sample_.tid = thread.tid;
  sample_.time = time;
}

void ControlFlow::execute(uint64_t address, uint32_t size, uint32_t flags) {
  arrive(address);
  last_address_ = address;
  next_address_ = address + size;
  last_flags_ = flags;
  if (!events_->instructions) return;

  const Choice& choice = events_->choice;
  ++unsampled_;
  if (choice.is_period_time && choice.period > 0) {
    const uint64_t period = sample_.time / choice.period;
    if (std::exchange(sampled_period_, period) == period) return;
  } else if (unsampled_ < choice.period) {
    return;
  }
  chain_.clear();
  const auto add_frame = [this](uint64_t frame) {
    if (chain_.empty() || mode_of(frame) != mode_of(chain_.back()))
      chain_.push_back(mode_of(frame) == perfdata::CpuMode::kernel ? perfdata::chain_marker::kernel
                                                                   : perfdata::chain_marker::user);
    chain_.push_back(frame);
  };
  if (choice.stack_depth > 0) add_frame(address);
  for (size_t i = 0; i + 1 < choice.stack_depth && i < history_->returns.size(); ++i) add_frame(history_->returns[i]);
  branches_.assign(history_->branches.begin(), history_->branches.end());
  sample_.callchain = perfdata::Packed(chain_);
  sample_.branches = perfdata::Packed(branches_);
  sample_.period = std::exchange(unsampled_, 0);
  write(*events_->instructions, address);
}

void ControlFlow::arrive(uint64_t address) {
  const uint32_t flags = std::exchange(last_flags_, 0);
  const bool falls_through = flags & branch_flag::conditional && address == next_address_;
  if (flags != 0 && !falls_through) take_branch(last_address_, address, flags, next_address_);
}

void ControlFlow::start(uint64_t address) {
  last_flags_ = 0;
  take_branch(0, address, branch_flag::branch | branch_flag::trace_begin, 0);
}

void ControlFlow::stop(uint64_t target) {
  take_branch(last_address_, target, std::exchange(last_flags_, 0) | branch_flag::branch | branch_flag::trace_end,
              next_address_);
}

void ControlFlow::stop_before(uint64_t address) {
  arrive(address);
  take_branch(address, 0, branch_flag::branch | branch_flag::async | branch_flag::trace_end, 0);
}

void ControlFlow::interrupt(uint64_t before, uint64_t handler) {
  using namespace branch_flag;
  arrive(before);
  take_branch(before, handler, branch | call | async | branch_flag::interrupt, before);
}

void ControlFlow::lose_track() {
  last_flags_ = 0;
  *history_ = {};
}

void ControlFlow::take_branch(uint64_t from, uint64_t to, uint32_t flags, uint64_t return_address) {
  constexpr size_t deepest = 2048;
  std::deque<uint64_t>& returns = history_->returns;
  if (flags & branch_flag::back) {
    // It may pass over frames, after a longjmp or an exception.
    const auto found = std::ranges::find(returns, to);
    if (found != returns.end()) returns.erase(returns.begin(), std::next(found));
  } else if (flags & branch_flag::trace_begin && !returns.empty() && returns.front() == to) {
    returns.pop_front();  // The function that returns was not traced.
  }
  const BranchNote note{.flags = flags, .depth = static_cast<uint32_t>(returns.size())};
  if (flags & branch_flag::call && to != return_address) returns.push_front(return_address);
  if (returns.size() > deepest) returns.pop_back();

  if (const size_t most = events_->choice.last_branches; most > 0) {
    history_->branches.push_front({from, to});
    if (history_->branches.size() > most) history_->branches.pop_back();
  }
  if (!events_->branches || !(flags & events_->wanted_flags)) return;
  sample_.addr = to;
  sample_.period = 1;
  sample_.raw = std::as_bytes(std::span(&note, 1));
  write(*events_->branches, from);
  sample_.raw = {};
}

void ControlFlow::write(size_t event, uint64_t address) {
  sample_.ip = address;
  sample_.misc = static_cast<uint16_t>(mode_of(address ? address : sample_.addr));
  events_->writer.write(event, sample_);
}

}  // namespace sonde::itrace
