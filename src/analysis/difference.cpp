#include "analysis/difference.h"

#include <set>

#include "base/text.h"

namespace sonde::analysis {
namespace {

constexpr std::string_view build_key_name = "build";

bool counts_time(const perfdata::Event& event) {
  constexpr uint64_t cpu_clock = 0, task_clock = 1;
  return event.name == "offcpu-time" || (event.attr.type == perfdata::event_type::software &&
                                         (event.attr.config == cpu_clock || event.attr.config == task_clock));
}

// A tracepoint's number, like a PMU's, changes from boot to boot.
bool is_like_event(const perfdata::Event& a, const perfdata::Event& b) {
  return a.attr.type == b.attr.type && a.attr.config == b.attr.config &&
         a.attr.type != perfdata::event_type::tracepoint;
}

const Table* counterpart_of(const perfdata::Event& wanted, const ComparedProfile& side) {
  const auto find = [&](auto test) -> const Table* {
    const auto found = std::ranges::find_if(
        side.profile.tables, [&](const Table& table) { return test(side.metadata->events[table.events.front()]); });
    return found == side.profile.tables.end() ? nullptr : &*found;
  };
  if (const Table* table = find([&](const perfdata::Event& event) { return event.name == wanted.name; })) return table;
  if (const Table* table = find([&](const perfdata::Event& event) { return is_like_event(event, wanted); }))
    return table;
  // The two timers measure the same thing.
  const auto is_timer = [](const perfdata::Event& event) { return counts_time(event) && event.name != "offcpu-time"; };
  return is_timer(wanted) ? find(is_timer) : nullptr;
}

// One recording's rows, in terms that hold across recordings.
class MatchedSide {
 public:
  explicit MatchedSide(const ComparedProfile& side) : side_(side) {
    for (const Cell& cell : side.profile.cells[symbol_]) names_.push_back(matched_function_name(cell.text));
    for (const Table& table : side.profile.tables) {
      for (const Row& row : table.rows) {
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
  BinaryMatches follow(const MatchedSide& baseline) {
    BinaryMatches renamed = match_binaries(baseline.binaries, binaries);
    for (const auto& [old_name, new_name] : renamed) old_binaries_[new_name] = old_name;
    for (const auto& [old_name, new_name] : match_binaries(baseline.commands, commands))
      old_commands_[new_name] = old_name;
    return renamed;
  }

  const Cell& cell(const Row& row, size_t key) const { return side_.profile.cells[key][row.cells[key]]; }
  const Cell& symbol(const Row& row) const { return cell(row, symbol_); }
  const std::string& function(const Row& row) const { return names_[row.cells[symbol_]]; }
  const std::string& binary(const Row& row) const { return old_binary(cell(row, dso_).text); }
  const std::string& command(const Row& row) const { return old_command(cell(row, comm_).text); }
  const std::string& old_binary(const std::string& name) const { return old_name(old_binaries_, name); }
  const std::string& old_command(const std::string& name) const { return old_name(old_commands_, name); }

  // An address means nothing in another build, so the nameless code of a rebuilt binary becomes one row.
  std::string text(const Row& row, size_t key, bool is_rebuilt) const {
    if (key == comm_) return command(row);
    if (key == dso_) return binary(row);
    Cell shown = cell(row, key);
    if (key == symbol_) {
      shown.text = shown.is_unnamed && is_rebuilt ? "[unnamed]" : function(row);
      shown.is_unnamed &= !is_rebuilt;
    }
    std::string text;
    shown.append_to(text);
    return text;
  }

  BinaryFunctions binaries, commands;
  std::map<std::string, std::set<std::string>> builds;

 private:
  static const std::string& old_name(const BinaryMatches& old_names, const std::string& name) {
    const auto found = old_names.find(name);
    return found == old_names.end() ? name : found->second;
  }

  const ComparedProfile& side_;
  size_t comm_ = side_.layout.find_key("comm").value(), dso_ = side_.layout.find_key("dso").value();
  size_t symbol_ = side_.layout.find_key("symbol").value(), build_ = side_.layout.find_key(build_key_name).value();
  std::vector<std::string> names_;  // By symbol cell.
  BinaryMatches old_binaries_, old_commands_;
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
    for (const std::string& name : options_.symbols) functions_.insert(matched_function_name(name));
    choose_keys();

    for (const Table& table : profiles_.front().profile.tables) {
      const perfdata::Event& event = profiles_.front().metadata->events[table.events.front()];
      if (event.attr.is_dummy()) continue;
      std::vector<const Table*> tables{&table};
      for (const ComparedProfile& side : profiles_.subspan(1)) tables.push_back(counterpart_of(event, side));
      if (std::ranges::count(tables, nullptr)) {
        difference.unmatched_events.push_back(event.name);
      } else if (std::ranges::any_of(tables, [](const Table* each) { return each->samples > 0; })) {
        difference.tables.push_back(join(event, tables));
      }
    }
    return difference;
  }

 private:
  // As in a report, a key that a filter leaves one value needs no column.
  void choose_keys() {
    const Layout& layout = profiles_.front().layout;
    for (const Column& column : layout.shown) {
      if (const size_t* key = std::get_if<size_t>(&column)) keys_.push_back(*key);
    }
    parts_by_binary_ = std::ranges::count(keys_, layout.find_key("symbol").value()) > 0;
    for (const auto& [name, values] : {std::pair("comm", &commands_), {"dso", &binaries_}, {"symbol", &functions_}}) {
      if (values->size() == 1 && keys_.size() > 1) std::erase(keys_, layout.find_key(name).value());
    }
  }

  bool is_wanted(const MatchedSide& side, const Row& row) const {
    const auto passes = [](const std::set<std::string>& wanted, const std::string& name) {
      return wanted.empty() || wanted.contains(name);
    };
    return passes(commands_, side.command(row)) && passes(binaries_, side.binary(row)) &&
           passes(functions_, side.function(row));
  }

  DifferenceTable join(const perfdata::Event& event, std::span<const Table* const> tables) const {
    DifferenceTable joined{.event = event.name, .is_time = counts_time(event)};
    for (const size_t key : keys_) joined.headings.push_back(profiles_.front().layout.keys[key].heading);
    std::vector<Measured> blank;
    for (const Table* table : tables) {
      const Weight& whole = table->totals.front();
      const double usual = whole.samples ? static_cast<double>(whole.period) / static_cast<double>(whole.samples) : 0;
      joined.wholes.push_back({whole.samples, whole.period, usual});
      blank.push_back({0, 0, usual});
    }
    joined.totals = blank;

    std::map<std::vector<std::string>, std::vector<Measured>> rows;
    for (size_t i = 0; i < tables.size(); ++i) {
      const MatchedSide& side = sides_[i];
      for (const Row& row : tables[i]->rows) {
        if (!is_wanted(side, row)) continue;
        const bool is_rebuilt = builds_.at(side.binary(row)).size() > 1 || side.binary(row) == "[unknown]";
        std::vector<std::string> cells;
        cells.reserve(keys_.size() + 1);
        for (const size_t key : keys_) cells.push_back(side.text(row, key, is_rebuilt));
        cells.push_back(parts_by_binary_ ? side.binary(row) : "");
        for (Measured* sum : {&rows.try_emplace(std::move(cells), blank).first->second[i], &joined.totals[i]}) {
          sum->samples += row.measures.front().self.samples;
          sum->period += row.measures.front().self.period;
        }
      }
    }
    if (options_.relative) joined.wholes = joined.totals;
    for (auto& [cells, sides] : rows) {
      const auto has_samples = [](const Measured& side) { return side.samples > 0; };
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

Result<> add_matching_keys(Layout& layout, resolve::Recording& recording, Notes& notes) {
  for (const std::string_view name : {"comm", "dso", "symbol"}) {
    if (!layout.find_key(name)) layout.keys.push_back(SONDE_TRY(make_sort_keys(name, {}, recording, notes)).front());
  }
  const auto identify = [](const Place& place) {
    return CodeAspect::Identity{reinterpret_cast<uintptr_t>(place.frame->dso), 0};
  };
  const auto describe = [](const Place& place) {
    return Cell{0, place.frame->dso ? place.frame->dso->identity().build_id.hex() : ""};
  };
  layout.keys.push_back({.name = std::string(build_key_name), .code = CodeAspect{identify, describe, false}});
  return {};
}

Difference compare_profiles(std::span<const ComparedProfile> profiles, const DifferenceOptions& options) {
  return Comparer(profiles, options).compare();
}

}  // namespace sonde::analysis
