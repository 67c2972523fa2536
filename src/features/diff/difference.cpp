#include "features/diff/difference.h"

#include <numeric>
#include <set>

#include "base/text.h"
#include "features/diff/event_pairing.h"
#include "perfdata/wait_sample.h"

namespace sonde::features {
namespace {

constexpr std::string_view build_key_name = "build";

// At most how many samples of each event were lost, or were not taken while the kernel paused the sampling.
std::vector<uint64_t> count_missing_samples(const ComparedProfile& side) {
  constexpr double longest_pause_seconds = 0.01;  // Until the next tick.
  const perfdata::RecordCounts& counts = *side.counts;
  std::vector<uint64_t> missing = counts.lost_samples_by_event;
  missing.resize(side.metadata->events.size());
  // The kernel's own records do not say whose samples they were.
  if (std::reduce(missing.begin(), missing.end()) == 0) std::ranges::fill(missing, counts.lost_records);
  const auto pauses = counts.by_type.find(perfdata::RecordType::throttle);
  for (size_t i = 0; pauses != counts.by_type.end() && i < missing.size(); ++i) {
    const perfdata::Event& event = side.metadata->events[i];
    if (perfdata::is_wait_event(event) || event.attr.sample_period == 0) continue;
    const auto setting = static_cast<double>(event.attr.sample_period);
    const double rate = std::min(event.attr.freq ? setting : counts_time(event) ? 1e9 / setting : 0, 1e6);
    missing[i] += static_cast<uint64_t>(static_cast<double>(pauses->second) * longest_pause_seconds * rate);
  }
  return missing;
}

// One recording's rows, in terms that hold across recordings.
class MatchedSide {
 public:
  explicit MatchedSide(const ComparedProfile& side) : missing_samples(count_missing_samples(side)), side_(side) {
    for (const profile::Cell& cell : side.profile.cells[symbol_])
      names_.push_back(profile::matched_function_name(cell.text));
    for (const profile::Table& table : side.profile.tables) {
      for (const profile::Row& row : table.rows) {
        const std::string &comm = cell(row, comm_).text, &dso = cell(row, dso_).text;
        auto &of_command = commands[comm], &of_binary = binaries[dso];
        builds[dso].insert(cell(row, build_).text);
        if (cell(row, symbol_).is_unnamed) continue;
        of_binary[function(row)] += row.measures.front().self.samples;
        // Every command spends time in the kernel's functions, so those say nothing of which it is.
        if (cell(row, symbol_).mode != 'k') of_command[function(row)] += row.measures.front().self.samples;
      }
    }
  }

  // From now on, its commands and binaries go by the baseline's names.
  profile::BinaryMatches follow(const MatchedSide& baseline) {
    profile::BinaryMatches renamed = profile::match_binaries(baseline.binaries, binaries);
    for (const auto& [old_name, new_name] : renamed) old_binaries_[new_name] = old_name;
    for (const auto& [old_name, new_name] : profile::match_binaries(baseline.commands, commands))
      old_commands_[new_name] = old_name;
    return renamed;
  }

  const profile::Cell& cell(const profile::Row& row, size_t key) const {
    return side_.profile.cells[key][row.cells[key]];
  }
  const profile::Cell& symbol(const profile::Row& row) const { return cell(row, symbol_); }
  const std::string& function(const profile::Row& row) const { return names_[row.cells[symbol_]]; }
  const std::string& binary(const profile::Row& row) const { return old_binary(cell(row, dso_).text); }
  const std::string& command(const profile::Row& row) const { return old_command(cell(row, comm_).text); }
  const std::string& old_binary(const std::string& name) const { return old_name(old_binaries_, name); }
  const std::string& old_command(const std::string& name) const { return old_name(old_commands_, name); }

  // An address means nothing in another build, so the nameless code of a rebuilt binary becomes one row.
  std::string text(const profile::Row& row, size_t key, bool is_rebuilt) const {
    if (key == comm_) return command(row);
    if (key == dso_) return binary(row);
    profile::Cell shown = cell(row, key);
    if (key == symbol_) {
      shown.text = shown.is_unnamed && is_rebuilt ? "[unnamed]" : function(row);
      shown.is_unnamed &= !is_rebuilt;
    }
    std::string text;
    shown.append_to(text);
    return text;
  }

  std::vector<uint64_t> missing_samples;  // By event.
  profile::BinaryFunctions binaries, commands;
  std::map<std::string, std::set<std::string>> builds;

 private:
  static const std::string& old_name(const profile::BinaryMatches& old_names, const std::string& name) {
    const auto found = old_names.find(name);
    return found == old_names.end() ? name : found->second;
  }

