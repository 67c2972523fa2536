#include "probe/names.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include "image/demangle.h"
#include "probe/patterns.h"

namespace sonde::probe {
namespace {

constexpr size_t nowhere = std::string_view::npos;

// Where the word "operator" starts, after which brackets need not pair up. Else the name's size.
size_t operator_start(std::string_view name) {
  for (size_t at = 0; (at = name.find("operator", at)) != nowhere; ++at) {
    const size_t end = at + 8;
    if ((at == 0 || name[at - 1] == ':') && end < name.size() && !is_identifier_letter(name[end])) return at;
  }
  return name.size();
}

// Leaves out all that is within <> or (): template arguments, and the parameters of an enclosing function.
std::string without_brackets(std::string_view name) {
  const size_t end = operator_start(name);
  std::string plain;
  int depth = 0;
  for (size_t at = 0; at < end; ++at) {
    if (name[at] == '<' || name[at] == '(') ++depth;
    if (depth == 0) plain += name[at];
    if (depth > 0 && (name[at] == ')' || (name[at] == '>' && name[at - 1] != '-'))) --depth;
  }
  // Rust writes "f::<T>".
  plain = absl::StrReplaceAll(plain, {{"::::", "::"}});
  if (end == name.size() && plain.ends_with("::")) plain.resize(plain.size() - 2);
  return plain.append(name.substr(end));
}

// Rust's "<a::Type as b::Trait>::method" and "<a::Type>::method" are both written "a::Type::method".
std::string without_impl(std::string_view name) {
  if (!name.starts_with('<')) return std::string(name);
  size_t type_end = nowhere;
  int depth = 0;
  for (size_t at = 1; at < name.size(); ++at) {
    if (depth == 0 && name.substr(at).starts_with(" as ")) type_end = at;
    if (depth == 0 && name[at] == '>')
      return std::string(name.substr(1, std::min(at, type_end) - 1)).append(name.substr(at + 1));
    depth += (name[at] == '<') - (name[at] == '>' && name[at - 1] != '-');
  }
  return std::string(name);
}

// "<a::Type as b::Trait>::method" is also written "<Type as Trait>::method".
std::string without_inner_paths(std::string_view name) {
  const size_t end = name.rfind('>');
  std::string brief;
  for (size_t at = 0; at < name.size(); ++at) {
    if (end != nowhere && at < end && name.substr(at).starts_with("::")) {
      while (!brief.empty() && is_identifier_letter(brief.back())) brief.pop_back();
      ++at;
    } else {
      brief += name[at];
    }
  }
  return brief;
}

std::string without_abi_tags(std::string name) {
  for (size_t at = 0; (at = name.find("[abi:", at)) != nowhere;)
    name.erase(at, std::min(name.find(']', at), name.size()) - at + 1);
  return name;
}

// Where the last pair of parentheses opens, if they hold parameters. Else the name's size.
size_t parameters_start(std::string_view name) {
  const size_t close = name.rfind(')');
  if (close == nowhere || name.find_first_of(":.>*", close) != nowhere) return name.size();
  int depth = 0;
  for (size_t at = close; at > 0; --at) {
    depth += (name[at] == ')') - (name[at] == '(');
    if (depth == 0) return name.substr(0, at).ends_with("operator") ? name.size() : at;
  }
  return name.size();
}

// "const char*" and "char const*" are one type, and "(void)" is "()".
std::string comparable_parameters(std::string_view parameters) {
  const auto consts = absl::StrReplaceAll(std::string(parameters), {{"const", "\n"}});
  std::string plain = without_spaces(absl::StrReplaceAll(std::string(parameters), {{"const", ""}, {"(void)", "()"}}));
  const std::string_view inside = std::string_view(consts).substr(0, consts.rfind(')'));
  return plain.append(std::ranges::count(inside, '\n'), '!');
}

// Without a symbol version, or a compiler's suffix such as ".isra.0".
std::string_view source_symbol_name(std::string_view symbol) {
  static constexpr std::string_view suffixes[] = {".isra.",        ".constprop.", ".part.", ".cold",
                                                  ".lto_priv.",    ".localalias", ".llvm.", ".__uniq.",
                                                  ".specialized.", ".argprom"};
  symbol = symbol.substr(0, symbol.find('@'));
  for (size_t dot = 0; (dot = symbol.find('.', dot + 1)) != nowhere;) {
    const auto starts_here = [&](std::string_view suffix) { return symbol.substr(dot).starts_with(suffix); };
    if (std::ranges::any_of(suffixes, starts_here)) return symbol.substr(0, dot);
  }
  return symbol;
}

}  // namespace

bool is_identifier_letter(char letter) { return absl::ascii_isalnum(letter) || letter == '_'; }

bool is_identifier(std::string_view text) {
  return !text.empty() && !absl::ascii_isdigit(text.front()) && std::ranges::all_of(text, is_identifier_letter);
}

FunctionName FunctionName::of_symbol(std::string_view symbol) {
  symbol = source_symbol_name(symbol);
  FunctionName name{without_abi_tags(image::demangle(symbol, false))};
  if (symbol.starts_with("_Z")) {
    const std::string whole = without_abi_tags(image::demangle(symbol));
    if (whole != name.qualified) name.parameters = whole.substr(parameters_start(whole));
  }
  return name;
}

std::string event_name_for(std::string_view function) {
  const std::string_view plain = source_symbol_name(function);
  std::string name;
  for (const char letter : without_brackets(without_impl(plain.substr(0, parameters_start(plain))))) {
    if (is_identifier_letter(letter)) {
      name += letter;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with("operator_")) name.pop_back();
  return is_identifier(name) ? name : "_" + name;
}

NamePattern::NamePattern(std::string typed) : typed_(std::move(typed)) {
  const std::string_view name = std::string_view(typed_).substr(0, parameters_start(typed_));
  name_ = without_spaces(name);
  parameters_ = typed_.substr(name.size());
  const std::string plain = without_brackets(without_impl(name));
  if (operator_start(name) < name.size()) return;
  is_glob_ = plain.find_first_of("*?[") != nowhere;
  // A glob can match on a namespace alone, which a name in debug info lacks.
  if (is_glob_) return;
  const std::string_view last = source_symbol_name(std::string_view(plain).substr(plain.find_last_of(":~") + 1));
  if (is_identifier(last)) keyword_ = last;
}

NamePattern::Match NamePattern::match_spelling(const std::string& spelling) const {
  const std::string name = without_spaces(spelling);
  const bool from_top = name_.starts_with("::");
  const std::string wanted = name_.substr(from_top ? 2 : 0);
  if (is_glob_ ? matches_glob(wanted, name) : name == wanted) return Match::whole;
  if (from_top || name.find("::") == nowhere) return Match::none;
  return (is_glob_ ? matches_glob("*::" + wanted, name) : name.ends_with("::" + wanted)) ? Match::tail : Match::none;
}

NamePattern::Match NamePattern::match(const FunctionName& name) const {
  if (!parameters_.empty()) {
    if (name.parameters.empty() || comparable_parameters(parameters_) != comparable_parameters(name.parameters))
      return Match::none;
    // It settles a tie between a const and a plain member function.
    if (parameters_.ends_with("const") && !name.parameters.ends_with("const")) return Match::none;
  }
  Match best = match_spelling(name.qualified);
  if (name.qualified.find_first_of("<(") != nowhere) {
    const std::string method = without_impl(name.qualified);
    for (const std::string& spelling : {method, without_brackets(method), without_inner_paths(name.qualified)}) {
      best = std::max(best, match_spelling(spelling.substr(spelling.starts_with("::") ? 2 : 0)));
    }
  }
  const bool drops_const =
      !parameters_.empty() && !parameters_.ends_with("const") && name.parameters.ends_with("const");
  return drops_const ? std::min(best, Match::tail) : best;
}

NamePattern::Match NamePattern::match_symbol(std::string_view symbol) const {
  if (!could_match(symbol)) return Match::none;
  if (symbol == typed_ || source_symbol_name(symbol) == typed_) return Match::whole;
  // Thunks and guards only have a function's name in theirs.
  if (symbol.starts_with("_ZT") || symbol.starts_with("_ZG")) return Match::none;
  if (is_glob_ && typed_.starts_with("_Z") && matches_glob(typed_, symbol)) return Match::whole;
  return match(FunctionName::of_symbol(symbol));
}

}  // namespace sonde::probe
