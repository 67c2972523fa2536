// Finds one compilation unit's functions and inlined calls.
#pragma once
#include "image/dwarf/code_bounds.h"
#include "image/index/packed_table.h"

namespace sonde::image {

struct Scope {
  static constexpr uint32_t none = UINT32_MAX;

  PackedText function;
  uint32_t caller = none;  // The scope that it is inlined into, which comes earlier.
  uint32_t call_file = none;
  uint32_t call_line = 0;
  uint32_t unused = 0;
};

struct UnitScopes {
  std::vector<Scope> scopes;
  RangeMap by_address;  // The innermost.
};

UnitScopes read_scopes(Dwarf_Die& unit, const CodeBounds& bounds, TablePacker& names);

}  // namespace sonde::image