  const ComparedProfile& side_;
  size_t comm_ = side_.layout.find_key("comm").value(), dso_ = side_.layout.find_key("dso").value();
  size_t symbol_ = side_.layout.find_key("symbol").value(), build_ = side_.layout.find_key(build_key_name).value();
  std::vector<std::string> names_;  // By symbol cell.
  profile::BinaryMatches old_binaries_, old_commands_;
};

class Comparer {
 public:
  Comparer(std::span<const ComparedProfile> profiles, const DifferenceOptions& options)
      : profiles_(profiles), options_(options), sides_(profiles.begin(), profiles.end()) {}

  Difference compare() {
    Difference difference;
    for (MatchedSide& side : sides_) {
      difference.renamed.push_back(side.follow(sides_.front()));
      for (const auto& [name, builds] : side.builds)
        builds_[side.old_binary(name)].insert(builds.begin(), builds.end());
    }
    for (std::string name : options_.comms) {
      for (const MatchedSide& side : sides_) name = side.old_command(name);
      commands_.insert(name);
    }
    for (const std::string& path : options_.dsos) {
      std::string name(base_name(path));
      for (const MatchedSide& side : sides_) name = side.old_binary(name);
      binaries_.insert(name);
    }
    for (const std::string& name : options_.symbols) functions_.insert(profile::matched_function_name(name));
    choose_keys();

    EventPairing pairing = pair_events(profiles_);
    difference.unmatched_events = std::move(pairing.unmatched);
    for (const PairedEvent& event : pairing.paired) {
      difference.tables.push_back(join(event));
      difference.remarks.insert(difference.remarks.end(), event.remarks.begin(), event.remarks.end());
    }
    return difference;
  }

 private:
  // As in a report, a key that a filter leaves one value needs no column.
  void choose_keys() {
    const profile::Layout& layout = profiles_.front().layout;
    for (const profile::Column& column : layout.shown) {
      if (const size_t* key = std::get_if<size_t>(&column)) keys_.push_back(*key);
    }
    parts_by_binary_ = std::ranges::count(keys_, layout.find_key("symbol").value()) > 0;
    for (const auto& [name, values] : {std::pair("comm", &commands_), {"dso", &binaries_}, {"symbol", &functions_}}) {
      if (values->size() == 1 && keys_.size() > 1) std::erase(keys_, layout.find_key(name).value());
    }
  }

  bool is_wanted(const MatchedSide& side, const profile::Row& row) const {
    const auto passes = [](const std::set<std::string>& wanted, const std::string& name) {
      return wanted.empty() || wanted.contains(name);
    };
    return passes(commands_, side.command(row)) && passes(binaries_, side.binary(row)) &&
           passes(functions_, side.function(row));
  }

  // Its rows and totals hold only what all recordings measured.
  std::vector<const profile::Row*> take_side(const PairedEvent& event, size_t index, DifferenceTable& joined) const {
    const MatchedSide& side = sides_[index];
    std::vector<const profile::Row*> rows;
    profile::Measured whole;
    uint64_t missing = 0;
    for (const profile::Table* table : event.tables[index]) {
      whole.samples += table->samples;
      whole.period += table->totals.front().period;
      missing += side.missing_samples[table->events.front()];
      for (const profile::Row& row : table->rows) {
        if (!event.only || event.only->has(side.symbol(row).mode != '.')) {
          rows.push_back(&row);
        } else {
          whole.samples -= row.measures.front().self.samples;
          whole.period -= row.measures.front().self.period;
        }
      }
    }
    if (perfdata::heap_view_of(*event.event)) whole.samples = samples_of_heap(event, index, whole.period);
    if (whole.samples) whole.usual_period = static_cast<double>(whole.period) / static_cast<double>(whole.samples);
    joined.wholes.push_back(whole);
    joined.totals.push_back({0, 0, whole.usual_period});
    joined.lost.push_back(
        {missing, static_cast<uint64_t>(std::min(static_cast<double>(missing) * whole.usual_period, 1e18))});
    return rows;
  }

  // For the noise. A large block is one sample, but its size is exact, as if it were many.
  uint64_t samples_of_heap(const PairedEvent& event, size_t side, uint64_t bytes) const {
    const perfdata::Event& own = profiles_[side].metadata->events[event.tables[side].front()->events.front()];
    return bytes == 0 ? 0 : (bytes - 1) / std::max<uint64_t>(own.attr.sample_period, 1) + 1;
  }

