#include "resolve/unwinding/chain_rewriter.h"

#include "base/byte_writer.h"
#include "perfdata/heap_sample.h"

namespace sonde::resolve {

perfdata::Attr unwound_attr(perfdata::Attr attr, uint64_t kept_registers) {
  namespace field = perfdata::sample_field;
  if (!copies_stacks(attr)) return attr;
  attr.sample_regs_user &= kept_registers;
  attr.sample_stack_user = 0;
  attr.sample_type &= ~uint64_t{field::stack_user | (attr.sample_regs_user == 0 ? field::regs_user : uint64_t{0})};
  attr.sample_type |= field::callchain;
  attr.exclude_callchain_user = 0;
  return attr;
}

class ChainRewriter::Worker {
 public:
  explicit Worker(const ChainRewriter& owner)
      : owner_(owner), unwinder_(owner.machine_), samples_(owner.input_.size()) {}

  Result<Bytes> rewrite(const perfdata::Window& window, Effort effort) {
    Bytes out;
    for (const perfdata::OrderedRecord& ordered : SONDE_TRY(reader_.read(window, owner_.input_))) {
      const bool has_copy = ordered.record.type() == perfdata::RecordType::sample && ordered.event < samples_.size() &&
                            copies_stacks(owner_.input_[ordered.event].attr) &&
                            !copies_stacks(owner_.output_[ordered.event].attr);
      if (has_copy) {
        SONDE_TRY(rewrite_sample(ordered, effort, out));
      } else {
        ByteWriter(out).append(ordered.record.bytes());
      }
    }
    return out;
  }

  const UnwindStats& stats() const { return unwinder_.stats(); }

 private:
  Result<> rewrite_sample(const perfdata::OrderedRecord& ordered, Effort effort, Bytes& out) {
    perfdata::Sample& sample = samples_[ordered.event];
    if (!owner_.input_.layout(ordered.event).decode(ordered.record, sample)) {
      return fail("cannot unwind a damaged sample", "it is too short for its event's fields",
                  "`sonde report` reads the rest of such a recording");
    }
    const Thread thread = owner_.machine_.thread_at(sample.pid, sample.tid, ordered.order);
    const perfdata::Attr& attr = owner_.input_[ordered.event].attr;
    const UserStack stack =
        effort == Effort::unwind ? unwinder_.unwind(sample, attr, thread, ordered.order) : unwinder_.skip(sample);
    make_chain(sample, heap_ && heap_->has(ordered.event) ? from_allocating_call(stack, sample) : stack);

    const perfdata::SampleLayout& layout = owner_.output_.layout(ordered.event);
    keep_registers(sample.user_registers, layout.attr().sample_regs_user);
    sample.user_stack = {};
    sample.callchain = perfdata::Packed(chain_);
    while (!layout.encode(sample, out)) {  // Only beside other fields of tens of kilobytes.
      if (chain_.size() < 2) return fail("cannot store a sample", "its fields leave no room for a call chain");
      chain_.resize(chain_.size() / 2);
      chain_.back() = perfdata::truncated_stack_address;
      sample.callchain = perfdata::Packed(chain_);
    }
    return {};
  }

  // An allocation is sampled inside the allocator's function or as that returns, and its address is where it returns
  // to.
  UserStack from_allocating_call(const UserStack& stack, perfdata::Sample& sample) {
    const auto caller = std::ranges::find(stack.frames, RuntimeAddress{sample.ip}, &image::StackFrame::address);
    const bool is_found = caller != stack.frames.end();
    callers_.assign(1, {RuntimeAddress{--sample.ip}, false});
    if (is_found) callers_.insert(callers_.end(), caller + 1, stack.frames.end());
    return {callers_, is_found ? stack.end : image::StackEnd::no_rule};
  }

  void make_chain(perfdata::Sample& sample, const UserStack& stack) {
    // So that every reader gives Self to the script's function.
    if (sample.cpu_mode() == perfdata::CpuMode::user && !stack.frames.empty() &&
        image::is_script_address(raw(stack.frames.front().address)))
      sample.ip = raw(stack.frames.front().address);
    const perfdata::Packed<uint64_t> kernel = split_chain(sample.callchain).kernel;
    chain_.clear();
    for (size_t i = 0; i < kernel.size(); ++i) chain_.push_back(kernel[i]);
    for (const image::StackFrame& frame : stack.frames) {
      if (!frame.is_caller) chain_.push_back(perfdata::chain_marker::user);
      chain_.push_back(raw(frame.address));
    }
    if (stack.end != image::StackEnd::entry_point) chain_.push_back(perfdata::truncated_stack_address);
  }

  void keep_registers(perfdata::Registers& registers, uint64_t mask) {
    registers_.clear();
    for (uint64_t left = registers.mask & mask; left != 0; left &= left - 1) {
      registers_.push_back(*registers.get(std::countr_zero(left)));
    }
    registers.mask &= mask;
    registers.values = perfdata::Packed(registers_);
  }

  const ChainRewriter& owner_;
  perfdata::WindowReader reader_;
  UserStackUnwinder unwinder_;
  std::vector<perfdata::Sample> samples_;  // One for each event, to decode into.
  std::optional<perfdata::HeapEvents> heap_ = perfdata::HeapEvents::of(owner_.input_);
  std::vector<image::StackFrame> callers_;
  std::vector<uint64_t> chain_;
  std::vector<uint64_t> registers_;
};

ChainRewriter::ChainRewriter(const Machine& machine, const perfdata::EventTable& input,
                             const perfdata::EventTable& output, size_t threads)
    : machine_(machine), input_(input), output_(output), workers_(threads), pool_(threads) {}

ChainRewriter::~ChainRewriter() = default;

Result<> ChainRewriter::rewrite(const perfdata::Batch& batch, Effort effort, const Emit& emit) {
  // A few hundred samples: fewer would not pay for waking a thread.
  constexpr size_t window_bytes = 4 << 20;
  const std::vector<perfdata::Window> windows = batch.ordered_windows(window_bytes);
  std::vector<Result<Bytes>> rewritten(workers_.size());
  Result<> outcome;
  pool_.for_each_in_order(
      windows.size(),
      [&](size_t window, size_t worker) {
        if (!workers_[worker]) workers_[worker] = std::make_unique<Worker>(*this);
        rewritten[worker] = workers_[worker]->rewrite(windows[window], effort);
      },
      [&](size_t, size_t worker) {
        if (outcome) outcome = std::move(rewritten[worker]).and_then(emit);
      });
  return outcome;
}

UnwindStats ChainRewriter::stats() const {
  UnwindStats sum;
  for (const auto& worker : workers_) {
    if (worker) sum.add(worker->stats());
  }
  return sum;
}

}  // namespace sonde::resolve
