#include "probe/syntax.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "base/text.h"
#include "probe/names.h"

namespace sonde::probe {
namespace {

constexpr const char* place_forms =
    "a place is FUNCTION[@FILE] with one of +OFFSET, :LINE, ;PATTERN or %return, or else FILE:LINE or FILE;PATTERN";
constexpr const char* argument_forms = "an argument is [NAME=]VARIABLE[->MEMBER|.MEMBER|[INDEX]]...[:TYPE]";
constexpr uint64_t highest_line = 100'000'000;

bool consume(std::string_view& rest, std::string_view prefix) {
  if (!rest.starts_with(prefix)) return false;
  rest.remove_prefix(prefix.size());
  return true;
}

std::string_view take_front(std::string_view& rest, size_t size) {
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(taken.size());
  return taken;
}

std::string_view take_identifier(std::string_view& rest) {
  return take_front(rest, std::ranges::find_if_not(rest, is_identifier_letter) - rest.begin());
}

// What follows the word "operator" and belongs to the name, though it could be taken for an offset or a new word.
std::string_view take_operator(std::string_view& rest, bool is_member) {
  if (rest.starts_with(" ") && (is_member || rest.starts_with(" new") || rest.starts_with(" delete"))) {
    return take_front(rest, 1);
  }
  size_t size = std::min(rest.size(), rest.find_first_not_of("+-*/%^&|~!=<>,"));
  const bool ends_in_offset = size < rest.size() && absl::ascii_isdigit(rest[size]);
  if (size > 0 && (ends_in_offset || rest.substr(size - 1).starts_with("%return"))) --size;
  return take_front(rest, size);
}

// Up to a space or one of `stops`, unless that is quoted, escaped, within brackets or half of "::".
std::string take_name(std::string_view& rest, std::string_view stops) {
  std::string name;
  for (int depth = 0; !rest.empty();) {
    const char letter = rest.front();
    if (consume(rest, "\"")) {
      name += take_until(rest, '"');
    } else if (consume(rest, "\\")) {
      name += take_front(rest, 1);
    } else if (rest.starts_with("::") || rest.starts_with("->")) {
      name += take_front(rest, 2);
    } else if (name.ends_with(')') && rest.starts_with(" const") &&
               (rest.size() == 6 || !is_identifier_letter(rest[6]))) {
      name += take_front(rest, 6);
    } else if (depth <= 0 && (is_space(letter) || stops.find(letter) != std::string_view::npos)) {
      break;
    } else {
      depth += (letter == '(' || letter == '<' || letter == '{') - (letter == ')' || letter == '>' || letter == '}');
      name += take_front(rest, 1);
      if (name == "operator" || name.ends_with("::operator")) name += take_operator(rest, name != "operator");
    }
  }
  return name;
}

// Escapes other than of spaces are left for the glob.
std::string take_pattern(std::string_view& rest) {
  if (rest.starts_with('"') && consume(rest, "\"")) return std::string(take_until(rest, '"'));
  std::string pattern;
  while (!rest.empty() && !is_space(rest.front())) {
    if (!consume(rest, "\\ ")) pattern += take_front(rest, 1);
  }
  return pattern;
}

bool is_source_file_name(std::string_view name) {
  static constexpr std::string_view endings[] = {".c",   ".h",   ".cc",  ".cpp", ".cxx", ".c++", ".hh",
                                                 ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tcc", ".rs",
                                                 ".go",  ".s",   ".zig", ".f90", ".y"};
  const std::string lower = lower_case(name);
  return std::ranges::any_of(endings, [&](std::string_view ending) { return lower.ends_with(ending); });
}

Result<int> take_line(std::string_view& rest) {
  const std::string_view word = take_identifier(rest);
  const auto number = parse_unsigned(word);
  if (!number || *number > highest_line) return fail({}, fmt::format("'{}' is not a line number", word), place_forms);
  return static_cast<int>(*number);
}

std::string take_file_name(std::string_view& rest) { return take_name(rest, ":;%"); }

void take_function_or_file(std::string_view& rest, ProbePoint& place) {
  // A path may have a '+' or an '@' in it.
  std::string_view after_file = rest;
  std::string file = take_file_name(after_file);
  if (is_source_file_name(file) && (file.starts_with('/') || file.find('@') == std::string::npos)) {
    place.file = std::move(file);
    rest = after_file;
  } else {
    place.function = take_name(rest, ":;%+@");
  }
}

Result<> take_modifiers(std::string_view& rest, ProbePoint& place) {
  int positions = 0;
  while (!rest.empty() && !is_space(rest.front())) {
    if (place.file.empty() && consume(rest, "@")) {
      place.file = take_name(rest, ":;%+");
      if (place.file.empty()) return fail({}, "no file follows the '@'", place_forms);
      continue;
    }
    ++positions;
    if (consume(rest, ":")) {
      place.line = SONDE_TRY(take_line(rest));
    } else if (consume(rest, "+")) {
      const auto offset = parse_unsigned(take_identifier(rest));
      if (!offset) return fail({}, "no number follows the '+'", place_forms);
      place.offset = *offset;
    } else if (consume(rest, ";")) {
      place.pattern = take_pattern(rest);
      if (place.pattern.empty()) return fail({}, "no pattern follows the ';'", place_forms);
    } else if (consume(rest, "%return")) {
      place.is_return = true;
    } else {
      return fail({}, fmt::format("'{}' is out of place", take_word(rest)), place_forms);
    }
  }
  if (positions > 1) return fail({}, "it has more than one of an offset, a line, a pattern and %return", place_forms);
  return {};
}

Result<ProbePoint> take_place(std::string_view& rest) {
  const std::string_view start = rest;
  ProbePoint place;
  std::string_view after_word = rest;
  const std::string_view word = take_word(after_word);
  const size_t colon = word.find(':');
  const bool names_marker = word.starts_with("sdt_") && colon != std::string_view::npos && colon + 1 < word.size() &&
                            word[colon + 1] != ':' && !absl::ascii_isdigit(word[colon + 1]);
  if (word.starts_with('%') || names_marker) {
    std::string_view marker = word.substr(word.starts_with('%') ? 1 : 0);
    if (const size_t at = marker.find('@'); at != std::string_view::npos) {
      const std::string_view file = marker.substr(at + 1);
      place.file = file.substr(0, file.ends_with(')') ? file.rfind('(') : file.size());  // `list` adds the build id.
      if (place.file.empty()) return fail({}, "no file follows the '@'", place_forms);
      marker = marker.substr(0, at);
    }
    const bool has_provider = marker.find(':') != std::string_view::npos;
    if (has_provider) consume(marker, "sdt_");
    place.marker = fmt::format("{}{}", has_provider ? "" : "*:", marker);
    place.text = word;
    rest = after_word;
    return place;
  }
  take_function_or_file(rest, place);
  SONDE_TRY(take_modifiers(rest, place));
  place.text = start.substr(0, start.size() - rest.size());
  if (place.function.starts_with("0x")) {
    place.address = parse_hex(std::exchange(place.function, {}));
    if (!place.address || place.selects_lines() || !place.file.empty()) return fail({}, "that is not an address");
  } else if (place.function.empty() && (place.file.empty() || !place.selects_lines())) {
    return fail({}, place.file.empty() ? "it names no function" : "a file needs a line or a pattern", place_forms);
  }
  return place;
}

Result<> take_event_name(std::string_view& rest, Request& request) {
  std::string_view after = rest;
  const std::string name = take_name(after, "=;@+%");
  if (!consume(after, "=")) return {};
  rest = after;
  const size_t colon = name.find(':');
  request.event = name.substr(colon + 1);
  if (colon != std::string::npos) request.group = name.substr(0, colon);
  if (!is_identifier(request.event) || (colon != std::string::npos && !is_identifier(request.group)) ||
      std::max(request.event.size(), request.group.size()) > longest_event_name) {
    return fail({}, fmt::format("'{}' cannot name an event", name),
                fmt::format("use up to {} letters, digits and '_', and no digit first", longest_event_name));
  }
  return {};
}

bool is_cast(std::string_view cast) {
  if (cast.ends_with(']')) {
    const size_t open = cast.find('[');
    if (open == std::string_view::npos || !parse_unsigned(cast.substr(open + 1, cast.size() - open - 2))) return false;
    cast = cast.substr(0, open);
  }
  if (std::ranges::count(split_list("string,ustring,symbol,symstr,char,%pd,%pD"), cast)) return true;
  if (consume(cast, "b")) {
    return parse_unsigned(take_until(cast, '@')) && parse_unsigned(take_until(cast, '/')) && parse_unsigned(cast);
  }
  if (!consume(cast, "u") && !consume(cast, "s") && !consume(cast, "x")) return false;
  return cast.empty() || cast == "8" || cast == "16" || cast == "32" || cast == "64";
}

Result<> parse_steps(std::string_view rest, Argument& argument) {
  while (!rest.empty()) {
    Step step;
    if (consume(rest, "[")) {
      const bool is_closed = rest.find(']') != std::string_view::npos;
      const auto index = parse_signed(take_until(rest, ']'));
      if (!index || !is_closed) return fail({}, "an index must be a number in brackets", argument_forms);
      step = {.kind = Step::Kind::index, .index = *index};
    } else {
      if (consume(rest, "->")) step.kind = Step::Kind::arrow;
      if (step.kind == Step::Kind::arrow || consume(rest, ".")) step.member = take_identifier(rest);
      if (step.member.empty()) return fail({}, fmt::format("'{}' is not an argument", argument.text), argument_forms);
    }
    argument.steps.push_back(std::move(step));
  }
  return {};
}

Result<Argument> parse_argument(std::string_view word) {
  Argument argument{.text = std::string(word)};
  if (!word.starts_with('\\') && word.find('=') != std::string_view::npos) {
    argument.name = take_until(word, '=');
    if (!is_identifier(argument.name))
      return fail({}, fmt::format("'{}' cannot name an argument", argument.name), argument_forms);
  }
  argument.is_user_memory = word.size() > 5 && word.ends_with("@user");
  if (argument.is_user_memory) word.remove_suffix(5);
  if (const size_t colon = word.rfind(':');
      colon != std::string_view::npos && colon > 0 && word[colon - 1] != ':' && !word.ends_with('"')) {
    argument.cast = word.substr(colon + 1);
    word = word.substr(0, colon);
    if (!is_cast(argument.cast)) {
      return fail(
          {}, fmt::format("'{}' is not a type", argument.cast),
          "the types are u8 to u64, s8 to s64, x8 to x64, u, s, x, string, ustring, symbol and bWIDTH@SHIFT/SIZE");
    }
  }
  if (word.starts_with("$retval") || (!word.empty() && is_identifier(word.substr(0, 1)))) {
    argument.root = take_front(word, word.find_first_of("-.["));
    SONDE_TRY(parse_steps(word, argument));
  } else {
    argument.root = word;
  }
  if (argument.root.find_first_of("$%@+-\\") != 0 && !argument.is_variable()) {
    return fail({}, fmt::format("'{}' is not an argument", argument.text), argument_forms);
  }
  if (argument.is_list() && (!argument.name.empty() || !argument.cast.empty())) {
    return fail({}, argument.root + " stands for several arguments, so it takes no name or type");
  }
  return argument;
}

Result<Request> take_request(std::string_view rest) {
  Request request;
  SONDE_TRY(take_event_name(rest, request));
  request.place = SONDE_TRY(take_place(rest));
  while (!trim(rest).empty()) {
    request.arguments.push_back(SONDE_TRY(parse_argument(take_word(rest))));
    if (request.arguments.back().root == "$retval" && !request.place.is_return) {
      return fail({}, "$retval is known only when a function returns", "add %return to the function's name");
    }
  }
  return request;
}

Result<LineRange> take_line_range(std::string_view rest) {
  constexpr const char* forms = "a range is FUNCTION[@FILE] or FILE, then perhaps :FIRST, :FIRST-LAST or :FIRST+COUNT";
  LineRange range{.place = {.text = std::string(rest)}};
  ProbePoint& place = range.place;
  take_function_or_file(rest, place);
  if (consume(rest, "@")) place.file = take_file_name(rest);
  if (place.function.empty() && place.file.empty()) return fail({}, "it names no function or file", forms);
  if (consume(rest, ":")) {
    const int first = SONDE_TRY(take_line(rest));
    place.line = first;
    if (consume(rest, "+")) {
      range.last = first + SONDE_TRY(take_line(rest)) - 1;
    } else if (consume(rest, "-")) {
      range.last = SONDE_TRY(take_line(rest));
    }
    if (range.last.value_or(first) < first) return fail({}, "it ends before it starts", forms);
  }
  if (!rest.empty()) return fail({}, fmt::format("'{}' is out of place", rest), forms);
  return range;
}

template <typename T>
Result<T> blaming(std::string_view text, Result<T> parsed) {
  if (parsed) return parsed;
  return fail_usage(fmt::format("cannot understand '{}'", text), parsed.error().why, parsed.error().remedy);
}

}  // namespace

bool Argument::is_variable() const {
  return !root.empty() && is_identifier(root.substr(0, 1)) &&
         std::ranges::all_of(root, [](char letter) { return is_identifier_letter(letter) || letter == ':'; });
}

Result<Request> parse_request(std::string_view text) { return blaming(trim(text), take_request(trim(text))); }
Result<LineRange> parse_line_range(std::string_view text) { return blaming(trim(text), take_line_range(trim(text))); }

}  // namespace sonde::probe
