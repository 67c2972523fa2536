#include "events/list_search.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/suggest.h"
#include "base/text.h"

namespace sonde::events {
namespace {

struct ListWord {
  std::string_view word;
  std::vector<ListKind> kinds;
};

std::vector<ListWord> list_words() {
  using enum ListKind;
  return {{"hw", {hardware}},        {"hardware", {hardware}},
          {"cache", {cache}},        {"hwcache", {cache}},
          {"sw", {software, tool}},  {"software", {software, tool}},
          {"tool", {tool}},          {"pmu", {pmu, vendor}},
          {"pfm", {vendor}},         {"tracepoint", {tracepoint}},
          {"metric", {metric}},      {"metrics", {metric}},
          {"metricgroup", {metric}}, {"metricgroups", {metric}},
          {"sdt", {marker}},         {"", {hardware, cache, software, tool, pmu, vendor, tracepoint, marker, metric}}};
}

// A pattern with a colon is a tracepoint's, and must match all of it. Any other may match a part of a name.
bool entry_matches(const ListEntry& entry, const std::string& pattern) {
  const std::string glob = pattern.find(':') == std::string::npos ? "*" + pattern + "*" : pattern;
  const auto matches = [&](const std::string& name) { return !name.empty() && matches_glob(glob, name); };
  return matches(entry.name) || matches(entry.other_name) || std::ranges::any_of(entry.groups, matches);
}

bool is_of_unit(Catalog& catalog, const ListEntry& entry, const std::string& unit) {
  if (unit.empty() || entry.pmu == unit) return true;
  // An event of every core type has no PMU of its own.
  const bool is_on_cores = entry.pmu.empty() && entry.kind != ListKind::metric;
  return std::ranges::any_of(catalog.pmus().matching(unit), [&](const Pmu* pmu) {
    return pmu->name() == entry.pmu || (is_on_cores && pmu->is_core());
  });
}

void note_no_match(const std::string& pattern, const std::vector<ListEntry>& all, Notes& notes) {
  std::vector<std::string> names;
  names.reserve(all.size());
  for (const ListEntry& entry : all) names.push_back(entry.name);
  notes.warn(
      {fmt::format("nothing that works on this machine matches '{}'", pattern), {}, did_you_mean(pattern, names)});
}

}  // namespace

Result<std::vector<ListEntry>> search_entries(Catalog& catalog, const std::string& wanted, const std::string& unit,
                                              Notes& notes,
                                              const std::function<std::vector<ListEntry>()>& list_markers) {
  const std::vector<ListWord> words = list_words();
  const auto word = std::ranges::find(words, lower_case(wanted), &ListWord::word);
  const bool is_pattern = word == words.end();
  std::vector<ListEntry> all;
  for (const ListKind kind : (is_pattern ? words.back() : *word).kinds) {
    const bool is_of_markers = kind == ListKind::marker;
    if (is_of_markers ? !list_markers : wanted.starts_with("sdt_") && kind != ListKind::tracepoint) continue;
    Result<std::vector<ListEntry>> entries = is_of_markers ? list_markers() : list_entries(catalog, kind);
    if (!entries && wanted.starts_with("sdt_")) continue;
    if (!entries && (wanted == "tracepoint" || wanted.find(':') != std::string::npos)) return entries;
    if (!entries) notes.warn(entries.error());
    if (entries) std::ranges::move(*entries, std::back_inserter(all));
    const bool lacks_hardware =
        kind == ListKind::hardware && !is_pattern && all.empty() && catalog.pmus().cores().empty();
    if (lacks_hardware) notes.note(why_no_counters(catalog.kernel()));
  }
  std::erase_if(all, [&](const ListEntry& entry) { return !is_of_unit(catalog, entry, unit); });
  if (!is_pattern) return all;

  std::vector<ListEntry> found;
  std::ranges::copy_if(all, std::back_inserter(found),
                       [&](const ListEntry& entry) { return entry_matches(entry, wanted); });
  if (found.empty()) note_no_match(wanted, all, notes);
  return found;
}

}  // namespace sonde::events
