#include "probe/debug_info/function_search.h"

#include <algorithm>
#include <set>

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/suggest.h"

namespace sonde::probe {
namespace {

using Match = NamePattern::Match;

// True if some entry of the unit can be a copy of one in another, as after LTO or dwz.
bool can_refer_outside(Dwarf_Die unit) {
  size_t size = 0;
  for (Dwarf_Off offset = 0;; offset += size) {
    Dwarf_Abbrev* shape = dwarf_getabbrev(&unit, offset, &size);
    if (!shape || shape == DWARF_END_ABBREV || size == 0) return false;
    if (dwarf_getabbrevtag(shape) != DW_TAG_inlined_subroutine) continue;
    unsigned name = 0;
    unsigned form = 0;
    for (size_t index = 0; dwarf_getabbrevattr(shape, index, &name, &form, nullptr) == 0; ++index) {
      const bool is_far = form == DW_FORM_ref_addr || form == DW_FORM_GNU_ref_alt || form == DW_FORM_ref_sup4 ||
                          form == DW_FORM_ref_sup8;
      if (name == DW_AT_abstract_origin && is_far) return true;
    }
  }
}

class UnitSearch {
 public:
  UnitSearch(DebugData& debug, const NamePattern& pattern, std::vector<FunctionCopy>& found)
      : debug_(debug), pattern_(pattern), found_(found) {}

  void run(Dwarf_Die unit, const std::function<bool(Dwarf_Die)>& mentions_name) {
    if (is_c_unit(unit) && !(mentions_name(unit) && defines_match(unit)) && !can_refer_outside(unit)) return;
    for (const Dwarf_Die function : debug_.functions_in(unit)) visit(function, function, function, 0);
  }

 private:
  // In C every function is at the top, so most units need no closer look.
  bool defines_match(Dwarf_Die unit) {
    bool found = false;
    for_each_child(unit, [&](Dwarf_Die child) {
      if (found || dwarf_tag(&child) != DW_TAG_subprogram || dwarf_hasattr(&child, DW_AT_declaration)) return;
      found = judge(child).first != Match::none;
    });
    return found;
  }

  std::pair<Match, FunctionName> judge(Dwarf_Die function) {
    const std::string_view linkage_name = linkage_name_of(function);
    if (!pattern_.could_match(name_of(function)) && !pattern_.could_match(linkage_name)) return {};
    const auto [known, is_new] = judged_.try_emplace(origin_of(function).addr);
    if (is_new) {
      FunctionName name = full_name_of(function);
      const Match match = linkage_name == pattern_.typed() ? Match::whole
                          : name.qualified.empty()         ? Match::none
                                                           : pattern_.match(name);
      known->second = {match, std::move(name)};
    }
    return known->second;
  }

  void visit(Dwarf_Die entry, Dwarf_Die caller, Dwarf_Die host, int depth) {
    if (tag_of(entry) != DW_TAG_lexical_block) {
      auto [match, name] = judge(entry);
      const auto start = match == Match::none ? std::nullopt : start_of(entry);
      if (start && debug_.is_code(*start) && (depth == 0 || !is_rejoined_part(debug_, entry, caller))) {
        found_.push_back({.start = *start, .name = std::move(name), .match = match, .entry = entry, .host = host});
      }
      caller = entry;
    }
    if (depth >= deepest_entry) return;
    for_each_child(entry, [&](Dwarf_Die child) {
      const int tag = dwarf_tag(&child);
      if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) visit(child, caller, host, depth + 1);
    });
  }

