// Finds a function by the code that it owns: its symbols first, and then its inlined copies. Declarations own none.
#pragma once
#include "probe/code/function_body.h"
#include "probe/syntax.h"
#include "probe/target.h"

namespace sonde::probe {

struct FunctionCopy {
  LinkAddress start{};
  FunctionName name;
  NamePattern::Match match = NamePattern::Match::none;
  const TargetSymbol* symbol = nullptr;  // Null for an inlined copy.
  // These are empty without debug info. `host` is the function that it was inlined into, or else the same as `entry`.
  std::optional<Dwarf_Die> entry;
  std::optional<Dwarf_Die> host;

  bool is_inlined() const { return entry && entry->addr != host->addr; }
};

enum class Reach {
  any_copy,  // Searches all the debug info only if no symbol has the name.
  every_copy,
};

// Empty if there is no such function. Fails if the name could mean several, unless it is a glob.
Result<std::vector<FunctionCopy>> find_function(Target& target, const ProbePoint& place, Reach reach);
Error explain_missing_function(Target& target, const ProbePoint& place);

}  // namespace sonde::probe
