// Languages whose symbols are the parts of a name, joined and escaped. Each gives nothing for another's name.
#pragma once
#include <optional>
#include <string>

namespace sonde::image {

std::optional<std::string> demangle_ocaml(std::string_view name);
std::optional<std::string> demangle_fortran(std::string_view name);
std::optional<std::string> demangle_objective_c(std::string_view name);
std::optional<std::string> demangle_pascal(std::string_view name, bool with_parameters);
std::optional<std::string> demangle_ada(std::string_view name);
std::optional<std::string> demangle_haskell(std::string_view name);

}  // namespace sonde::image
