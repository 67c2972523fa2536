// Finds out where a thread waits when no sample told: it was asleep before the recording, sampling was paused, the
// sample was lost, or this user gets none. procfs gives a blocked thread's stack pointer and program counter, and its
// stack holds still, so this stage makes the sample that the kernel would have. Its period is the time of the look.
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/text.h"
#include "capture/live_run.h"
#include "capture/waits/wait_events.h"
#include "image/elf/elf_file.h"
#include "perfdata/side_band.h"

namespace sonde::capture {
namespace {

constexpr size_t sleeper_stack_copy = 32 << 10;
// Nothing says where such a stack ends, and there may be thousands of them.
constexpr size_t max_sleeper_stack = 2 << 20;

// As much as is mapped. One part of a read succeeds or fails as a whole, so each page is a part.
Bytes read_sleeping_stack(int32_t tid, uint64_t stack_pointer, size_t size) {
  constexpr uint64_t page = 4096;
  std::vector<iovec> parts;
  for (uint64_t at = stack_pointer; at - stack_pointer < size; at += parts.back().iov_len) {
    parts.push_back({reinterpret_cast<void*>(at), std::min(page - at % page, size - (at - stack_pointer))});
  }
  Bytes stack(size);
  const iovec into{stack.data(), size};
  stack.resize(std::max<ssize_t>(::process_vm_readv(tid, &into, 1, parts.data(), parts.size(), 0), 0) / 8 * 8);
  return stack;
}

// Only a tracer is told a thread's pointer. But glibc gives the kernel the address of a list in the thread's
// descriptor, and on x86-64 that starts with its own address. 0 if it is not found.
uint64_t thread_pointer_of(int32_t tid) {
  uint64_t list = 0, size = 0;
  if (::syscall(SYS_get_robust_list, tid, &list, &size) != 0) return 0;
#ifdef __aarch64__
  return list;  // Near enough to tell threads apart.
#else
  constexpr size_t max_distance = 1024;
  const Bytes before = read_sleeping_stack(tid, list - max_distance, max_distance);
  for (size_t at = 0; at < before.size(); at += sizeof(uint64_t)) {
    if (const uint64_t address = list - max_distance + at; load<uint64_t>(&before[at]) == address) return address;
  }
  return 0;
#endif
}

bool is_32_bit_program(const std::string& path) {
  const auto file = image::ElfFile::open(path);
  return file && !(*file)->is_64_bit();
}

class SleeperStage : public stream::RecordSink {
 public:
  SleeperStage(kernel::Kernel& kernel, const perfdata::EventTable& events, const WaitEvents& waits,
               FollowedThreads followed, DeepStacks* deep_stacks, const runtimes::ProcessTable& runtimes,
               stream::RecordSink& next)
      : kernel_(kernel),
        deep_stacks_(deep_stacks),
        runtimes_(runtimes),
        events_(events),
        waits_(waits),
        followed_(std::move(followed)),
        next_(next) {}

  Result<> write(const stream::Chunk& chunk) override;
  Result<> end_round(double backlog) override;
  Result<> finish() override { return next_.finish(); }

 private:
  struct LastSwitch {
    int32_t pid = 0;
    uint64_t time = 0;
    bool is_asleep = false;
  };

  void note_switch(perfdata::Record record);
  void look_at(int32_t pid, int32_t tid, Bytes& out);

  kernel::Kernel& kernel_;
  DeepStacks* deep_stacks_;  // Null if nothing would take from them.
  const runtimes::ProcessTable& runtimes_;
  const perfdata::EventTable& events_;
  WaitEvents waits_;
  FollowedThreads followed_;
  stream::RecordSink& next_;
  absl::flat_hash_map<int32_t, LastSwitch> switched_;  // In this round.
  bool follows_sample_ = false;                        // The last record was a sample of a switch.
  uint64_t latest_time_ = 0;
};

Result<> SleeperStage::write(const stream::Chunk& chunk) {
  using perfdata::RecordType;
  Bytes samples;
  follows_sample_ = false;
  perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
    const RecordType type = record.type();
    if (type == RecordType::context_switch || type == RecordType::switch_cpu_wide) note_switch(record);
    follows_sample_ = type == RecordType::sample && events_.index_of(record) == waits_.switches;
    if (type != RecordType::fork || !(record.misc() & perfdata::misc_flag::fork_exec)) return;
    const auto decoded = perfdata::decode_side_band(record, events_.layout(0));
    const auto* task = decoded ? std::get_if<perfdata::TaskRecord>(&*decoded) : nullptr;
    if (task && followed_.has(task->tid)) look_at(task->pid, task->tid, samples);
  });
  SONDE_TRY(next_.write(chunk));
  return next_.send(std::move(samples));
}

// The kernel writes the sample of a switch directly before its record.
void SleeperStage::note_switch(perfdata::Record record) {
  namespace flag = perfdata::misc_flag;
  const uint32_t event = events_.index_of(record);
  if (event == perfdata::EventTable::unknown) return;
  const perfdata::Origin origin = events_.layout(event).origin_of(record);
  latest_time_ = std::max(latest_time_, origin.time);
  const bool is_asleep = (record.misc() & (flag::switch_out | flag::switch_out_preempt)) == flag::switch_out;
  LastSwitch& last = switched_[origin.tid];
  if (origin.time >= last.time) last = {origin.pid, origin.time, is_asleep && !follows_sample_};
}

