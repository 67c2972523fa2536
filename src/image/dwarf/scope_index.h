// One compilation unit's functions and inlined calls, by address.
#pragma once
#include <deque>

#include "image/dwarf/code_bounds.h"

namespace sonde::image {

class ScopeIndex {
 public:
  static constexpr uint32_t none = UINT32_MAX;

  struct Scope {
    std::string_view function;
    uint32_t caller = none;  // The scope that it is inlined into, which comes earlier.
    uint32_t call_file = none;
    uint32_t call_line = 0;
  };

  enum class Names { lasting, copied };  // Those in a .dwo file go away with the libdw session.

  ScopeIndex() = default;
  ScopeIndex(Dwarf_Die& unit, const CodeBounds& bounds, Names names);

  const Scope* innermost_at(LinkAddress address) const;
  const Scope* caller_of(const Scope& scope) const { return scope.caller == none ? nullptr : &scopes_[scope.caller]; }

 private:
  class Builder;

  std::vector<Scope> scopes_;
  RangeMap by_address_;
  std::deque<std::string> copied_names_;
};

}  // namespace sonde::image
