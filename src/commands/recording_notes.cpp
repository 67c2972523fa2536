#include "commands/recording_notes.h"

#include <numeric>

#include <fmt/format.h>

#include "analysis/nameless.h"
#include "base/text.h"

namespace sonde::commands {

bool has_samples(const resolve::Recording& recording) {
  return recording.counts().by_type.contains(perfdata::RecordType::sample);
}

void note_gaps(const resolve::Recording& recording, Notes& notes) {
  const perfdata::RecordCounts& counts = recording.counts();
  const auto sum = [](const std::vector<uint64_t>& values) { return std::reduce(values.begin(), values.end()); };
  // A recorder's closing count covers the same losses as the kernel's records do.
  if (const uint64_t lost = std::max(counts.lost_records, sum(counts.lost_samples_by_event))) {
    const double share = 100.0 * static_cast<double>(lost) / static_cast<double>(lost + sum(counts.samples_by_event));
    notes.warn({fmt::format("{} ({:.2f}%) did not reach the recording", counted(lost, "sample"), share),
                {},
                "record with larger buffers (-m) or at a lower rate (-F)"});
  }
  if (counts.by_type.contains(perfdata::RecordType::auxtrace)) {
    notes.note("the recording holds a hardware trace, which is not decoded; only its ordinary samples are used");
  }
}

std::string loss_text(uint64_t lost, uint64_t kept, std::string_view noun) {
  return fmt::format("lost {} ({:.2f}%)", counted(lost, noun),
                     100.0 * static_cast<double>(lost) / static_cast<double>(lost + kept));
}

void explain_nameless(std::span<const analysis::NamelessDso> nameless, Notes& notes) {
  constexpr double least_share = 0.01;
  constexpr size_t most_problems = 3;
  std::vector<std::string> stripped;
  size_t problems = 0;
  for (const auto& [dso, share] : nameless) {
    if (share < least_share && notes.verbosity() <= 0) break;
    if (dso->problem() && (++problems <= most_problems || notes.verbosity() > 0)) notes.warn(*dso->problem());
    if (dso->image() && dso->image()->is_stripped()) stripped.push_back(dso->path());
  }
  if (problems > most_problems && notes.verbosity() <= 0) {
    notes.note(fmt::format("{} more could not be read either; -v lists them", problems - most_problems));
  }
  if (!stripped.empty()) notes.warn(store::explain_stripped_files(stripped));
}

void explain_unread_files(const resolve::FrameTable& frames, Notes& notes) {
  absl::flat_hash_map<const resolve::Dso*, uint64_t> counts;
  for (uint32_t id = 0; id < frames.size(); ++id) {
    const resolve::Dso* dso = frames[resolve::FrameId{id}].dso;
    if (dso && dso->has_failed()) ++counts[dso];
  }
  explain_nameless(analysis::rank_nameless(counts, frames.size()), notes);
}

}  // namespace sonde::commands