Result<> SleeperStage::end_round(double backlog) {
  Bytes samples;
  for (const auto& [tid, last] : switched_) {
    // Behind the kernel, what we would see is no longer that wait.
    if (last.is_asleep && tid > 0 && backlog < 0.1) look_at(last.pid, tid, samples);
  }
  switched_.clear();
  SONDE_TRY(next_.send(std::move(samples)));
  return next_.end_round(backlog);
}

void SleeperStage::look_at(int32_t pid, int32_t tid, Bytes& out) {
  const std::string folder = fmt::format("/proc/{}/task/{}/", pid, tid);
  const auto place = kernel_.read_file(folder + "syscall");
  if (place && place->starts_with("running")) return;
  if (!place) {  // We may not see where it is, but anyone may see whether it waits.
    const std::string status = kernel_.read_file(folder + "stat").value_or("");
    const size_t state = status.rfind(") ");
    if (state == status.npos || std::string_view("SDTtI").find(status[state + 2]) == status.npos) return;
  }
  const perfdata::Attr& attr = events_[waits_.switches].attr;
  perfdata::Sample sample;
  // The time of the look would move the end of the round past records that are still to come.
  static_cast<perfdata::Origin&>(sample) = {pid, tid, latest_time_, events_[waits_.switches].ids.front(), 0, 0};
  sample.period = waits_.now();
  sample.misc = static_cast<uint16_t>(perfdata::CpuMode::kernel);

  const std::vector<std::string_view> words = place ? split_list(*place, ' ') : std::vector<std::string_view>();
  const uint64_t stack_pointer = words.size() < 3 ? 0 : parse_hex(words[words.size() - 2]).value_or(0);
  std::vector<uint64_t> chain, registers(std::popcount(attr.sample_regs_user));
  Bytes stack;
  if (stack_pointer != 0) {
    if (parse_unsigned(words[0]) == SYS_futex) sample.addr = parse_hex(words[1]).value_or(0);
    sample.ip = parse_hex(words.back()).value_or(0);
    sample.misc = static_cast<uint16_t>(perfdata::CpuMode::user);
    chain = {perfdata::chain_marker::user, sample.ip};
    if (attr.sample_stack_user != 0) stack = read_sleeping_stack(tid, stack_pointer, sleeper_stack_copy);
    const bool goes_on = deep_stacks_ && stack.size() == sleeper_stack_copy;
    auto deep = goes_on ? deep_stacks_->read(tid, stack_pointer, 0, max_sleeper_stack) : nullptr;
    if (const auto interpreter = deep_stacks_ ? runtimes_.find_interpreter(pid, UINT64_MAX) : nullptr) {
      if (!deep) deep = std::make_shared<image::DeepStack>();
      deep->script = interpreter->read_frames({thread_pointer_of(tid)});
    }
    if (kernel_.read_file(folder + "syscall") != place) return;  // It has moved on.
    if (deep) deep_stacks_->add({tid, stack_pointer, sample.ip, sample.time, sample.time}, std::move(deep));
    if (stack.empty() && attr.sample_stack_user == 0) chain.push_back(perfdata::truncated_stack_address);
  }
  if (!stack.empty()) {
    const auto index_of = [&](unsigned number) {
      return std::popcount(attr.sample_regs_user & ((1ULL << number) - 1));
    };
    registers[index_of(sampled_stack_pointer)] = stack_pointer;
    registers[index_of(sampled_program_counter)] = sample.ip;
    const bool is_32_bit = stack_pointer <= UINT32_MAX && sample.ip <= UINT32_MAX && is_32_bit_program(folder + "exe");
    sample.user_registers = {is_32_bit ? perfdata::Registers::bits32 : perfdata::Registers::bits64,
                             attr.sample_regs_user, perfdata::Packed(registers)};
    sample.user_stack = stack;
  }
  sample.callchain = perfdata::Packed(chain);
  events_.layout(waits_.switches).encode(sample, out);
}

class SleepersFeature : public CaptureFeature {
 public:
  Result<bool> prepare(LiveRun& run) override { return run.options().off_cpu && run.target().cgroups.empty(); }

  stream::RecordSink& add_stage(LiveRun& run, const StageSlot& slot) override {
    const WaitEvents waits = WaitEvents::find(run.kernel(), slot.input);
    run.deep_stacks().expect_copies_of(slot.input[waits.switches].attr);
    return stage_.emplace(run.kernel(), slot.input, waits, followed_threads(run.session().target()),
                          run.options().session.fits_stack_copies ? &run.deep_stacks() : nullptr, run.runtimes(),
                          slot.next);
  }

 private:
  std::optional<SleeperStage> stage_;
};

}  // namespace

std::unique_ptr<CaptureFeature> make_sleepers_feature() { return std::make_unique<SleepersFeature>(); }

}  // namespace sonde::capture
