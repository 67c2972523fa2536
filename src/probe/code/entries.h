// Small questions about entries of debug info. An entry is a handle, which libdw wants to be able to change.
#pragma once
#include <dwarf.h>

#include <optional>
#include <string_view>
#include <vector>

#include <elfutils/libdw.h>

#include "base/address.h"
#include "probe/names.h"

namespace sonde::probe {

// Limits every walk, as damaged debug info can have cycles.
constexpr int deepest_entry = 128;

struct AddressRange {
  LinkAddress start{};
  LinkAddress end{};

  bool contains(LinkAddress address) const { return address >= start && address < end; }
};

template <typename Visit>
void for_each_child(Dwarf_Die parent, Visit visit) {
  Dwarf_Die child;
  for (int state = dwarf_child(&parent, &child); state == 0; state = dwarf_siblingof(&child, &child)) visit(child);
}

inline int tag_of(Dwarf_Die entry) { return dwarf_tag(&entry); }

// The entries at the top of a unit, and within its namespaces.
template <typename Visit>
void for_each_outer_entry(Dwarf_Die parent, const Visit& visit, int depth = 0) {
  for_each_child(parent, [&](Dwarf_Die child) {
    if (tag_of(child) != DW_TAG_namespace) return visit(child);
    if (depth < deepest_entry) for_each_outer_entry(child, visit, depth + 1);
  });
}

// These three also look in the abstract instance and the declaration that the entry completes.
std::string_view name_of(Dwarf_Die entry, unsigned attribute = DW_AT_name);
std::optional<uint64_t> number_of(Dwarf_Die entry, unsigned attribute);
std::optional<Dwarf_Die> referenced_by(Dwarf_Die entry, unsigned attribute);

std::string_view linkage_name_of(Dwarf_Die entry);
// The abstract instance that all copies of a function or variable share, or else the entry itself.
Dwarf_Die origin_of(Dwarf_Die entry);
Dwarf_Die unit_of(Dwarf_Die entry);
bool is_c_unit(Dwarf_Die unit);

std::vector<AddressRange> ranges_of(Dwarf_Die entry);
// Where a function or an inlined copy is entered. Empty if it owns no code.
std::optional<LinkAddress> start_of(Dwarf_Die entry);

// With its namespaces and classes.
FunctionName full_name_of(Dwarf_Die entry);

}  // namespace sonde::probe
