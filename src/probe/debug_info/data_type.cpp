#include "probe/debug_info/data_type.h"

#include <algorithm>

namespace sonde::probe {
namespace {

using TypeKind = DataType::Kind;

bool is_qualifier(int tag) {
  return tag == DW_TAG_const_type || tag == DW_TAG_volatile_type || tag == DW_TAG_restrict_type ||
         tag == DW_TAG_atomic_type;
}

bool is_record(int tag) { return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type; }

std::string spell_type(std::optional<Dwarf_Die> type, int depth) {
  if (!type || depth > deepest_entry) return "void";
  const int tag = tag_of(*type);
  std::string name(name_of(*type));
  const auto inner = [&] { return spell_type(referenced_by(*type, DW_AT_type), depth + 1); };
  if (is_qualifier(tag)) return inner();
  switch (tag) {
    case DW_TAG_pointer_type:
      return name.empty() ? inner() + "*" : name;
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
      return inner() + "&";
    case DW_TAG_array_type:
      return inner() + "[]";
    case DW_TAG_subroutine_type:
      return "(function_type)";
    case DW_TAG_structure_type:
      return "struct " + name;
    case DW_TAG_union_type:
      return "union " + name;
    case DW_TAG_enumeration_type:
      return "enum " + name;
    default:
      return name;
  }
}

std::optional<Dwarf_Die> underlying_type(std::optional<Dwarf_Die> type) {
  for (int depth = 0; type && depth < deepest_entry; ++depth) {
    if (const auto in_type_unit = referenced_by(*type, DW_AT_signature)) {
      type = in_type_unit;
    } else if (is_qualifier(tag_of(*type)) || tag_of(*type) == DW_TAG_typedef) {
      type = referenced_by(*type, DW_AT_type);
    } else {
      return type;
    }
  }
  return std::nullopt;
}

// A unit may know no more of a struct than its name.
Dwarf_Die complete_record(DebugData& debug, Dwarf_Die record) {
  if (!dwarf_hasattr(&record, DW_AT_declaration)) return record;
  const std::string wanted = full_name_of(record).qualified;
  const std::vector<Dwarf_Die> found = debug.find_entries(name_of(record), [&](Dwarf_Die entry) {
    return is_record(tag_of(entry)) && !dwarf_hasattr(&entry, DW_AT_declaration) &&
           full_name_of(entry).qualified == wanted;
  });
  return found.empty() ? record : found.front();
}

// Empty for a virtual base class, whose place is known only at run time.
std::optional<uint64_t> bit_offset_of(Dwarf_Die member) {
  if (const auto bits = number_of(member, DW_AT_data_bit_offset)) return bits;
  uint64_t bytes = 0;
  if (Dwarf_Attribute attribute; dwarf_attr(&member, DW_AT_data_member_location, &attribute)) {
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    if (dwarf_getlocation(&attribute, &operations, &count) != 0 || count != 1 || operations->atom != DW_OP_plus_uconst)
      return std::nullopt;
    bytes = operations->number;
  }
  // The older form counts from the most significant bit.
  Dwarf_Attribute attribute;
  Dwarf_Word from_top = 0;
  if (dwarf_formudata(dwarf_attr(&member, DW_AT_bit_offset, &attribute), &from_top) != 0) return bytes * 8;
  const auto type = underlying_type(referenced_by(member, DW_AT_type));
  const uint64_t size =
      number_of(member, DW_AT_byte_size).value_or(type ? number_of(*type, DW_AT_byte_size).value_or(0) : 0);
  return (bytes + size) * 8 - from_top - number_of(member, DW_AT_bit_size).value_or(0);
}

std::vector<DataMember> members_of(DebugData& debug, Dwarf_Die record) {
  std::vector<DataMember> members;
  for_each_child(complete_record(debug, record), [&](Dwarf_Die child) {
    if ((tag_of(child) != DW_TAG_member && tag_of(child) != DW_TAG_inheritance) ||
        dwarf_hasattr(&child, DW_AT_declaration))
      return;
    if (const auto offset = bit_offset_of(child)) {
      members.push_back({std::string(name_of(child)), *offset, number_of(child, DW_AT_bit_size).value_or(0),
                         [&debug, child] { return dwarf_type_of(debug, child); }});
    }
  });
  return members;
}

uint64_t size_of_type(Dwarf_Die type) {
  Dwarf_Word size = 0;
  return dwarf_aggregate_size(&type, &size) == 0 ? size : 0;
}

// One entry stands for all the dimensions of an array.
DataType array_from(DebugData& debug, Dwarf_Die array, size_t dimension) {
  std::vector<uint64_t> lengths;
  for_each_child(array, [&](Dwarf_Die range) {
    lengths.push_back(
        number_of(range, DW_AT_count).value_or(number_of(range, DW_AT_upper_bound).value_or(UINT64_MAX) + 1));
  });
  if (dimension >= std::max<size_t>(lengths.size(), 1)) return dwarf_type_of(debug, array);
  const auto element = underlying_type(referenced_by(array, DW_AT_type));
  DataType type{TypeKind::array, spell_type(array, 0), element && !lengths.empty() ? size_of_type(*element) : 0};
  for (size_t index = dimension; index < lengths.size(); ++index) type.size *= lengths[index];
  type.element = [&debug, array, dimension] { return array_from(debug, array, dimension + 1); };
  return type;
}

}  // namespace

DataType dwarf_type_of(DebugData& debug, Dwarf_Die entry) {
  const auto declared = referenced_by(entry, DW_AT_type);
  DataType type{.name = spell_type(declared, 0)};
  const auto real = underlying_type(declared);
  if (!real) return type;
  const int tag = tag_of(*real);
  if (tag == DW_TAG_array_type) {
    DataType array = array_from(debug, *real, 0);
    array.name = type.name;
    return array;
  }
  type.size = size_of_type(*real);
  type.entry = real->addr;
  if (is_record(tag)) {
    type.kind = TypeKind::record;
    if (!name_of(*real).empty()) type.record_name = spell_type(real, 0);
    type.members = [&debug, real] { return members_of(debug, *real); };
  } else if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type) {
    const bool is_reference = tag != DW_TAG_pointer_type || name_of(*real).starts_with('&');  // As Rust's are named.
    type.kind = is_reference ? TypeKind::reference : TypeKind::pointer;
    type.element = [&debug, real] { return dwarf_type_of(debug, *real); };
  } else if (tag != DW_TAG_subroutine_type) {
    const uint64_t encoding = number_of(*real, DW_AT_encoding).value_or(0);
    type.kind = TypeKind::number;
    type.is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
  }
  return type;
}

}  // namespace sonde::probe
