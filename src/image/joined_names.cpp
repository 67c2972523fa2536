#include "image/joined_names.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "base/text.h"

namespace sonde::image {
namespace {

std::string with_replaced(std::string_view text, const char* from, const char* to) {
  return absl::StrReplaceAll(std::string(text), {{from, to}});
}

bool starts_upper(std::string_view text) { return !text.empty() && text[0] >= 'A' && text[0] <= 'Z'; }
bool is_hex_digit(char c) { return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f'); }

// GHC writes each character that an assembler would refuse as z or Z and a letter.
std::optional<std::string> undo_z_encoding(std::string_view text) {
  constexpr std::string_view lower = "zabcdeghilmnpqrstuv", lower_meant = "z&|^$=>#.<-!+'\\/*_%";
  constexpr std::string_view upper = "ZLRMNC", upper_meant = "Z()[]:";
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] != 'z' && text[at] != 'Z') {
      plain += text[at];
      continue;
    }
    const bool is_lower = text[at++] == 'z';
    const size_t code = at < text.size() ? (is_lower ? lower : upper).find(text[at]) : text.npos;
    if (code == text.npos) return std::nullopt;
    plain += (is_lower ? lower_meant : upper_meant)[code];
  }
  return plain;
}

}  // namespace

// Modules are parted by two underscores, a dot or a dollar sign, as each release has it. Other bytes are $ and two
// digits, or $$ where the sign also parts modules.
std::optional<std::string> demangle_ocaml(std::string_view name) {
  constexpr std::string_view prefix = "caml";
  if (!name.starts_with(prefix) || !starts_upper(name.substr(prefix.size()))) return std::nullopt;
  name.remove_prefix(prefix.size());
  if (name.find("__") == name.npos && name.find_first_of(".$") == name.npos) return std::nullopt;
  const bool parts_by_dollar = name.find('.') == name.npos && name.find('$') < name.find("__");
  std::string plain;
  for (bool has_module = false; !name.empty();) {
    const size_t signs = name.starts_with("$$") && (has_module || !parts_by_dollar) ? 2 : name.starts_with('$');
    const bool is_escape = signs > 0 && (has_module || !parts_by_dollar) && name.size() >= signs + 2 &&
                           is_hex_digit(name[signs]) && is_hex_digit(name[signs + 1]);
    const auto escaped = static_cast<char>(is_escape ? parse_hex(name.substr(signs, 2)).value_or(0) : 0);
    if (escaped > ' ') {
      plain += escaped;
      name.remove_prefix(signs + 2);
    } else if (name.starts_with("__") || name.starts_with('$')) {
      plain += '.';
      has_module = true;
      name.remove_prefix(name.starts_with('$') ? 1 : 2);
    } else {
      plain += name.front();
      name.remove_prefix(1);
    }
  }
  return plain;
}

// gfortran's __module_MOD_procedure, and flang's _QMmodulePprocedure.
std::optional<std::string> demangle_fortran(std::string_view name) {
  const bool is_flang = name.starts_with("_QM");
  const std::string_view separator = is_flang ? "P" : "_MOD_";
  if (!is_flang && !name.starts_with("__")) return std::nullopt;
  name.remove_prefix(is_flang ? 3 : 2);
  const size_t end = name.find(separator);
  if (end == name.npos || end == 0 || lower_case(name.substr(0, end)) != name.substr(0, end)) return std::nullopt;
  return fmt::format("{}::{}", name.substr(0, end), name.substr(end + separator.size()));
}

// For the GNU runtime: _i_Class_Category_selector_with_, and _c_ for a method of the class.
std::optional<std::string> demangle_objective_c(std::string_view name) {
  if ((!name.starts_with("_i_") && !name.starts_with("_c_")) || !starts_upper(name.substr(3))) return std::nullopt;
  std::string_view rest = name.substr(3);
  const std::string_view owner = take_until(rest, '_'), category = take_until(rest, '_');
  if (rest.empty()) return std::nullopt;
  const size_t start = std::min(rest.find_first_not_of('_'), rest.size());
  const bool has_arguments = rest.ends_with('_');
  return fmt::format("{}[{}{} {}{}]", name[1] == 'i' ? '-' : '+', owner,
                     category.empty() ? "" : fmt::format("({})", category), rest.substr(0, start),
                     with_replaced(rest.substr(start), "_", has_arguments ? ":" : "_"));
}

// UNIT$_$CLASS_$__$$_METHOD$PARAMETER$PARAMETER$$RESULT, where a program is the unit P$NAME.
std::optional<std::string> demangle_pascal(std::string_view name, bool with_parameters) {
  constexpr std::string_view before_routine = "_$$_";
  const size_t end = name.find(before_routine);
  if (end == name.npos || !starts_upper(name)) return std::nullopt;
  std::string_view scope = name.substr(0, end), rest = name.substr(end + before_routine.size());
  if (scope.starts_with("P$")) scope.remove_prefix(2);
  if (scope.ends_with("_$_")) scope.remove_suffix(3);
  const std::string_view routine = take_until(rest, '$');
  const std::string_view parameters = rest.starts_with('$') ? "" : rest.substr(0, rest.find("$$"));
  if (routine.empty()) return std::nullopt;
  std::string plain = fmt::format("{}.{}", with_replaced(with_replaced(scope, "$_$", "."), "_$_", "."), routine);
  return with_parameters && !parameters.empty() ? fmt::format("{}({})", plain, with_replaced(parameters, "$", ", "))
                                                : plain;
}

// package__subprogram, and then a number if it is overloaded. libiberty's demangler overruns its buffer on long names.
std::optional<std::string> demangle_ada(std::string_view name) {
  constexpr std::string_view before_main = "_ada_";
  if (name.starts_with(before_main)) return with_replaced(name.substr(before_main.size()), "__", ".");
  const size_t last = name.rfind("__");
  if (last == name.npos || name.front() < 'a' || name.front() > 'z' || name.find("___") != name.npos)
    return std::nullopt;
  if (parse_unsigned(name.substr(last + 2))) name = name.substr(0, last);
  return with_replaced(name, "__", ".");
}

// package_Module_function_info, without the package in the program's own modules.
std::optional<std::string> demangle_haskell(std::string_view name) {
  constexpr std::string_view suffix = "_info";
  if (!name.ends_with(suffix)) return std::nullopt;
  std::vector<std::string_view> parts = split_list(name.substr(0, name.size() - suffix.size()), '_');
  if (!parts.empty() && parts.back() == "con") parts.pop_back();
  if (parts.size() < 2 || parts.size() > 3 || parts.front() == "stg" || !starts_upper(parts[parts.size() - 2]))
    return std::nullopt;
  const auto module = undo_z_encoding(parts[parts.size() - 2]), function = undo_z_encoding(parts.back());
  return module && function ? std::optional(*module + "." + *function) : std::nullopt;
}

}  // namespace sonde::image
