#include "command/recording_notes.h"

#include <numeric>

#include <fmt/format.h>

#include "base/text.h"
#include "capture/unsampled/unsampled_time.h"
#include "profile/missing_symbols.h"

namespace sonde::command {

namespace {

uint64_t sum_over_events(const std::vector<uint64_t>& values) { return std::reduce(values.begin(), values.end()); }

// A recorder's closing count covers the same losses as the kernel's records do.
uint64_t lost_samples_of(const perfdata::RecordCounts& counts) {
  return std::max(counts.lost_records, sum_over_events(counts.lost_samples_by_event));
}

std::optional<Error> explain_recorded_loss(const perfdata::RecordCounts& counts) {
  const uint64_t lost = lost_samples_of(counts), all = lost + sum_over_events(counts.samples_by_event);
  if (lost == 0) return std::nullopt;
  const std::string what = fmt::format("{} ({:.2f}%) did not reach the recording", counted(lost, "sample"),
                                       100.0 * static_cast<double>(lost) / static_cast<double>(all));
  // Only LOST records speak of a buffer. LOST_SAMPLES also count what a PMU or a filter dropped.
  if (counts.lost_records * 2 >= lost)
    return Error{what, {}, "record with larger buffers (-m) or at a lower rate (-F)"};
  return Error{what, "the kernel or the PMU dropped them, without reporting a full buffer",
               "record at a lower rate (-F)"};
}

bool samples_only_user_code(const resolve::Recording& recording) {
  bool is_so = false;
  const std::vector<uint64_t>& samples = recording.counts().samples_by_event;
  for (uint32_t index = 0; index < samples.size(); ++index) {
    const perfdata::Attr& attr = recording.metadata().events[index].attr;
    const bool is_wait =
        attr.type == perfdata::event_type::software && attr.config == perfdata::software_event::bpf_output;
    if (samples[index] == 0 || is_wait || attr.type == perfdata::event_type::tracepoint) continue;
    if (!attr.exclude_kernel) return false;
    is_so = true;
  }
  return is_so;
}

std::optional<Error> explain_empty_heap(const resolve::Recording& recording) {
  const perfdata::HeapSummary* heap = recording.heap();
  if (!heap || heap->bytes(perfdata::HeapView::live) != 0) return std::nullopt;
  if (heap->bytes(perfdata::HeapView::peak) != 0)
    return Error{"no memory was live at the end", "all that was sampled had been freed",
                 "see --heap=peak or --heap=allocated"};
  return Error{"no allocation was sampled", "the program allocated little, or sonde could not see into it",
               "see what 'sonde record --heap' said, or sample more often with --heap=1K"};
}

}  // namespace

bool has_samples(const resolve::Recording& recording) {
  return recording.counts().by_type.contains(perfdata::RecordType::sample);
}

std::vector<Error> list_caveats(const resolve::Recording& recording) {
  const perfdata::RecordCounts& counts = recording.counts();
  const auto count_of = [&](perfdata::RecordType type) {
    return counts.by_type.contains(type) ? counts.by_type.at(type) : 0;
  };
  std::vector<Error> caveats;
  if (const auto loss = explain_recorded_loss(counts)) caveats.push_back(*loss);
  if (counts.unsampled.matters()) {
    caveats.push_back(capture::explain_unsampled(
        counts.unsampled,
        {recording.metadata().events[0].attr.exclude_kernel != 0, count_of(perfdata::RecordType::fork),
         sum_over_events(counts.samples_by_event), lost_samples_of(counts)}));
  }
  if (const auto gap = explain_empty_heap(recording)) caveats.push_back(*gap);
  if (samples_only_user_code(recording)) {
    caveats.push_back({"only user code was sampled", "time in the kernel is not in this profile",
                       "to see it, record without :u, as root or with kernel.perf_event_paranoid at 1"});
  }
  return caveats;
}

void note_caveats(const resolve::Recording& recording, Notes& notes) {
  note_gaps(recording, notes);
  for (const Error& caveat : list_caveats(recording)) notes.warn(caveat);
}

void note_missing_command_lines(const resolve::Recording& recording, Notes& notes) {
  if (!recording.counts().has_command_lines)
    notes.note("the recording has no command lines, so names stand in for them; record with --cmdline");
}

void note_gaps(const resolve::Recording& recording, Notes& notes) {
  const perfdata::RecordCounts& counts = recording.counts();
  if (const auto loss = explain_recorded_loss(counts)) notes.warn(*loss);
  if (counts.by_type.contains(perfdata::RecordType::auxtrace)) {
    notes.note("the recording holds a hardware trace, which was not decoded; only its ordinary samples are used");
  }
}

std::vector<Error> list_missing_symbols(std::span<const profile::MissingSymbols> missing_symbols, bool lists_all) {
  constexpr double min_share = 0.01;
  constexpr size_t max_problems = 3;
  std::vector<Error> problems;
  std::vector<std::string> stripped;
  for (const auto& [dso, share] : missing_symbols) {
    if (share < min_share && !lists_all) break;
    if (dso->problem()) problems.push_back(*dso->problem());
    if (dso->image() && dso->image()->is_stripped()) stripped.push_back(dso->path());
  }
  if (const size_t all = problems.size(); all > max_problems && !lists_all) {
    problems.resize(max_problems);
    problems.push_back({fmt::format("{} more could not be read either; -v lists them", all - max_problems)});
  }
  if (!stripped.empty()) problems.push_back(store::explain_stripped_files(stripped));
  return problems;
}

void explain_missing_symbols(std::span<const profile::MissingSymbols> missing_symbols, Notes& notes) {
  for (const Error& problem : list_missing_symbols(missing_symbols, notes.verbosity() > 0)) notes.warn(problem);
}

void explain_unread_files(const resolve::FrameTable& frames, Notes& notes) {
  absl::flat_hash_map<const resolve::Dso*, uint64_t> counts;
  for (uint32_t id = 0; id < frames.size(); ++id) {
    const resolve::Dso* dso = frames[resolve::FrameId{id}].dso;
    if (dso && dso->has_failed()) ++counts[dso];
  }
  std::vector<profile::MissingSymbols> files;
  files.reserve(counts.size());
  for (const auto& [dso, count] : counts)
    files.push_back({dso, static_cast<double>(count) / static_cast<double>(frames.size())});
  std::ranges::sort(files, {},
                    [](const auto& file) { return std::pair(-file.share, std::string_view(file.dso->path())); });
  explain_missing_symbols(files, notes);
}

}  // namespace sonde::command
