#include "probe/code/entries.h"

namespace sonde::probe {
namespace {

std::optional<Dwarf_Die> linked_entry(Dwarf_Die entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Die linked;
  if (!dwarf_formref_die(dwarf_attr(&entry, name, &attribute), &linked)) return std::nullopt;
  return linked;
}

// Entries have no link to their parent, but they lie in the order of a walk from the top.
std::string enclosing_names(Dwarf_Die entry) {
  std::string names;
  Dwarf_Die parent = unit_of(entry);
  for (int depth = 0; depth < deepest_entry; ++depth) {
    std::optional<Dwarf_Die> nearest;
    for_each_child(parent, [&](Dwarf_Die child) {
      if (child.addr <= entry.addr) nearest = child;
    });
    if (!nearest || nearest->addr == entry.addr) break;
    parent = *nearest;
    if (const std::string_view name = name_of(parent); !name.empty()) names.append(name).append("::");
  }
  return names;
}

}  // namespace

std::string_view name_of(Dwarf_Die entry, unsigned attribute) {
  Dwarf_Attribute found;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&entry, attribute, &found));
  return text ? text : "";
}

std::optional<uint64_t> number_of(Dwarf_Die entry, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Word number = 0;
  if (dwarf_formudata(dwarf_attr_integrate(&entry, attribute, &found), &number) != 0) return std::nullopt;
  return number;
}

std::optional<Dwarf_Die> referenced_by(Dwarf_Die entry, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Die referenced;
  if (!dwarf_formref_die(dwarf_attr_integrate(&entry, attribute, &found), &referenced)) return std::nullopt;
  return referenced;
}

std::string_view linkage_name_of(Dwarf_Die entry) {
  const std::string_view name = name_of(entry, DW_AT_linkage_name);
  return name.empty() ? name_of(entry, DW_AT_MIPS_linkage_name) : name;
}

Dwarf_Die origin_of(Dwarf_Die entry) {
  for (int depth = 0; depth < deepest_entry; ++depth) {
    const auto origin = linked_entry(entry, DW_AT_abstract_origin);
    if (!origin) break;
    entry = *origin;
  }
  return entry;
}

Dwarf_Die unit_of(Dwarf_Die entry) {
  Dwarf_Die unit = entry;
  dwarf_diecu(&entry, &unit, nullptr, nullptr);
  return unit;
}

bool is_c_unit(Dwarf_Die unit) {
  const int language = dwarf_srclang(&unit);
  return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 || language == DW_LANG_C11;
}

std::vector<AddressRange> ranges_of(Dwarf_Die entry) {
  std::vector<AddressRange> ranges;
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&entry, next, &base, &start, &end)) > 0;) {
    ranges.push_back({LinkAddress{start}, LinkAddress{end}});
  }
  return ranges;
}

std::optional<LinkAddress> start_of(Dwarf_Die entry) {
  if (Dwarf_Addr address = 0; dwarf_entrypc(&entry, &address) == 0) return LinkAddress{address};
  // Not the lowest range, which may be a cold part.
  const std::vector<AddressRange> ranges = ranges_of(entry);
  return ranges.empty() ? std::nullopt : std::optional(ranges.front().start);
}

FunctionName full_name_of(Dwarf_Die entry) {
  const std::string_view linkage_name = linkage_name_of(entry);
  if (is_mangled(linkage_name)) return FunctionName::of_symbol(linkage_name);
  const Dwarf_Die origin = origin_of(entry);
  const Dwarf_Die declaration = linked_entry(origin, DW_AT_specification).value_or(origin);
  return {(is_c_unit(unit_of(declaration)) ? "" : enclosing_names(declaration)).append(name_of(entry))};
}

}  // namespace sonde::probe
