// Which function a typed name means: C names and their clones, and C++ and Rust names as people write them.
#pragma once
#include <string>
#include <string_view>

namespace sonde::probe {

constexpr size_t longest_event_name = 63;

bool is_identifier_letter(char letter);
bool is_identifier(std::string_view text);
inline bool is_mangled(std::string_view symbol) { return symbol.starts_with("_Z") || symbol.starts_with("_R"); }

struct FunctionName {
  std::string qualified;   // "shapes::Box<int>::area"
  std::string parameters;  // "(int) const", or empty if they are not known.

  static FunctionName of_symbol(std::string_view symbol);
  std::string signature() const { return qualified + parameters; }
};

// A name that the kernel takes for an event: "shapes_Box_area".
std::string event_name_for(std::string_view function);

class NamePattern {
 public:
  enum class Match { none, tail, whole };  // A tail leaves out namespaces or classes.

  explicit NamePattern(std::string typed);

  const std::string& typed() const { return typed_; }
  const std::string& keyword() const { return keyword_; }  // Part of every name that matches. May be empty.
  bool is_glob() const { return is_glob_; }

  // A quick test of a symbol or of a name in debug info, without demangling. False only if it cannot match.
  bool could_match(std::string_view stored) const { return stored.find(keyword_) != std::string_view::npos; }
  Match match(const FunctionName& name) const;
  Match match_symbol(std::string_view symbol) const;

 private:
  Match match_spelling(const std::string& spelling) const;

  std::string typed_;
  std::string name_;  // These two have no spaces.
  std::string parameters_;
  std::string keyword_;
  bool is_glob_ = false;
};

}  // namespace sonde::probe
