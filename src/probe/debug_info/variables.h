// The variables that a probe can see.
#pragma once
#include "probe/debug_info/data_type.h"
#include "probe/debug_info/storage.h"

namespace sonde::probe {

struct Variable {
  std::string name;
  bool is_parameter = false;
  TypeMaker type;
  std::function<Result<Storage>(uint64_t offset)> locate;  // An error has only a `why`.
  std::optional<Dwarf_Die> entry;
};

// These keep references to the target and the site.

// In the order of their declarations. An inner one hides an outer one of its name.
std::vector<Variable> local_variables(Target& target, const Site& site);
// Those that the site's unit declares.
std::vector<Variable> unit_variables(Target& target, const Site& site);
// From any unit, or from the symbols alone.
std::optional<Variable> find_global_variable(Target& target, const Site& site, const std::string& name);

// Where in the site's function the variable has a location, as "work+[0-12,30-41]". Empty if it has none.
std::string describe_ranges(const Variable& variable, const Site& site);

// The places in the site's function, such as "work:4", where a variable of that name can be read. Nearest first.
std::vector<std::string> places_with_variable(Target& target, const Site& site, std::string_view name);

}  // namespace sonde::probe
