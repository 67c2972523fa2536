#include "commands/record_pipeline.h"

#include <fmt/format.h>

#include "base/text.h"
#include "capture/machine_features.h"
#include "commands/version.h"
#include "events/sample_settings.h"
#include "image/vdso.h"
#include "kernel/machine.h"
#include "perfdata/tracing_data.h"
#include "store/build_id_cache.h"

namespace sonde::commands {
namespace {

// Copying the kernel's symbols takes 60 ms, which is out of proportion for a recording of a moment.
constexpr uint64_t samples_worth_kallsyms = 500;

// An event's name may have been changed or given modifiers, so a tracepoint is found by its number if need be.
std::optional<std::string> tracepoint_name_of(kernel::Kernel& kernel, const std::string& tracefs,
                                              const perfdata::Event& event) {
  const auto is_it = [&](std::string_view system, std::string_view name) {
    return kernel::read_number(kernel, fmt::format("{}/events/{}/{}/id", tracefs, system, name)) ==
           static_cast<int64_t>(event.attr.config);
  };
  std::string_view rest = event.name;
  const std::string_view system = take_until(rest, ':'), name = rest.substr(0, rest.find_first_of(":/"));
  if (is_it(system, name)) return fmt::format("{}:{}", system, name);
  const std::vector<std::string> none;
  for (const std::string& folder : kernel.list_folder(tracefs + "/events").value_or(none)) {
    for (const std::string& entry : kernel.list_folder(fmt::format("{}/events/{}", tracefs, folder)).value_or(none)) {
      if (is_it(folder, entry)) return fmt::format("{}:{}", folder, entry);
    }
  }
  return std::nullopt;
}

Result<> describe_tracepoints(kernel::Kernel& kernel, std::span<const perfdata::Event> events,
                              perfdata::Features& features) {
  const auto is_tracepoint = [](const perfdata::Event& event) {
    return event.attr.type == perfdata::event_type::tracepoint;
  };
  if (std::ranges::none_of(events, is_tracepoint)) return {};
  const std::string tracefs = SONDE_TRY(kernel::find_tracefs(kernel));
  std::vector<std::string> names;
  for (const perfdata::Event& event : events) {
    if (!is_tracepoint(event)) continue;
    const auto name = tracepoint_name_of(kernel, tracefs, event);
    if (!name) return fail(fmt::format("cannot describe tracepoint '{}'", event.name), "tracefs does not list it");
    names.push_back(*name);
  }
  const auto read = [&](const std::string& path) -> Result<std::string> {
    auto text = kernel.read_file(fmt::format("{}/{}", tracefs, path));
    if (!text) return fail_errno(fmt::format("cannot read {}/{}", tracefs, path), text.error());
    return *std::move(text);
  };
  features.set(perfdata::Feature::tracing_data,
               perfdata::encode_tracing_data(SONDE_TRY(perfdata::collect_tracing_data(names, read))));
  return {};
}

// As the file describes them.
Result<std::vector<perfdata::Event>> stored_events(const perfdata::EventTable& opened,
                                                   const capture::SessionOptions& options, kernel::Kernel& kernel) {
  std::vector<perfdata::Event> stored = opened.all();
  if (!options.fits_stack_copies) return stored;
  const std::optional<std::string>& names = options.sampling.user_registers;
  const uint64_t wanted_registers = names ? SONDE_TRY(events::parse_registers(kernel.architecture(), *names)) : 0;
  for (perfdata::Event& event : stored) event.attr = resolve::unwound_attr(event.attr, wanted_registers);
  return stored;
}

Result<> copy_kernel_files(const store::BuildIdCache& cache, std::span<const perfdata::BuildIdEntry> files,
                           uint64_t samples) {
  for (const perfdata::BuildIdEntry& file : files) {
    if (file.path == image::vdso_name) SONDE_TRY(cache.add_vdso());
    if (file.path == store::kallsyms_name && samples >= samples_worth_kallsyms)
      SONDE_TRY(cache.add_kallsyms(file.build_id));
  }
  return {};
}

}  // namespace

Result<perfdata::Features> opening_features(const capture::Session& session, Context& context) {
  perfdata::Features features = capture::describe_machine(context.kernel);
  features.set_text(perfdata::Feature::version, fmt::format("7.2.sonde-{}", sonde_version));
  features.set_command_line(context.command_line);
  if (const auto groups = session.opened().groups(); !groups.empty()) features.set_groups(groups);
  capture::describe_event_needs(context.kernel, session.events().all(), features);
  SONDE_TRY(describe_tracepoints(context.kernel, session.events().all(), features));
  return features;
}

Result<std::unique_ptr<RecordPipeline>> RecordPipeline::start(const capture::Session& session,
                                                              const perfdata::OutputFile& file,
                                                              const RecordOptions& options, Context& context) {
  std::unique_ptr<RecordPipeline> pipeline(new RecordPipeline(session, options, context));
  const perfdata::Features features = SONDE_TRY(opening_features(session, context));
  const std::vector<perfdata::Event> stored =
      SONDE_TRY(stored_events(session.events(), options.session, context.kernel));
  capture::RecordSink* next = &pipeline->file_sink_.emplace(
      SONDE_TRY(perfdata::Writer::start(file, stored, features, options.compression_level)), stored);
  if (options.session.fits_stack_copies) {
    const auto kept_file = [&binaries = pipeline->binaries_](const perfdata::MmapRecord& mmap) {
      const capture::BinaryKeeper::Binary* binary = binaries.keep(mmap);
      return binary ? binary->fd.get() : -1;
    };
    next = &pipeline->unwinding_.emplace(session.events(), perfdata::EventTable(stored),
                                         store::SearchOptions{.buildid_dir = context.buildid_dir}, kept_file,
                                         context.notes, *next);
    pipeline->unwinding_->learn(features);
  }
  pipeline->keeping_.emplace(session.events(), pipeline->binaries_, &pipeline->jit_files_, *next);
  return pipeline;
}

Result<> RecordPipeline::close() {
  if (const capture::BpfStage* bpf = session_.bpf_programs()) bpf->describe(file_sink_->writer().features());
  if (options_.no_build_ids) return file_sink_->close({});
  using Which = capture::SampledFiles::Which;
  std::vector<perfdata::BuildIdEntry> files =
      file_sink_->sampled_files().files(options_.all_build_ids ? Which::all : Which::sampled);
  for (perfdata::BuildIdEntry& file : files) {
    if (file.path != image::vdso_name) continue;
    if (const auto vdso = image::open_own_vdso()) file.build_id = (*vdso)->build_id();
  }
  keeping_->complete_build_ids(files);
  if (options_.no_build_id_cache) return file_sink_->close(files);

  // Copies of JIT files are found by ids that the recording lists, so they are made first. The rest can wait.
  const store::BuildIdCache cache(context_.buildid_dir);
  Result<> kept = jit_files_.copy_to(cache, files);
  SONDE_TRY(file_sink_->close(files));
  if (kept) kept = binaries_.copy_to(cache, files);
  if (kept) kept = copy_kernel_files(cache, files, file_sink_->tally().samples);
  if (!kept) {
    context_.notes.warn({"sampled files that are later replaced will have no names", kept.error().summary(),
                         "name another cache with 'sonde --buildid-dir DIR record', or do without one: -N"});
  }
  return {};
}

void RecordPipeline::warn_of_losses() {
  const capture::StreamTally& tally = file_sink_->tally();
  if (const uint64_t lost = tally.lost()) {
    context_.notes.warn({fmt::format("lost {} ({:.2f}%)", counted(lost, "sample"),
                                     100.0 * static_cast<double>(lost) / static_cast<double>(lost + tally.samples)),
                         "the buffers filled faster than they could be emptied",
                         "enlarge them with -m, sample less often with -F or -c, or write to a faster disk"});
  }
  if (tally.throttles > 0) {
    context_.notes.warn({fmt::format("the kernel paused sampling {}", counted(tally.throttles, "time")),
                         "samples came faster than kernel.perf_event_max_sample_rate allows",
                         "sample less often with -F or -c"});
  }
}

void RecordPipeline::summarize(const perfdata::OutputFile& file) {
  Notes& notes = context_.notes;
  warn_of_losses();
  if (const auto line = unwinding_ ? resolve::describe_truncation(unwinding_->tally()) : std::nullopt)
    notes.note(*line);
  const auto silent =
      jit_files_.silent_runtimes(file_sink_->sampled_files().files(capture::SampledFiles::Which::sampled));
  if (!silent.empty() && !options_.jit) {
    notes.note(
        fmt::format("{} did not name the functions of its programs; start it under 'sonde record --jit' to see them",
                    fmt::join(silent, " and ")));
  }
  const uint64_t samples = file_sink_->tally().samples;
  notes.note(fmt::format("wrote {} to {} ({:.3f} MB){}", counted(samples, "sample"), file.name(),
                         static_cast<double>(file_sink_->writer().bytes_written()) / (1 << 20),
                         samples == 0 ? "\n  the target was idle or ended too soon, or the event did not occur" : ""));
}

}  // namespace sonde::commands
