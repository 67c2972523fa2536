#include "image/dwarf/scope_reader.h"

#include <dwarf.h>

#include <absl/container/flat_hash_map.h>

#include "image/dwarf/dwarf_handle.h"

namespace sonde::image {
namespace {

constexpr int deepest_nesting = 1000;
constexpr int longest_origin_chain = 16;

// Methods, lambdas and local classes put functions inside types.
bool can_hold_code(int tag) {
  switch (tag) {
    case DW_TAG_subprogram:
    case DW_TAG_inlined_subroutine:
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type:
    case DW_TAG_interface_type:
      return true;
    default:
      return false;
  }
}

uint32_t number_attribute(Dwarf_Die& entry, unsigned name, uint32_t otherwise) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  return dwarf_formudata(dwarf_attr(&entry, name, &attribute), &value) == 0 ? static_cast<uint32_t>(value) : otherwise;
}

// The entry that this one is an instance or a definition of.
std::optional<Dwarf_Die> origin_of(Dwarf_Die& entry) {
  Dwarf_Attribute link;
  if (!dwarf_attr(&entry, DW_AT_abstract_origin, &link) && !dwarf_attr(&entry, DW_AT_specification, &link)) {
    return std::nullopt;
  }
  // libdw 0.188 follows DWARF 5's form into the wrong file, and GNU's older one, which is laid out alike, rightly.
  if (link.form == DW_FORM_ref_sup4) link.form = DW_FORM_GNU_ref_alt;
  Dwarf_Die origin;
  return dwarf_formref_die(&link, &origin) ? std::optional(origin) : std::nullopt;
}

// The mangled name if there is one, as only that has the namespace and the class.
std::string_view function_name(std::optional<Dwarf_Die> entry) {
  std::string_view plain;
  for (int step = 0; entry && step < longest_origin_chain; ++step, entry = origin_of(*entry)) {
    for (const unsigned kind : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name}) {
      if (const std::string_view mangled = text_attribute(*entry, kind); !mangled.empty()) return mangled;
    }
    if (plain.empty()) plain = text_attribute(*entry, DW_AT_name);
  }
  return plain;
}

class ScopeReader {
 public:
  ScopeReader(const CodeBounds& bounds, TablePacker& names) : bounds_(bounds), names_(names) {}

  // Returns the null entry that ends the children, if it got there. Going on from that spares dwarf_siblingof a second
  // pass over them at every level of nesting.
  unsigned char* visit_children(Dwarf_Die& parent, uint32_t scope, int depth) {
    Dwarf_Die entry;
    if (depth > deepest_nesting || dwarf_child(&parent, &entry) != 0) return nullptr;
    for (;;) {
      Dwarf_Die next{};
      if (unsigned char* end = visit(entry, scope, depth)) {
        if (!dwarf_die_addr_die(dwarf_cu_getdwarf(entry.cu), end + 1, &next) || next.cu != entry.cu) return nullptr;
        if (end[1] == 0) return end + 1;
      } else if (const int result = dwarf_siblingof(&entry, &next); result != 0) {
        return result > 0 ? static_cast<unsigned char*>(next.addr) : nullptr;
      }
      entry = next;
    }
  }

  UnitScopes finish() { return {std::move(scopes_), RangeMap(std::move(ranges_))}; }

 private:
  static constexpr uint32_t none = Scope::none;

  unsigned char* visit(Dwarf_Die& entry, uint32_t scope, int depth) {
    const int tag = dwarf_tag(&entry);
    if (!can_hold_code(tag)) return nullptr;
    if (tag == DW_TAG_subprogram) {
      if (dwarf_hasattr(&entry, DW_AT_declaration)) return nullptr;
      scope = add_scope(entry, none);
    } else if (tag == DW_TAG_inlined_subroutine) {
      if (scope == none) return nullptr;  // In a function that has no code.
      scope = add_scope(entry, scope);
    }
    return visit_children(entry, scope, depth + 1);
  }

  uint32_t add_scope(Dwarf_Die& entry, uint32_t caller) {
    const auto number = static_cast<uint32_t>(scopes_.size());
    const size_t earlier_ranges = ranges_.size();
    bounds_.add_ranges(entry, number, ranges_);
    if (caller == none && ranges_.size() == earlier_ranges) return none;
    scopes_.push_back({name_of(entry), caller, number_attribute(entry, DW_AT_call_file, none),
                       number_attribute(entry, DW_AT_call_line, 0)});
    return number;
  }

  PackedText name_of(Dwarf_Die& entry) {
    const Dwarf_Die named = dwarf_hasattr(&entry, DW_AT_linkage_name) ? entry : origin_of(entry).value_or(entry);
    const auto [known, is_new] = known_names_.try_emplace(named.addr);
    if (is_new) known->second = names_.add_text(function_name(named));
    return known->second;
  }

  const CodeBounds& bounds_;
  TablePacker& names_;
  std::vector<Scope> scopes_;
  std::vector<NumberedRange> ranges_;
  absl::flat_hash_map<const void*, PackedText> known_names_;
};

}  // namespace

UnitScopes read_scopes(Dwarf_Die& unit, const CodeBounds& bounds, TablePacker& names) {
  ScopeReader reader(bounds, names);
  reader.visit_children(unit, Scope::none, 0);
  return reader.finish();
}

}  // namespace sonde::image
