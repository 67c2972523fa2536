// Follows each exec in a live stream, and each process that already ran, with a record of its command line. Those of
// sampled processes are read again after each round, as a process can change its own.
#include <fmt/format.h>

#include "base/byte_writer.h"
#include "base/text.h"
#include "capture/command_lines/exec_watcher.h"
#include "capture/command_lines/process_titles.h"
#include "capture/live_run.h"
#include "capture/targets/processes.h"
#include "kernel/machine.h"
#include "perfdata/extension_record.h"

namespace sonde::capture {
namespace {

class CommandLineStage : public stream::RecordSink {
 public:
  // Make it before the workload is released.
  CommandLineStage(const LiveRun& run, const StageSlot& slot);

  Result<> write(const stream::Chunk& chunk) override;
  Result<> end_round(double backlog) override;
  Result<> finish() override { return next_.finish(); }

  uint64_t programs() const { return programs_; }
  uint64_t missed() const { return missed_; }  // Programs that were gone before their words could be read.

 private:
  struct Process {
    ProcessTitle title;
    uint64_t exec_time = 0;
  };

  std::string words_of_exec(const perfdata::CommRecord& comm, uint64_t time);
  void note_sample(perfdata::Record record);

  kernel::Kernel& kernel_;
  const perfdata::EventTable& events_;
  stream::RecordSink& next_;
  std::unique_ptr<ExecWatcher> watcher_;  // May be null.
  absl::flat_hash_map<int32_t, Process> processes_;
  absl::flat_hash_map<int32_t, uint64_t> sampled_;  // In this round, with the time of the first sample.
  int expected_pid_;                                // The workload, whose command line is known however soon it ends.
  std::string expected_words_;
  uint64_t programs_ = 0;
  uint64_t missed_ = 0;
};

CommandLineStage::CommandLineStage(const LiveRun& run, const StageSlot& slot)
    : kernel_(run.kernel()),
      events_(slot.input),
      next_(slot.next),
      watcher_(ExecWatcher::start(kernel_, events_[0].attr, run.session().targets())),
      expected_pid_(run.workload_pid()) {
  for (const std::string& word : run.command()) expected_words_.append(word).push_back('\0');
}

// A command line directly follows its exec, so that their equal times keep them in that order.
Result<> CommandLineStage::write(const stream::Chunk& chunk) {
  using perfdata::RecordType;
  Bytes changed;
  const std::byte* copied = chunk->data();
  perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
    if (record.type() == RecordType::sample) return note_sample(record);
    if (record.type() != RecordType::comm && record.type() != RecordType::fork && record.type() != RecordType::exit)
      return;
    const auto decoded = perfdata::decode_side_band(record, events_.layout(0));
    if (!decoded) return;
    const uint64_t time = events_.time_of(record);
    int32_t pid = 0;
    std::string words;
    if (const auto* comm = std::get_if<perfdata::CommRecord>(&*decoded); comm && comm->is_exec) {
      pid = comm->pid;
      words = words_of_exec(*comm, time);
      processes_[pid] = {ProcessTitle(words), time};
    } else if (const auto* task = std::get_if<perfdata::TaskRecord>(&*decoded); task && task->tid == task->pid) {
      pid = task->pid;
      if (task->already_ran) {
        words = read_command_line(kernel_, pid);
        processes_[pid] = {ProcessTitle(words)};
      } else if (task->is_exit) {
        processes_.erase(pid);
      }
    }
    if (words.empty()) return;
    const std::byte* end = record.bytes().data() + record.size();
    ByteWriter(changed).append({std::exchange(copied, end), end});
    perfdata::encode_command_line({pid, words}, {.pid = pid, .tid = pid, .time = time, .cpu = 0}, events_.layout(0),
                                  changed);
  });
  if (changed.empty()) return next_.write(chunk);
  ByteWriter(changed).append({copied, chunk->data() + chunk->size()});
  return next_.send(std::move(changed));
}

void CommandLineStage::note_sample(perfdata::Record record) {
  const uint32_t index = events_.index_of(record);
  perfdata::Sample sample;
  if (index >= events_.size() || !events_.layout(index).decode(record, sample) || sample.pid <= 0) return;
  uint64_t& first = sampled_.try_emplace(sample.pid, sample.time).first->second;
  first = std::min(first, sample.time);
}

Result<> CommandLineStage::end_round(double backlog) {
  Bytes changes;
  for (const auto& [pid, first_sample] : std::exchange(sampled_, {})) {
    std::string words = read_command_line(kernel_, pid);
    // After an exec that we have yet to be told of, these are the next program's words.
    if (words.empty() || (watcher_ && watcher_->has_untaken_exec(pid))) continue;
    Process& process = processes_[pid];
    const std::optional<std::string> title = process.title.update(std::move(words));
    if (!title) continue;
    const uint64_t time = std::max(first_sample - (first_sample > 0), process.exec_time);
    perfdata::encode_command_line({pid, *title}, {.pid = pid, .tid = pid, .time = time, .cpu = 0}, events_.layout(0),
                                  changes);
  }
  SONDE_TRY(next_.send(std::move(changes)));
  return next_.end_round(backlog);
}

std::string CommandLineStage::words_of_exec(const perfdata::CommRecord& comm, uint64_t time) {
  std::string words = watcher_ ? watcher_->take(comm.pid, time) : read_command_line(kernel_, comm.pid);
  // This late, only the name tells whether it is still the same program.
  if (!watcher_ && kernel::read_line(kernel_, fmt::format("/proc/{}/comm", comm.pid)) != comm.name) words.clear();
  if (comm.pid == expected_pid_) {
    expected_pid_ = 0;
    if (words.empty()) words = expected_words_;
  }
  ++programs_;
  missed_ += words.empty();
  return words;
}

class CommandLinesFeature : public CaptureFeature {
 public:
  cli::OptionTable options(LiveOptions& options) override {
    return {{0, "cmdline", &options.command_lines,
             "Record each process's arguments, which can hold passwords; pages and exports then show them"}};
  }

  Result<bool> prepare(LiveRun& run) override {
    constexpr std::chrono::milliseconds reading_interval{20};  // A changed title is seen this much later.
    if (run.options().command_lines) run.options().session.drain_interval = reading_interval;
    return run.options().command_lines;
  }

  stream::RecordSink& add_stage(LiveRun& run, const StageSlot& slot) override { return stage_.emplace(run, slot); }

  void explain(LiveRun& run, RunTotals&) override {
    if (stage_->missed() == 0) return;
    run.notes().detail(fmt::format("{} of {} ended before their command lines could be read", stage_->missed(),
                                   counted(stage_->programs(), "program")));
  }

 private:
  std::optional<CommandLineStage> stage_;
};

}  // namespace

std::unique_ptr<CaptureFeature> make_command_lines_feature() { return std::make_unique<CommandLinesFeature>(); }

}  // namespace sonde::capture