  DifferenceTable join(const PairedEvent& event) const {
    const bool is_heap = perfdata::heap_view_of(*event.event).has_value();
    const bool is_wall_time = event.tables.front().front()->is_wall_time;
    using enum profile::StackUnit;
    DifferenceTable joined{.event = is_wall_time ? "wall-time" : event.name,
                           .unit = is_heap                     ? bytes
                                   : counts_time(*event.event) ? nanoseconds
                                                               : count,
                           .is_waiting = perfdata::is_wait_event(*event.event) && !is_wall_time,
                           .has_like_rows = event.has_like_stacks};
    for (const size_t key : keys_) joined.headings.push_back(profiles_.front().layout.keys[key].heading);
    std::vector<std::vector<const profile::Row*>> taken(sides_.size());
    for (size_t i = 0; i < sides_.size(); ++i) taken[i] = take_side(event, i, joined);
    const std::vector<profile::Measured> blank = joined.totals;

    std::map<std::vector<std::string>, std::vector<profile::Measured>> rows;
    for (size_t i = 0; i < sides_.size(); ++i) {
      const MatchedSide& side = sides_[i];
      for (const profile::Row* each : taken[i]) {
        const profile::Row& row = *each;
        if (!is_wanted(side, row)) continue;
        const bool is_rebuilt = builds_.at(side.binary(row)).size() > 1 || side.binary(row) == "[unknown]";
        std::vector<std::string> cells;
        cells.reserve(keys_.size() + 1);
        for (const size_t key : keys_) cells.push_back(side.text(row, key, is_rebuilt));
        cells.push_back(parts_by_binary_ ? side.binary(row) : "");
        const auto add = [&](profile::Measured& sum, const profile::Weight& weight) {
          sum.period += weight.period;
          sum.samples = is_heap ? samples_of_heap(event, i, sum.period) : sum.samples + weight.samples;
        };
        // Nameless functions that become one row may have called each other.
        const bool has_children = options_.children && !(is_rebuilt && side.symbol(row).is_unnamed);
        const profile::Measure& measure = row.measures.front();
        add(rows.try_emplace(std::move(cells), blank).first->second[i],
            has_children ? measure.with_children : measure.self);
        add(joined.totals[i], measure.self);
      }
    }
    if (options_.relative) joined.wholes = joined.totals;
    for (auto& [cells, sides] : rows) {
      const auto has_samples = [](const profile::Measured& side) { return side.samples > 0; };
      const bool is_paired = has_samples(sides.front()) && std::ranges::count_if(sides, has_samples) > 1;
      if (is_paired || !options_.baseline_only) joined.rows.push_back({{cells.begin(), cells.end() - 1}, sides});
    }
    return joined;
  }

  std::span<const ComparedProfile> profiles_;
  const DifferenceOptions& options_;
  std::vector<MatchedSide> sides_;
  std::map<std::string, std::set<std::string>> builds_;
  std::set<std::string> commands_, binaries_, functions_;
  std::vector<size_t> keys_;
  bool parts_by_binary_ = false;  // Functions of one name in two binaries stay two rows.
};

}  // namespace

Result<> add_matching_keys(profile::Layout& layout, resolve::Recording& recording, Notes& notes) {
  for (const std::string_view name : {"comm", "dso", "symbol"}) {
    if (!layout.find_key(name))
      layout.keys.push_back(SONDE_TRY(profile::make_sort_keys(name, {}, recording, notes)).front());
  }
  if (layout.has_children()) {
    profile::CodeAspect& symbol = layout.keys[layout.find_key("symbol").value()].code.value();
    symbol.describe = [plain = symbol.describe](const profile::CodeSite& place) {
      const profile::Cell cell = plain(place);
      return cell.is_unnamed
                 ? cell
                 : profile::Cell{
                       .rank = cell.rank, .text = profile::matched_function_name(cell.text), .mode = cell.mode};
    };
  }
  const auto identify = [](const profile::CodeSite& place) {
    return profile::CodeAspect::Identity{reinterpret_cast<uintptr_t>(place.frame->dso), 0};
  };
  const auto describe = [](const profile::CodeSite& place) {
    return profile::Cell{0, place.frame->dso ? place.frame->dso->identity().build_id.hex() : ""};
  };
  layout.keys.push_back({.name = std::string(build_key_name), .code = profile::CodeAspect{identify, describe, false}});
  return {};
}

Difference compare_profiles(std::span<const ComparedProfile> profiles, const DifferenceOptions& options) {
  return Comparer(profiles, options).compare();
}

}  // namespace sonde::features
