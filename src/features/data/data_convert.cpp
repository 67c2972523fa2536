// `data convert`, and its JSON.
#include <filesystem>

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "base/json_writer.h"
#include "base/output.h"
#include "base/text.h"
#include "command/input_options.h"
#include "command/recording_notes.h"
#include "command/result_file.h"
#include "command/typed_command.h"
#include "features/data/ctf_events.h"
#include "resolve/recording.h"
#include "resolve/sample_filter.h"
#include "tracepoints/formats.h"

namespace sonde::features {
namespace {

JsonLayout perf_json_layout(int level) { return {.colon = ": ", .is_indented = true, .level = level}; }

void add_json_headers(JsonWriter& json, const perfdata::Metadata& metadata, std::span<const std::string> command_line) {
  using perfdata::Feature;
  const perfdata::Features& features = metadata.features;
  const perfdata::FileSection data = metadata.header.data;
  const perfdata::CpuCount cpus = features.cpu_count().value_or(perfdata::CpuCount());
  json.key("headers").begin_object().member("header-version", 1);
  json.member("captured-on", fmt::format("{:%FT%TZ}", fmt::gmtime(static_cast<std::time_t>(metadata.modified_time))));
  json.member("data-offset", data.offset).member("data-size", data.size).member("feat-offset", data.offset + data.size);
  json.member("hostname", features.text(Feature::hostname)).member("os-release", features.text(Feature::os_release));
  json.member("arch", features.text(Feature::arch)).member("cpu-desc", features.text(Feature::cpu_description));
  json.member("cpuid", features.text(Feature::cpu_id));
  json.member("nrcpus-online", cpus.online).member("nrcpus-avail", cpus.available);

  ByteReader clock = features.reader(Feature::clock_data);
  clock.read<uint32_t>();  // Its version.
  const auto clock_id = clock.read<uint32_t>();
  const auto wall = clock.read<uint64_t>();
  const auto reference = clock.read<uint64_t>();
  if (clock.ok()) json.member("clockid", clock_id).member("clock-time", reference).member("real-time", wall);

  json.member("perf-version", features.text(Feature::version)).key("cmdline").array(command_line).end_object();
}

// One worker's part of the array of samples.
class JsonSampleFormatter {
 public:
  JsonSampleFormatter(const resolve::Recording& recording, const tracepoints::Formats& formats)
      : recording_(recording), formats_(formats) {}

  void add(uint32_t event, const perfdata::Sample& sample, resolve::Moment moment, resolve::Resolver& resolver) {
    const perfdata::Attr& attr = recording_.metadata().events[event].attr;
    const resolve::Thread& thread = resolver.enter(sample.pid, sample.tid, moment);
    json.begin_object().member("timestamp", sample.time).member("pid", sample.pid).member("tid", sample.tid);
    if (attr.samples(perfdata::sample_field::cpu)) json.member("cpu", sample.cpu);
    json.member("comm", *thread.name).key("callchain").begin_array();
    const resolve::Stack stack = resolver.stack(sample, attr);
    if (stack.frames.empty()) add_frame(resolver.sampled_frame(sample), sample.ip);
    for (size_t i = 0; i < stack.frames.size(); ++i) add_frame(stack.frames[i], raw(stack.addresses[i]));
    json.end_array();

    if (const auto* tracepoint = attr.type == perfdata::event_type::tracepoint ? formats_.find(attr.config) : nullptr) {
      for (const tracepoints::Field& field : tracepoint->fields) json.member(field.name, field.plain_text(sample.raw));
    }
    json.end_object();
    ++count;
  }

  JsonWriter json{perf_json_layout(2)};
  uint64_t count = 0;

 private:
  void add_frame(resolve::FrameId frame, uint64_t address) {
    TextBuffer& ip = json.begin_object().key("ip").item();
    ip.add('"');
    ip.add_hex(address);
    ip.add('"');
    if (const resolve::Function* function = recording_.frames().function(frame); function && function->has_name()) {
      const auto [members, is_new] = function_members_.try_emplace(function);
      if (is_new) {
        in_frame_.member("symbol", function->name());
        if (const resolve::Dso* dso = function->identity().dso) in_frame_.member("dso", dso->short_name());
        members->second = in_frame_.take();
      }
      json.verbatim(members->second);
    }
    json.end_object();
  }

