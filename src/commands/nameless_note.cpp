#include "commands/nameless_note.h"

#include <fmt/format.h>

#include "analysis/nameless.h"

namespace sonde::commands {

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