  DebugData& debug_;
  const NamePattern& pattern_;
  std::vector<FunctionCopy>& found_;
  absl::flat_hash_map<const void*, std::pair<Match, FunctionName>> judged_;
};

std::vector<FunctionCopy> copies_with_symbols(Target& target, const NamePattern& pattern) {
  std::vector<FunctionCopy> copies;
  std::set<LinkAddress> seen;
  for (const TargetSymbol& symbol : target.symbols()) {
    const Match match = symbol.is_function ? pattern.match_symbol(symbol.name) : Match::none;
    // A cold part is jumped to, never called.
    if (match == Match::none || (symbol.name.find(".cold") != std::string::npos && symbol.name != pattern.typed()))
      continue;
    if (!seen.insert(symbol.address).second) continue;
    FunctionCopy copy{symbol.address, FunctionName::of_symbol(symbol.name), match, &symbol};
    if (target.debug()) copy.entry = target.debug()->function_at(symbol.address);
    copy.host = copy.entry;
    copies.push_back(std::move(copy));
  }
  std::ranges::stable_partition(copies, [](const FunctionCopy& copy) { return copy.symbol->is_global; });
  return copies;
}

void add_described_copies(Target& target, const NamePattern& pattern, std::vector<FunctionCopy>& copies) {
  DebugData& debug = *target.debug();
  std::set<LinkAddress> called;
  // gcc gives a static C++ function no linkage name, so only its symbol shows the parameters.
  std::map<const void*, FunctionName> names_by_origin;
  for (const FunctionCopy& copy : copies) {
    called.insert(copy.start);
    if (copy.entry && !copy.name.parameters.empty()) names_by_origin.emplace(origin_of(*copy.entry).addr, copy.name);
  }
  const auto mentions_name = debug.mention_test(pattern.keyword());
  const auto search = [&](Dwarf_Die unit, std::vector<FunctionCopy>& found) {
    UnitSearch(debug, pattern, found).run(unit, mentions_name);
  };
  for (FunctionCopy& copy : debug.search_units<FunctionCopy>(search)) {
    if (!copy.is_inlined()) {
      if (!called.insert(copy.start).second) continue;
      copy.symbol = target.function_at(copy.start);
    }
    if (const auto named = names_by_origin.find(origin_of(*copy.entry).addr); named != names_by_origin.end())
      copy.name = named->second;
    copies.push_back(std::move(copy));
  }
}

SourceLine definition_of_copy(DebugData& debug, const FunctionCopy& copy) {
  if (!copy.entry) return {};
  return copy.is_inlined() ? debug.definition_of(*copy.entry) : FunctionBody(debug, *copy.entry).scopes()[0].definition;
}

// The instances of a template are one function, and so are static functions that only share a name.
Result<> check_one_function(Target& target, const ProbePoint& place, const std::vector<FunctionCopy>& copies) {
  std::map<std::string, const FunctionCopy*> by_signature;
  for (const FunctionCopy& copy : copies) by_signature.emplace(copy.name.signature(), &copy);
  if (by_signature.size() < 2) return {};
  std::set<std::pair<const SourceName*, int>> definitions;
  std::vector<std::string> candidates;
  for (const auto& [signature, copy] : by_signature) {
    const SourceLine definition = copy->entry ? target.debug()->definition_of(*copy->entry) : SourceLine();
    definitions.emplace(definition.file, definition.file ? definition.line : static_cast<int>(definitions.size()));
    if (candidates.size() < 20) candidates.push_back(fmt::format("'{}'", signature));
  }
  // Overloads can share a line. Unlike instances, they also share their whole name.
  std::set<std::string_view> names;
  for (const auto& [signature, copy] : by_signature) names.insert(copy->name.qualified);
  if (definitions.size() < 2 && names.size() == by_signature.size()) return {};
  if (by_signature.size() > candidates.size())
    candidates.push_back(fmt::format("{} more", by_signature.size() - candidates.size()));
  return fail(fmt::format("'{}' is ambiguous", place.function),
              fmt::format("it could be {}", fmt::join(candidates, ", ")),
              "give one of these names, or end the name with '*' for all");
}

}  // namespace

Result<std::vector<FunctionCopy>> find_function(Target& target, const ProbePoint& place, Reach reach) {
  const NamePattern pattern(place.function);
  if (!place.file.empty()) SONDE_TRY(target.debug_for("cannot tell which functions are in " + place.file));
  const auto is_elsewhere = [&](const FunctionCopy& copy) {
    if (place.file.empty()) return false;
    const SourceName* file = definition_of_copy(*target.debug(), copy).file;
    return !file || !file->is_named_by(place.file);
  };
  std::vector<FunctionCopy> copies = copies_with_symbols(target, pattern);
  const auto is_the_one = [&](const FunctionCopy& copy) { return copy.match == Match::whole && !is_elsewhere(copy); };
  if (target.debug() && (reach == Reach::every_copy || std::ranges::none_of(copies, is_the_one))) {
    add_described_copies(target, pattern, copies);
  }
  std::erase_if(copies, is_elsewhere);
  if (pattern.is_glob()) return copies;
  if (std::ranges::count(copies, Match::whole, &FunctionCopy::match)) {
    std::erase_if(copies, [](const FunctionCopy& copy) { return copy.match != Match::whole; });
  }
  SONDE_TRY(check_one_function(target, place, copies));
  return copies;
}

Error explain_missing_function(Target& target, const ProbePoint& place) {
  Error error{fmt::format("cannot find the function '{}'{} in {}", place.function,
                          place.file.empty() ? "" : " of " + place.file, target.label())};
  if (const TargetSymbol* symbol = target.symbol_named(place.function)) {
    error.why = symbol->is_function ? "it is defined in another file" : "that is a variable";
    return error;
  }
  error.why = target.debug() ? "no code has that name"
                             : "no symbol has that name, and without debug info inlined functions cannot be found";
  std::set<std::string> names;
  for (const TargetSymbol& symbol : target.symbols()) {
    if (symbol.is_function) names.insert(FunctionName::of_symbol(symbol.name).qualified);
  }
  error.remedy = did_you_mean(place.function, std::vector(names.begin(), names.end()),
                              target.kind() == TargetKind::program
                                  ? "-F lists its functions; for one that it imports, give -x the library"
                                  : "-F lists its functions; programs and libraries take -x, and modules -m");
  return error;
}

}  // namespace sonde::probe
