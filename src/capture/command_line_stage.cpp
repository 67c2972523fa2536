#include "capture/command_line_stage.h"

#include <fmt/format.h>

#include "base/byte_writer.h"
#include "capture/processes.h"
#include "kernel/machine.h"
#include "perfdata/command_line_record.h"

namespace sonde::capture {

CommandLineStage::CommandLineStage(kernel::Kernel& kernel, const perfdata::EventTable& events,
                                   const events::Targets& targets, RecordSink& next)
    : kernel_(kernel), events_(events), next_(next), watcher_(ExecWatcher::start(kernel, events[0].attr, targets)) {}

void CommandLineStage::expect(int pid, std::span<const std::string> command) {
  expected_pid_ = pid;
  for (const std::string& word : command) expected_words_.append(word).push_back('\0');
}

// A command line directly follows its exec, so that their equal times keep them in that order.
Result<> CommandLineStage::write(const Chunk& chunk) {
  using perfdata::RecordType;
  Bytes changed;
  const std::byte* copied = chunk->data();
  perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
    if (record.type() != RecordType::comm && record.type() != RecordType::fork) return;
    const auto decoded = perfdata::decode_side_band(record, events_.layout(0));
    if (!decoded) return;
    const uint64_t time = events_.time_of(record);
    int32_t pid = 0;
    std::string words;
    if (const auto* comm = std::get_if<perfdata::CommRecord>(&*decoded); comm && comm->is_exec) {
      pid = comm->pid;
      words = words_of_exec(*comm, time);
    } else if (const auto* task = std::get_if<perfdata::TaskRecord>(&*decoded); task && task->already_ran) {
      pid = task->pid;
      if (task->tid == pid) words = read_command_line(kernel_, pid);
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
