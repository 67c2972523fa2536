#include "features/data/perf_json.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "base/json_string.h"
#include "base/text_buffer.h"
#include "tracepoints/formats.h"

namespace sonde::features {
namespace {

void write_json_headers(Output& out, const perfdata::Metadata& metadata, std::span<const std::string> command_line) {
  using perfdata::Feature;
  const perfdata::Features& features = metadata.features;
  const perfdata::FileSection data = metadata.header.data;
  const perfdata::CpuCount cpus = features.cpu_count().value_or(perfdata::CpuCount());
  const auto text = [&](Feature feature) { return json_string(features.text(feature)); };
  const std::pair<std::string_view, std::string> headers[] = {
      {"header-version", "1"},
      {"captured-on", fmt::format("\"{:%FT%TZ}\"", fmt::gmtime(static_cast<std::time_t>(metadata.modified_time)))},
      {"data-offset", std::to_string(data.offset)},
      {"data-size", std::to_string(data.size)},
      {"feat-offset", std::to_string(data.offset + data.size)},
      {"hostname", text(Feature::hostname)},
      {"os-release", text(Feature::os_release)},
      {"arch", text(Feature::arch)},
      {"cpu-desc", text(Feature::cpu_description)},
      {"cpuid", text(Feature::cpu_id)},
      {"nrcpus-online", std::to_string(cpus.online)},
      {"nrcpus-avail", std::to_string(cpus.available)}};
  out.write("{\n\t\"linux-perf-json-version\": 1,\n\t\"headers\": {\n");
  for (const auto& [key, value] : headers) out.print("\t\t\"{}\": {},\n", key, value);

  ByteReader clock = features.reader(Feature::clock_data);
  clock.read<uint32_t>();  // Its version.
  const auto clock_id = clock.read<uint32_t>();
  const auto wall = clock.read<uint64_t>();
  const auto reference = clock.read<uint64_t>();
  if (clock.ok())
    out.print("\t\t\"clockid\": {},\n\t\t\"clock-time\": {},\n\t\t\"real-time\": {},\n", clock_id, reference, wall);

  out.print("\t\t\"perf-version\": {},\n\t\t\"cmdline\": [", text(Feature::version));
  std::string_view comma;
  for (const std::string& word : command_line) out.print("{}\n\t\t\t{}", std::exchange(comma, ","), json_string(word));
  out.write("\n\t\t]\n\t},\n\t\"samples\": [");
}

// One worker's. Each sample's text starts with a comma.
class JsonSampleFormatter {
 public:
  JsonSampleFormatter(const resolve::Recording& recording, const tracepoints::Formats& formats)
      : recording_(recording), formats_(formats) {}

  void add(uint32_t event, const perfdata::Sample& sample, resolve::Moment moment, resolve::Resolver& resolver) {
    const perfdata::Attr& attr = recording_.metadata().events[event].attr;
    const resolve::Thread& thread = resolver.enter(sample.pid, sample.tid, moment);
    text.add(",\n\t\t{\n\t\t\t\"timestamp\": ");
    text.add_decimal(sample.time);
    add_number("pid", sample.pid);
    add_number("tid", sample.tid);
    if (attr.samples(perfdata::sample_field::cpu)) add_number("cpu", sample.cpu);
    const auto [name, is_new] = thread_names_.try_emplace(thread.name);
    if (is_new) name->second = json_string(*thread.name);
    add_key("comm");
    text.add(name->second);

    add_key("callchain");
    const resolve::Stack stack = resolver.stack(sample, attr);
    if (stack.frames.empty()) add_frame('[', resolver.sampled_frame(sample), sample.ip);
    for (size_t i = 0; i < stack.frames.size(); ++i)
      add_frame(i == 0 ? '[' : ',', stack.frames[i], raw(stack.addresses[i]));
    text.add("\n\t\t\t]");

    if (const auto* tracepoint = attr.type == perfdata::event_type::tracepoint ? formats_.find(attr.config) : nullptr) {
      for (const tracepoints::Field& field : tracepoint->fields) {
        text.add(fmt::format(",\n\t\t\t{}: {}", json_string(field.name), json_string(field.plain_text(sample.raw))));
      }
    }
    text.add("\n\t\t}");
    ++count;
  }

  TextBuffer text;
  uint64_t count = 0;

 private:
  void add_key(std::string_view key) {
    text.add(",\n\t\t\t\"");
    text.add(key);
    text.add("\": ");
  }
  void add_number(std::string_view key, int64_t number) {
    add_key(key);
    text.add_decimal(number);
  }

  void add_frame(char before, resolve::FrameId frame, uint64_t address) {
    text.add(before);
    text.add("\n\t\t\t\t{\n\t\t\t\t\t\"ip\": \"");
    text.add_hex(address);
    text.add('"');
    if (const resolve::Function* function = recording_.frames().function(frame); function && function->has_name()) {
      const auto [names, is_new] = function_names_.try_emplace(function);
      if (is_new) {
        names->second = ",\n\t\t\t\t\t\"symbol\": " + json_string(function->name());
        if (const resolve::Dso* dso = function->identity().dso)
          names->second += ",\n\t\t\t\t\t\"dso\": " + json_string(dso->short_name());
      }
      text.add(names->second);
    }
    text.add("\n\t\t\t\t}");
  }

  const resolve::Recording& recording_;
  const tracepoints::Formats& formats_;
  absl::flat_hash_map<const std::string*, std::string> thread_names_;
  absl::flat_hash_map<const resolve::Function*, std::string> function_names_;
};

}  // namespace

Result<uint64_t> write_perf_json(Output& out, resolve::Recording& recording, const resolve::SampleFilter& filter,
                                 std::span<const std::string> command_line, Notes& notes) {
  const tracepoints::Formats formats(recording.metadata().features.bytes(perfdata::Feature::tracing_data), notes);
  std::vector<std::unique_ptr<JsonSampleFormatter>> formatters(recording.worker_count());
  for (auto& formatter : formatters) formatter = std::make_unique<JsonSampleFormatter>(recording, formats);
  uint64_t written = 0;
  resolve::Pass pass;
  pass.take = [&](resolve::Records records, resolve::Worker& worker) {
    for (const perfdata::OrderedRecord& record : records) {
      worker.decoder.for_each_sample(record, [&](uint32_t event, const perfdata::Sample& sample) {
        filter.for_part_in_scope(event, sample, [&](const perfdata::Sample& part) {
          formatters[worker.index]->add(event, part, record.order, worker.resolver);
        });
      });
    }
  };
  pass.finish_in_order = [&](resolve::Worker& worker) {
    JsonSampleFormatter& formatter = *formatters[worker.index];
    if (formatter.count > 0) out.write(formatter.text.view().substr(written == 0 ? 1 : 0));
    written += std::exchange(formatter.count, 0);
    formatter.text.clear();
    return !out.failed();
  };
  write_json_headers(out, recording.metadata(), command_line);
  SONDE_TRY(recording.run(pass));
  out.line("\n\t]\n}");
  return written;
}

}  // namespace sonde::features
