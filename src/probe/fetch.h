// From a variable and the members and indexes that follow it, to an argument in the kernel's syntax.
#pragma once
#include "probe/debug_info/variables.h"

namespace sonde::probe {

struct Fetch {
  std::string name;  // Empty lets the kernel choose one.
  std::string operand;
  std::string type;

  std::string text() const;
};

struct FetchFailure {
  Error error;
  bool is_unavailable = false;  // The argument is right, but its value is not to be had at this site.
};

tl::expected<Fetch, FetchFailure> fetch_variable(const Target& target, const Site& site, const Variable& variable,
                                                 const Argument& argument);

// For an argument that is in the kernel's syntax already.
Result<Fetch> fetch_as_typed(const Target& target, const Site& site, const Argument& argument);

}  // namespace sonde::probe
