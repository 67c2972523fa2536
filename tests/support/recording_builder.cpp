#include "support/recording_builder.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>

#include <gtest/gtest.h>

#include "perfdata/writing/writer.h"

namespace sonde::testing {
namespace {

// The writer makes a pipe's form only on standard output.
Result<perfdata::OutputFile> create_pipe_form(const std::string& path) {
  std::fflush(stdout);
  const UniqueFd saved(::dup(STDOUT_FILENO)), file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600));
  ::dup2(file.get(), STDOUT_FILENO);
  Result<perfdata::OutputFile> output = perfdata::OutputFile::create("-");
  ::dup2(saved.get(), STDOUT_FILENO);
  return output;
}

Result<> write_recording(const RecordingBuilder& built, const std::string& path, RecordingBuilder::Form form) {
  using enum RecordingBuilder::Form;
  perfdata::OutputFile output = SONDE_TRY(form == pipe ? create_pipe_form(path) : perfdata::OutputFile::create(path));
  perfdata::Writer writer =
      SONDE_TRY(perfdata::Writer::start(output, built.events, built.features, form == compressed));
  for (const Bytes& record : built.records) {
    const perfdata::Record start(record.data());
    if (start.type() == perfdata::RecordType::auxtrace && record.size() > start.size()) {
      const auto piece = load<perfdata::TracePiece>(start.body().data() + sizeof(uint64_t));
      SONDE_TRY(writer.write_trace(piece, ByteSpan(record).subspan(start.size()), {}));
    } else {
      SONDE_TRY(start.type() == perfdata::RecordType::finished_round ? writer.end_round() : writer.write(record));
    }
  }
  SONDE_TRY(writer.finish());
  Output unseen;
  Notes notes(unseen);
  return output.commit(notes);
}

}  // namespace

perfdata::Event timer_event(uint64_t more_fields, std::string name, uint64_t id) {
  namespace field = perfdata::sample_field;
  const perfdata::Attr attr{.type = perfdata::event_type::software,
                            .config = perfdata::software_event::cpu_clock,
                            .sample_period = 1,
                            .sample_type = field::identifier | field::ip | field::tid | field::time | field::cpu |
                                           field::period | more_fields,
                            .sample_id_all = 1};
  return {attr, std::move(name), {id}};
}

RecordingBuilder& RecordingBuilder::add(const perfdata::SideBand& record, perfdata::Origin origin, size_t event) {
  origin.id = events[event].ids.front();
  if (origin.cpu == perfdata::no_cpu) origin.cpu = 0;
  perfdata::encode_side_band(record, origin, perfdata::SampleLayout(events[event].attr), records.emplace_back());
  return *this;
}

RecordingBuilder& RecordingBuilder::add(perfdata::Sample sample, size_t event) {
  sample.id = events[event].ids.front();
  if (sample.cpu == perfdata::no_cpu) sample.cpu = 0;
  EXPECT_TRUE(perfdata::SampleLayout(events[event].attr).encode(sample, records.emplace_back()));
  return *this;
}

RecordingBuilder& RecordingBuilder::add(perfdata::RecordType type, ByteSpan body) {
  perfdata::encode_record(type, 0, body, records.emplace_back());
  return *this;
}

RecordingBuilder& RecordingBuilder::exec(uint64_t time, int32_t pid, std::string_view name) {
  return add(perfdata::CommRecord{pid, pid, name, true}, {pid, pid, time});
}

RecordingBuilder& RecordingBuilder::fork(uint64_t time, int32_t parent, int32_t child) {
  return add(perfdata::TaskRecord{false, child, parent, child, parent, time}, {parent, parent, time});
}

RecordingBuilder& RecordingBuilder::map(uint64_t time, int32_t pid, uint64_t start, uint64_t length,
                                        std::string_view path, uint64_t file_offset) {
  return add(perfdata::MmapRecord{.pid = pid,
                                  .tid = pid,
                                  .start = start,
                                  .length = length,
                                  .file_offset = file_offset,
                                  .path = path,
                                  .protection = PROT_READ | PROT_EXEC,
                                  .flags = MAP_PRIVATE},
             {pid, pid, time});
}

RecordingBuilder& RecordingBuilder::sample(uint64_t time, int32_t pid, std::vector<uint64_t> stack, uint64_t period,
                                           size_t event) {
  perfdata::Sample made{{pid, pid, time}, static_cast<uint16_t>(perfdata::CpuMode::user), stack.front()};
  made.period = period;
  stack.insert(stack.begin(), perfdata::chain_marker::user);
  made.callchain = perfdata::Packed(stack);
  return add(made, event);
}

std::string RecordingBuilder::write(const std::string& path, Form form) const {
  const Result<> written = write_recording(*this, path, form);
  EXPECT_TRUE(written) << written.error().summary();
  return path;
}

}  // namespace sonde::testing
