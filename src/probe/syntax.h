// The text of probes, as typed: "[[GROUP:]EVENT=]PLACE [ARGUMENT...]", and the line ranges of -L.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace sonde::probe {

struct ProbePoint {
  std::string text;         // As typed.
  std::string function;     // Empty for a place in a file, an address or a marker.
  std::string file;         // For a marker: a program, or the start of its build id.
  std::optional<int> line;  // From the function's first, if there is a function.
  uint64_t offset = 0;
  std::string pattern;  // Selects lines by their text.
  bool is_return = false;
  std::optional<uint64_t> address;
  std::string marker;  // "PROVIDER:NAME" of SDT markers, as a glob.

  bool selects_lines() const { return line.value_or(0) > 0 || !pattern.empty(); }
};

struct Step {
  enum class Kind { dot, arrow, index };

  Kind kind = Kind::dot;
  std::string member;
  int64_t index = 0;
};

struct Argument {
  std::string text;  // As typed.
  std::string name;  // Empty unless one was given.
  std::string root;  // A variable, $vars, $params, or anything in the kernel's own syntax.
  std::vector<Step> steps;
  std::string cast;
  bool is_user_memory = false;

  bool is_list() const { return root == "$vars" || root == "$params"; }
  bool is_variable() const;
  bool needs_types() const { return is_list() || is_variable() || !steps.empty(); }
};

struct Request {
  std::string group;  // These two are empty unless they were given.
  std::string event;
  ProbePoint place;
  std::vector<Argument> arguments;
};

struct LineRange {
  ProbePoint place;  // Its line is the first to show.
  std::optional<int> last;
};

Result<Request> parse_request(std::string_view text);
Result<LineRange> parse_line_range(std::string_view text);

}  // namespace sonde::probe
