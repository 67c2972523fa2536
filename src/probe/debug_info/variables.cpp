#include "probe/debug_info/variables.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace sonde::probe {
namespace {

Variable described_variable(Target& target, const Site& site, Dwarf_Die entry, std::string name) {
  return {std::move(name), tag_of(entry) == DW_TAG_formal_parameter,
          [&target, entry] { return dwarf_type_of(*target.debug(), entry); },
          [&target, &site, entry](uint64_t offset) { return locate_variable(target, site, entry, offset); }, entry};
}

template <typename Visit>
void for_each_variable(Dwarf_Die scope, const Visit& visit) {
  const auto consider = [&](Dwarf_Die child) {
    const int tag = tag_of(child);
    const bool is_declared = tag == DW_TAG_formal_parameter ||
                             (tag == DW_TAG_variable && !dwarf_hasattr_integrate(&child, DW_AT_artificial));
    if (is_declared && !name_of(child).empty()) visit(child);
  };
  for_each_child(scope, [&](Dwarf_Die child) {
    if (tag_of(child) == DW_TAG_GNU_formal_parameter_pack) for_each_child(child, consider);
    consider(child);
  });
}

bool is_readable(const Variable& variable) {
  const auto storage = variable.locate(0);
  return storage && (storage->is_memory || storage->value.base == Value::Base::zero || storage->value.number == 0);
}

}  // namespace

std::vector<Variable> local_variables(Target& target, const Site& site) {
  std::vector<Variable> variables;
  if (!site.body) return variables;
  const std::vector<Scope>& scopes = site.body->scopes();
  const auto add = [&](Dwarf_Die entry) {
    Variable variable = described_variable(target, site, entry, std::string(name_of(entry)));
    const auto known = std::ranges::find(variables, variable.name, &Variable::name);
    if (known == variables.end()) {
      variables.push_back(std::move(variable));
    } else {
      *known = std::move(variable);
    }
  };
  // The abstract instance gives the order, and has the static variables and those that this copy has lost.
  for_each_variable(origin_of(scopes[site.scope].entry), add);
  for (size_t index = site.scope; index < scopes.size(); ++index) {
    const Scope& scope = scopes[index];
    if (index == site.scope || (scope.function == site.scope && scope.contains(site.address)))
      for_each_variable(scope.entry, add);
  }
  return variables;
}

std::vector<Variable> unit_variables(Target& target, const Site& site) {
  std::map<std::string, Dwarf_Die> entries;
  std::vector<Variable> variables;
  if (!site.body) return variables;
  // With LTO, the unit of the abstract instance is the one that was written.
  const Dwarf_Die function = site.body->scopes()[site.scope].entry;
  for (const Dwarf_Die unit : {unit_of(origin_of(function)), unit_of(function)}) {
    for_each_outer_entry(unit, [&](Dwarf_Die entry) {
      if (tag_of(entry) != DW_TAG_variable || name_of(entry).empty()) return;
      const auto [known, is_new] = entries.try_emplace(full_name_of(entry).qualified, entry);
      if (!is_new && dwarf_hasattr(&entry, DW_AT_location)) known->second = entry;
    });
  }
  variables.reserve(entries.size());
  for (const auto& [name, entry] : entries) variables.push_back(described_variable(target, site, entry, name));
  return variables;
}

