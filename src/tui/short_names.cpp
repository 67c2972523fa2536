#include "tui/short_names.h"

#include <algorithm>
#include <cctype>
#include <utility>
#include <vector>

#include <absl/strings/str_replace.h>

#include "tui/canvas.h"

namespace sonde::tui {
namespace {

bool is_name_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) || c == '_'; }

// The length of "operator<<" or the like at this place, whose signs are not brackets. 0 for anything else.
size_t operator_size(std::string_view name, size_t at) {
  constexpr std::string_view word = "operator";
  if (!name.substr(at).starts_with(word) || (at > 0 && is_name_character(name[at - 1]))) return 0;
  for (const std::string_view sign :
       {"()", "[]", "<=>", "<<=", ">>=", "->*", "<< ", "<<", ">>", "<=", ">=", "->", "< ", "<", ">", " "}) {
    if (name.substr(at + word.size()).starts_with(sign)) return word.size() + sign.size();
  }
  return 0;
}

// Calls `visit(text, depth, is_opening)` for each character or operator. A bracket is at the depth outside it.
template <typename Visit>
void walk_name(std::string_view name, Visit visit) {
  int depth = 0;
  for (size_t at = 0, size = 0; at < name.size(); at += size) {
    size = std::max<size_t>(operator_size(name, at), name.substr(at).starts_with("->") ? 2 : 1);
    const bool opens = size == 1 && std::string_view("<({[").find(name[at]) != std::string_view::npos;
    if (size == 1 && depth > 0 && std::string_view(">)}]").find(name[at]) != std::string_view::npos) --depth;
    visit(name.substr(at, size), depth, opens);
    depth += opens;
  }
}

// Empties the brackets of one kind that are in at least `min_depth` others. Rust's `<Type as Trait>::method` and Go's
// `pkg.(*Type).method` hold the name itself, so those stay.
std::string fold_brackets(std::string_view name, char kind, int min_depth) {
  std::string out;
  int folded_depth = -1;
  bool has_ellipsis = false;
  walk_name(name, [&](std::string_view text, int depth, bool opens) {
    if (folded_depth >= 0 && depth > folded_depth) {
      if (!std::exchange(has_ellipsis, true)) out += "…";
      return;
    }
    const bool is_qualifier = depth == 0 && (out.empty() || out.back() == '.');
    folded_depth = opens && text.front() == kind && depth >= min_depth && !is_qualifier ? depth : -1;
    has_ellipsis = false;
    out += text;
  });
  return out;
}

// The places just after each `mark` that is outside all brackets.
std::vector<size_t> outer_marks(std::string_view name, std::string_view mark) {
  std::vector<size_t> places;
  walk_name(name, [&](std::string_view text, int depth, bool) {
    const size_t at = text.data() - name.data();
    if (depth == 0 && text.size() == 1 && name.substr(at).starts_with(mark)) places.push_back(at + mark.size());
  });
  return places;
}

std::string usual_spellings(std::string_view name) {
  std::string text = absl::StrReplaceAll(
      absl::string_view(name.data(), name.size()),
      {{"std::__cxx11::", "std::"}, {"std::__1::", "std::"}, {"(anonymous namespace)", "{anon}"}, {"[abi:cxx11]", ""}});
  absl::StrReplaceAll({{"std::basic_string<char, std::char_traits<char>, std::allocator<char> >", "std::string"},
                       {"std::basic_string_view<char, std::char_traits<char> >", "std::string_view"},
                       {"std::basic_ostream<char, std::char_traits<char> >", "std::ostream"},
                       {" >", ">"}},
                      &text);
  constexpr size_t rust_hash = 16;
  const size_t hash = text.rfind("::h");
  if (hash != std::string::npos && hash + 3 + rust_hash == text.size() &&
      text.find_first_not_of("0123456789abcdef", hash + 3) == std::string::npos) {
    text.resize(hash);
  }
  return text;
}

// A template function's name starts with its return type: all up to the last space before the parameters.
std::string without_return_type(const std::string& name) {
  const std::vector<size_t> parameters = outer_marks(name, "(");
  size_t start = 0;
  for (const size_t space : outer_marks(name, " ")) {
    if (!parameters.empty() && space < parameters.front()) start = space;
  }
  return name.substr(start);
}

// `<a::b::Type as c::Trait>::method` becomes `<Type as Trait>::method`.
std::string without_inner_paths(std::string_view name) {
  std::string out;
  walk_name(name, [&](std::string_view text, int depth, bool) {
    out += text;
    if (depth == 0 || !out.ends_with("::")) return;
    size_t start = out.size() - 2;
    while (start > 0 && is_name_character(out[start - 1])) --start;
    if (start < out.size() - 2) out.resize(start);
  });
  return out;
}

}  // namespace

std::string shorten_name(std::string_view name, int width) {
  const auto fits = [width](std::string_view text) { return text_head(text, width).size() == text.size(); };
  if (fits(name)) return std::string(name);
  std::string text = usual_spellings(name);
  constexpr std::pair<char, int> folds[] = {{'<', 3}, {'<', 2}, {'(', 0}, {'<', 1}, {'<', 0}};
  for (const auto& [kind, depth] : folds) {
    if (!fits(text)) text = fold_brackets(text, kind, depth);
  }
  if (!fits(text)) text = without_return_type(text);
  if (!fits(text)) text = without_inner_paths(text);
  if (fits(text)) return text;

  // A closure means nothing without the function that it is in.
  size_t start = 0;
  for (const size_t place : outer_marks(text, "::")) {
    if (place == text.size() || text[place] == '{' || text[place] == '<') break;
    start = place;
    if (!fits(std::string_view(text).substr(start))) continue;
    if (const std::string rest = "…::" + text.substr(start); fits(rest)) return rest;
  }
  text.erase(0, start);
  if (!fits(text)) absl::StrReplaceAll({{"<…>", ""}, {"(…) const", ""}, {"(…)", ""}}, &text);
  constexpr int min_for_both_ends = 14;
  if (fits(text) || width < min_for_both_ends) return cut_text(text, width);
  const int head = width / 2;
  return std::string(text_head(text, head)).append("…").append(text_tail(text, width - head - 1));
}

}  // namespace sonde::tui
