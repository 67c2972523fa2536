#include "profile/data_types/variable_places.h"

namespace sonde::profile {
namespace {

constexpr size_t most_object_places = 20'000;  // In one function.

std::optional<uint64_t> static_address_of(Dwarf_Die variable) {
  Dwarf_Attribute location, indexed;
  Dwarf_Op* operation = nullptr;
  size_t count = 0;
  if (dwarf_getlocation(dwarf_attr(&variable, DW_AT_location, &location), &operation, &count) != 0 || count != 1)
    return std::nullopt;
  if (operation->atom == DW_OP_addr) return operation->number;
  Dwarf_Addr address = 0;
  if (operation->atom != DW_OP_addrx || dwarf_getlocation_attr(&location, operation, &indexed) != 0 ||
      dwarf_formaddr(&indexed, &address) != 0)
    return std::nullopt;
  return address;
}

std::optional<ObjectPlace> frame_base_of(Dwarf_Die function) {
  Dwarf_Attribute attribute;
  Dwarf_Op* operation = nullptr;
  size_t count = 0;
  if (dwarf_getlocation(dwarf_attr(&function, DW_AT_frame_base, &attribute), &operation, &count) != 0 || count != 1)
    return std::nullopt;
  if (operation->atom == DW_OP_call_frame_cfa) return ObjectPlace{.base = ObjectPlace::call_frame};
  if (operation->atom < DW_OP_reg0 || operation->atom > DW_OP_reg15) return std::nullopt;
  return ObjectPlace{.base = operation->atom - int{DW_OP_reg0}};
}

std::optional<ObjectPlace> place_by(std::span<const Dwarf_Op> operations, const Type* type,
                                    std::optional<ObjectPlace> frame_base) {
  const bool is_value = operations.size() == 2 && operations[1].atom == DW_OP_stack_value;
  if (operations.size() != 1 && !is_value) return std::nullopt;
  const int atom = operations[0].atom;
  const auto offset = static_cast<int32_t>(operations[0].number);
  ObjectPlace place;
  if (atom >= DW_OP_reg0 && atom <= DW_OP_reg15) {
    place = {.base = atom - int{DW_OP_reg0}, .is_pointed_to = true};
  } else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg15) {
    place = {.base = atom - int{DW_OP_breg0}, .offset = offset, .is_pointed_to = is_value};
  } else if (atom == DW_OP_fbreg && frame_base && !is_value) {
    place = {.base = frame_base->base, .offset = offset};
  } else {
    return std::nullopt;
  }
  place.type = place.is_pointed_to ? type->pointee() : type;
  return place.type ? std::optional(place) : std::nullopt;
}

}  // namespace

std::vector<ObjectPlace> VariablePlaces::places_in(Dwarf_Die function) {
  statics_.clear();
  std::vector<ObjectPlace> places;
  add_scope(function, frame_base_of(function), 0, places);
  return places;
}

void VariablePlaces::add_scope(Dwarf_Die scope, std::optional<ObjectPlace> frame_base, int depth,
                               std::vector<ObjectPlace>& places) {
  const std::vector<probe::AddressRange> ranges = probe::ranges_of(scope);
  probe::for_each_child(scope, [&](Dwarf_Die child) {
    const int tag = probe::tag_of(child);
    if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) && depth < probe::deepest_entry)
      return add_scope(child, frame_base, depth + 1, places);
    Dwarf_Attribute location;
    if ((tag != DW_TAG_variable && tag != DW_TAG_formal_parameter) || !dwarf_attr(&child, DW_AT_location, &location))
      return;
    if (const auto address = static_address_of(child)) statics_.try_emplace(*address, child);
    const Type* type = types_.intern(probe::dwarf_type_of(debug_, child));
    Dwarf_Addr base = 0, start = 0, end = 0;
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    for (ptrdiff_t next = 0;
         (next = dwarf_getlocations(&location, next, &base, &start, &end, &operations, &count)) > 0;) {
      const std::optional<ObjectPlace> place = place_by({operations, count}, type, frame_base);
      const probe::AddressRange listed{LinkAddress{start}, LinkAddress{end}};
      // A single expression holds throughout the scope.
      for (const probe::AddressRange& range : end == UINT64_MAX ? std::span(ranges) : std::span(&listed, 1)) {
        if (!place || places.size() == most_object_places) break;
        places.emplace_back(*place).range = range;
      }
    }
  });
}

std::pair<const Type*, uint64_t> VariablePlaces::global_at(uint64_t address) {
  using Global = std::pair<uint64_t, Dwarf_Die>;
  if (!std::exchange(has_read_globals_, true)) {
    const std::vector<Global> all = debug_.search_units<Global>([](Dwarf_Die unit, std::vector<Global>& found) {
      probe::for_each_outer_entry(unit, [&](Dwarf_Die entry) {
        const auto place = probe::tag_of(entry) == DW_TAG_variable ? static_address_of(entry) : std::nullopt;
        if (place && *place != 0) found.emplace_back(*place, entry);
      });
    });
    globals_.insert(all.begin(), all.end());
  }
  for (const auto* variables : {&statics_, &globals_}) {
    const auto next = variables->upper_bound(address);
    if (next == variables->begin()) continue;
    const auto& [start, variable] = *std::prev(next);
    const Type* type = types_.intern(probe::dwarf_type_of(debug_, variable));
    if (address - start < type->size()) return {type, address - start};
  }
  return {};
}

}  // namespace sonde::profile