std::optional<Variable> find_global_variable(Target& target, const Site& site, const std::string& name) {
  const NamePattern pattern(name);
  std::optional<Variable> found;
  for (Variable& variable : unit_variables(target, site)) {
    const NamePattern::Match match = pattern.match({variable.name});
    if (match == NamePattern::Match::whole) return std::move(variable);
    if (match == NamePattern::Match::tail && !found) found = std::move(variable);
  }
  if (found) return found;
  // Another unit's static variable would be a surprise, unless there is no telling units apart.
  const auto symbol = std::ranges::find_if(target.symbols(), [&](const TargetSymbol& each) {
    return !each.is_function && (each.is_global || !site.body || target.kind() == TargetKind::program) &&
           pattern.match_symbol(each.name) == NamePattern::Match::whole;
  });
  if (symbol == target.symbols().end()) return std::nullopt;
  const uint64_t size = symbol->size > 0 ? symbol->size : 8;
  Variable variable{.name = name, .type = [size] { return DataType{.name = "unknown", .size = size}; }};
  variable.locate = [address = raw(symbol->address)](uint64_t offset) {
    return Storage{{.base = Value::Base::load_bias, .number = address + offset}, true};
  };
  if (DebugData* debug = target.debug()) {
    const auto is_variable = [&](Dwarf_Die entry) {
      return tag_of(entry) == DW_TAG_variable && pattern.match(full_name_of(entry)) == NamePattern::Match::whole;
    };
    const std::vector<Dwarf_Die> entries = debug->find_entries(name.substr(name.rfind(':') + 1), is_variable);
    if (!entries.empty()) variable.type = [debug, entry = entries.front()] { return dwarf_type_of(*debug, entry); };
  }
  return variable;
}

std::string describe_ranges(const Variable& variable, const Site& site) {
  std::optional<Dwarf_Die> entry = variable.entry;
  Dwarf_Attribute location;
  if (!entry || !site.body || !dwarf_attr(&*entry, DW_AT_location, &location)) return {};
  const std::vector<AddressRange> function = ranges_of(site.body->scopes()[site.scope].entry);
  std::vector<std::string> parts;
  Dwarf_Addr base = 0, start = 0, end = 0;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  for (ptrdiff_t next = 0;
       (next = dwarf_getlocations(&location, next, &base, &start, &end, &operations, &count)) > 0;) {
    for (const AddressRange& code : function) {
      const LinkAddress from = std::max(LinkAddress{start}, LinkAddress{code.start}),
                        to = std::min(LinkAddress{end}, LinkAddress{code.end});
      const auto offset = [&](LinkAddress address) {
        return static_cast<int64_t>(address - LinkAddress{function.front().start});
      };
      if (from < to) parts.push_back(fmt::format("{}-{}", offset(from), offset(to)));
    }
  }
  return parts.empty() ? "" : fmt::format("{}+[{}]", site.function, fmt::join(parts, ","));
}

std::vector<std::string> places_with_variable(Target& target, const Site& site, std::string_view name) {
  std::vector<std::string> places;
  if (!site.body) return places;
  const auto is_readable_at = [&](LinkAddress address) {
    const Site other{.address = address, .body = site.body, .scope = site.scope};
    const std::vector<Variable> variables = local_variables(target, other);
    const auto found = std::ranges::find(variables, name, &Variable::name);
    return found != variables.end() && is_readable(*found);
  };
  const Scope& function = site.body->scopes()[site.scope];
  std::vector<LineStart> starts = site.body->lines();
  std::ranges::stable_sort(starts, {}, [&](const LineStart& start) {
    return std::min(start.address - site.address, site.address - start.address);
  });
  std::set<int> lines;
  for (const LineStart& start : starts) {
    if (start.function != site.scope || start.source.file != function.definition.file || !is_readable_at(start.address))
      continue;
    if (lines.insert(start.source.line).second)
      places.push_back(fmt::format("{}:{}", site.function, start.source.line - function.definition.line));
  }
  if (!places.empty()) return places;

  // It may live only from the middle of one line to the start of the next.
  for (const Scope& scope : site.body->scopes()) {
    if (scope.function != site.scope) continue;
    for_each_variable(scope.entry, [&](Dwarf_Die entry) {
      Dwarf_Attribute attribute;
      Dwarf_Addr base = 0;
      Dwarf_Addr start = 0;
      Dwarf_Addr end = 0;
      Dwarf_Op* operations = nullptr;
      size_t count = 0;
      if (name_of(entry) != name || !dwarf_attr(&entry, DW_AT_location, &attribute)) return;
      for (ptrdiff_t next = 0;
           (next = dwarf_getlocations(&attribute, next, &base, &start, &end, &operations, &count)) > 0;) {
        if (start < end && start > 0 && is_readable_at(LinkAddress{start}))
          places.push_back(target.describe(LinkAddress{start}));
      }
    });
  }
  return places;
}

}  // namespace sonde::probe
