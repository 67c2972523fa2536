// Allocations from the shim.
#include <linux/futex.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <random>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "capture/heap/heap_lanes.h"
#include "capture/heap/heap_source.h"
#include "capture/heap/preloading.h"
#include "cli/quantity_text.h"

namespace sonde::capture {
namespace {

void wake_futex(uint32_t& word) { ::syscall(SYS_futex, &word, FUTEX_WAKE, 1, nullptr, nullptr, 0); }

class PreloadedSource : public HeapSource {
 public:
  PreloadedSource(LiveRun& run, std::unique_ptr<SharedHeapChannel> shared, std::string shim_path, uint64_t interval)
      : run_(run),
        shared_(std::move(shared)),
        channel_(shared_->channel()),
        lanes_(channel_),
        shim_path_(std::move(shim_path)) {
    std::random_device random;
    channel_.cookie = uint64_t{random()} << 32 | random();
    channel_.interval = interval;
    channel_.heartbeat = monotonic_now();
    if (struct stat status{}; ::stat("/proc/self/ns/pid", &status) == 0) channel_.pid_namespace = status.st_ino;
  }
  PreloadedSource(const PreloadedSource&) = delete;
  PreloadedSource& operator=(const PreloadedSource&) = delete;
  ~PreloadedSource() override {
    listener_.request_stop();
    std::atomic_ref(channel_.bell).store(1);
    wake_futex(channel_.bell);
  }

  void prepare_workload(WorkloadOptions& workload) override {
    add_shim_variables(shim_path_, workload.environment);
    workload.environment[HEAP_CHANNEL_VARIABLE] = fmt::format("{}:{}", shared_->id(), channel_.cookie);
  }

  void start(const perfdata::EventTable& events, DeepStacks* deep_stacks) override {
    encoder_.emplace(events, deep_stacks);
    std::string symbols;
    for (const runtimes::RuntimeKind* kind : runtimes::runtime_kinds()) {
      if (kind->is_interpreter && run_.live_sources().runtimes) symbols.append(kind->symbol) += '\0';
    }
    symbols.copy(channel_.interpreters, sizeof channel_.interpreters - 2);
    channel_.heartbeat = monotonic_now();
    listener_ = std::jthread(std::bind_front(&PreloadedSource::listen, this));
  }

  void set_sampling(bool on) override { std::atomic_ref(channel_.state).store(on ? heap_sampling : heap_paused); }

  void drain(Bytes& records, bool has_room) override {
    const std::lock_guard lock(mutex_);
    read_lanes();
    encoder_->move_to(records);
    has_room_ = has_room;
    if (has_room) lanes_.give_back_room();
  }

  void note_exec(const perfdata::CommRecord& exec) override {
    const std::lock_guard lock(mutex_);
    count_program(exec.pid, 1).name = exec.name;
    if (const auto known = programs_.find(exec.pid); known->second.unanswered == 0) programs_.erase(known);
  }

  void note_round() override { ++rounds_; }

  void explain() override {
    const std::lock_guard lock(mutex_);
    Notes& notes = run_.notes();
    std::set<std::string> unseen;
    for (const auto& [pid, program] : programs_) {
      if (program.unanswered > 0) unseen.insert("'" + printable(program.name) + "'");
    }
    constexpr size_t max_names = 4;
    if (!unseen.empty()) {
      notes.warn(
          {fmt::format("the allocations of {}{} were not seen",
                       fmt::join(unseen.begin(), std::next(unseen.begin(), std::min(unseen.size(), max_names)), ", "),
                       unseen.size() > max_names ? " and others" : ""),
           "a program is missed if it is statically linked, has its own malloc, is set-user-ID or 32-bit, or starts in "
           "a container, as another user or without LD_PRELOAD",
           "as root, 'sonde record --heap -p PID' sees most of those"});
    } else if (encoder_->allocations() == 0) {
      notes.warn(
          {"no allocation was sampled", "the command allocated too little", "sample more often, as with --heap=1K"});
    }
    if (const uint64_t lost = std::atomic_ref(channel_.lost).load() + lanes_.damaged())
      notes.warn({fmt::format("lost {} of the heap", counted(lost, "record")),
                  "the recorder was stopped, or the program overwrote them",
                  "a block that was freed may show as live"});
    constexpr uint64_t noticeable = 100'000'000;
    if (const uint64_t held_up = std::atomic_ref(channel_.nanoseconds_held_up).load(); held_up >= noticeable)
      notes.note(
          fmt::format("the command waited {} for the recorder; to slow it less, sample less often, as with --heap=4M",
                      duration_text(static_cast<double>(held_up))));
  }

 private:
  // Each exec should be answered by the shim's start, which may be read first.
  struct Program {
    int unanswered = 0;
    std::string name;
  };

  Program& count_program(int32_t pid, int change) {
    Program& program = programs_[pid];
    program.unanswered += change;
    return program;
  }

