#include "capture/command_lines/command_line_stage.h"

#include <fmt/format.h>

#include "base/byte_writer.h"
#include "capture/targets/processes.h"
#include "kernel/machine.h"
#include "perfdata/command_line_record.h"

namespace sonde::capture {

CommandLineStage::CommandLineStage(kernel::Kernel& kernel, const perfdata::EventTable& events,
                                   const events::Targets& targets, stream::RecordSink& next)
    : kernel_(kernel), events_(events), next_(next), watcher_(ExecWatcher::start(kernel, events[0].attr, targets)) {}

void CommandLineStage::expect(int pid, std::span<const std::string> command) {
  expected_pid_ = pid;
  for (const std::string& word : command) expected_words_.append(word).push_back('\0');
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

}  // namespace sonde::capture
