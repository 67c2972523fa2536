// Makes up recordings, record by record.
#pragma once
#include <string>
#include <vector>

#include "perfdata/features.h"
#include "perfdata/side_band.h"

namespace sonde::testing {

// cpu-clock, with address, thread, time, CPU, period and id, and any further sample fields.
perfdata::Event timer_event(uint64_t more_fields = 0, std::string name = "cpu-clock", uint64_t id = 1);

class RecordingBuilder {
 public:
  enum class Form { file, pipe, compressed };

  explicit RecordingBuilder(std::vector<perfdata::Event> described = {timer_event()}) : events(std::move(described)) {}

  // Each appends one record. Times are in nanoseconds.
  RecordingBuilder& add(const perfdata::SideBand& record, perfdata::Origin origin, size_t event = 0);
  RecordingBuilder& add(perfdata::Sample sample, size_t event = 0);  // Fills in the event's id.
  RecordingBuilder& add(perfdata::RecordType type, ByteSpan body = {});
  RecordingBuilder& end_round() { return add(perfdata::RecordType::finished_round); }

  // Short forms, about a process's main thread.
  RecordingBuilder& exec(uint64_t time, int32_t pid, std::string_view name);
  RecordingBuilder& fork(uint64_t time, int32_t parent, int32_t child);
  RecordingBuilder& map(uint64_t time, int32_t pid, uint64_t start, uint64_t length, std::string_view path,
                        uint64_t file_offset = 0);
  // In user code. The stack has the sampled address first.
  RecordingBuilder& sample(uint64_t time, int32_t pid, std::vector<uint64_t> stack, uint64_t period = 1,
                           size_t event = 0);

  // Returns the path.
  std::string write(const std::string& path, Form form = Form::file) const;

  std::vector<perfdata::Event> events;
  perfdata::Features features;
  std::vector<Bytes> records;
};

}  // namespace sonde::testing