  void listen(const std::stop_token& stop) {
    ::pthread_setname_np(::pthread_self(), "sonde-heap");
    ask_to_run_promptly();
    for (bool is_waited_for = false; !stop.stop_requested();) {
      const timespec pause{0, is_waited_for ? 500'000 : 100'000'000};
      const bool has_rung =
          ::syscall(SYS_futex, &channel_.bell, FUTEX_WAIT, 0, &pause, nullptr, 0) == 0 || errno != ETIMEDOUT;
      std::atomic_ref(channel_.bell).store(0);
      std::atomic_ref(channel_.heartbeat).store(monotonic_now());
      const std::lock_guard lock(mutex_);
      if (!has_rung) lanes_.free_abandoned_lanes();
      is_waited_for = !read_lanes();
      constexpr size_t enough_for_a_round = 512 << 10;
      const bool is_full = encoder_->held_bytes() >= enough_for_a_round || !has_room_;
      if (!is_full) lanes_.give_back_room();
      if (is_full || is_waited_for) run_.hurry();
    }
  }

  // False if a thread is still waiting for its script frames to be read.
  bool read_lanes() {
    bool is_all = true;
    lanes_.read([&](const HeapAllocation& record, ByteSpan stack, HeapLane& lane) {
      const bool is_taken = take(record, stack, lane);
      is_all &= is_taken;
      return is_taken;
    });
    return is_all;
  }

  bool take(const HeapAllocation& record, ByteSpan stack, HeapLane& lane) {
    const HeapRecord& header = record.header;
    const uint64_t time =
        std::min(header.time, monotonic_now());  // One in the future would upset the order of all records.
    if (header.kind == heap_record_release) {
      encoder_->add_release({time, header.address, header.size, header.pid});
    } else if (header.kind == heap_record_start) {
      if (count_program(header.pid, -1).unanswered == 0) programs_.erase(header.pid);
      known_from_round_.erase(header.pid);
    } else if (header.kind == heap_record_allocation) {
      std::optional<image::ScriptStack> script =
          record.awaits_reader ? read_script(record, lane) : image::ScriptStack();
      if (!script) return false;
      const auto registers = std::as_bytes(std::span(record.registers).first(std::popcount(heap_registers)));
      encoder_->add({header.pid,
                     header.tid,
                     time,
                     header.address,
                     header.size,
                     record.period,
                     record.caller,
                     {perfdata::Registers::bits64, heap_registers, perfdata::Packed<uint64_t>(registers)},
                     stack,
                     *std::move(script)});
    }
    return true;
  }

  // Nothing until the stream has had the process's mappings.
  std::optional<image::ScriptStack> read_script(const HeapAllocation& record, HeapLane& lane) {
    constexpr size_t max_processes = 1 << 16;
    const std::atomic_ref answer(lane.answer);
    // A thread that has given up has moved on, and another may be asking.
    const auto is_waiting = [&] {
      return answer.load() == heap_asked &&
             std::atomic_ref(lane.owner).load() == static_cast<uint32_t>(record.header.tid) &&
             monotonic_now() - record.header.time < heap_answer_ms * uint64_t{1'000'000};
    };
    if (!is_waiting()) return image::ScriptStack();
    if (known_from_round_.size() == max_processes) known_from_round_.clear();
    if (rounds_ < known_from_round_.try_emplace(record.header.pid, rounds_ + 3).first->second) return std::nullopt;
    const auto interpreter = run_.runtimes().find_interpreter(record.header.pid, record.header.time);
    image::ScriptStack script = interpreter ? interpreter->read_frames({record.thread_pointer}) : image::ScriptStack();
    if (!is_waiting()) return image::ScriptStack();
    answer.store(interpreter && interpreter->walk() ? heap_answered : heap_never_ask_again);
    wake_futex(lane.answer);
    return script;
  }

  LiveRun& run_;
  std::unique_ptr<SharedHeapChannel> shared_;
  HeapChannel& channel_;
  std::mutex mutex_;
  HeapLanes lanes_;
  std::string shim_path_;
  std::optional<HeapEncoder> encoder_;
  bool has_room_ = true;
  std::atomic<uint64_t> rounds_ = 0;
  absl::flat_hash_map<int32_t, uint64_t> known_from_round_;
  absl::flat_hash_map<int32_t, Program> programs_;
  std::jthread listener_;
};

}  // namespace

Result<std::unique_ptr<HeapSource>> make_preloaded_source(LiveRun& run, uint64_t interval) {
  SONDE_TRY(check_takes_shim(run.command().front(), run.notes()));
  std::string shim_path = SONDE_TRY(install_shim(run.host().buildid_dir));
  return std::make_unique<PreloadedSource>(run, SONDE_TRY(SharedHeapChannel::create()), std::move(shim_path), interval);
}

}  // namespace sonde::capture