  const resolve::Recording& recording_;
  const tracepoints::Formats& formats_;
  JsonWriter in_frame_{perf_json_layout(5)};
  absl::flat_hash_map<const resolve::Function*, std::string> function_members_;
};

// Uses up the recording's one pass, and returns the number of samples written.
Result<uint64_t> write_perf_json(Output& out, resolve::Recording& recording, const resolve::SampleFilter& filter,
                                 std::span<const std::string> command_line, Notes& notes) {
  const tracepoints::Formats formats(recording.metadata().features.bytes(perfdata::Feature::tracing_data), notes);
  std::vector<std::unique_ptr<JsonSampleFormatter>> formatters(recording.worker_count());
  for (auto& formatter : formatters) formatter = std::make_unique<JsonSampleFormatter>(recording, formats);
  JsonWriter json(perf_json_layout(0));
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
    if (formatter.count > 0) json.send(out, formatter.json.text());
    written += std::exchange(formatter.count, 0);
    formatter.json.clear();
    return !out.failed();
  };
  add_json_headers(json.begin_object().member("linux-perf-json-version", 1), recording.metadata(), command_line);
  json.key("samples").begin_array().send(out);
  SONDE_TRY(recording.run(pass));
  json.end_array().end_object().send_line(out);
  return written;
}

class DataConvert : public Command {
 public:
  cli::OptionTable options() override {
    return cli::OptionTable{
               {0, "to-json=FILE", &json_path_,
                "Write every sample to this file; - is standard output. With -f it may exist"},
               {0, "to-ctf=DIR", &ctf_folder_,
                "Write a trace in the Common Trace Format, for Trace Compass or babeltrace"},
               {0, "all", &ctf_.with_tasks, "In CTF, add the tasks' names, forks, exits and mappings"},
               {0, "tod", &ctf_.time_of_day, "In CTF, give the time of day; it needs a recording made with -k"},
               {0, "time=SPANS", &filter_.times, "Only samples in START,STOP (seconds), or in 0%-10%"},
               {0, "cmdline", &with_arguments_, "Include the recorded command's arguments, which can hold passwords"},
           } +
           input_.table();
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    if (json_path_.empty() == ctf_folder_.empty())
      return fail_usage("one output must be named", {}, "give --to-json FILE or --to-ctf DIR, or see 'sonde export'");
    if (!ctf_folder_.empty()) return convert_to_ctf(context).map([] { return Exit(); });
    if (ctf_.with_tasks || ctf_.time_of_day) return fail_usage("--all and --tod need --to-ctf");
    if (std::error_code ignored;
        !input_.recording.reading.force && std::filesystem::is_regular_file(json_path_, ignored))
      return fail(fmt::format("cannot write '{}'", json_path_), "it exists", "add --force to replace it");
    command::ResultFile file = SONDE_TRY(command::ResultFile::open(json_path_, input_.files()));
    input_.recording.names_kernel = true;
    const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(input_.open(context));
    const auto filter = SONDE_TRY(resolve::SampleFilter::make(filter_, recording->metadata()));
    const command::TypedCommand typed(context.catalog, recording->metadata().features.command_line(), with_arguments_);
    uint64_t samples = 0;
    SONDE_TRY(file.write(context, [&](Output& out) -> Result<> {
      samples = SONDE_TRY(write_perf_json(out, *recording, filter, typed.words(), context.notes));
      return {};
    }));
    command::note_gaps(*recording, context.notes);
    if (!file.is_standard_output())
      context.notes.note(fmt::format("wrote {} to '{}'", counted(samples, "sample"), json_path_));
    return {};
  }

 private:
  Result<> convert_to_ctf(Context& context) {
    const std::shared_ptr<resolve::Recording> recording = SONDE_TRY(input_.open(context));
    const auto filter = SONDE_TRY(resolve::SampleFilter::make(filter_, recording->metadata()));
    CtfWriter writer = SONDE_TRY(CtfWriter::open(ctf_folder_, input_.recording.reading.force));
    const uint64_t samples = SONDE_TRY(write_ctf(writer, *recording, filter, ctf_, context.notes));
    command::note_gaps(*recording, context.notes);
    context.notes.note(fmt::format("wrote {} to '{}'", counted(samples, "sample"), ctf_folder_));
    return {};
  }

  std::string ctf_folder_;
  CtfChoice ctf_;
  command::InputOptions input_;
  resolve::FilterOptions filter_;
  std::string json_path_;
  bool with_arguments_ = false;
};

}  // namespace

extern const CommandInfo data_convert_command{"data convert", "", "Write every sample of a recording as JSON or CTF",
                                              make_command<DataConvert>};

}  // namespace sonde::features
