#include "analysis/matching.h"

#include <algorithm>
#include <set>
#include <vector>

namespace sonde::analysis {
namespace {

bool is_hash_text(std::string_view text, size_t least_size) {
  return text.size() >= least_size && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool is_number_text(std::string_view text) { return text.find_first_not_of("0123456789") == std::string_view::npos; }

// Dots also part Go's and Java's names, so only known words go, each with the numbers that follow it.
std::string_view without_clone_suffixes(std::string_view name) {
  constexpr std::string_view words[] = {"isra",     "constprop",  "part",        "cold",   "llvm",
                                        "lto_priv", "localalias", "specialized", "__uniq", "__part"};
  for (std::string_view rest = name;;) {
    const size_t dot = rest.rfind('.');
    if (dot == std::string_view::npos || dot == 0) return name;
    const std::string_view last = rest.substr(dot + 1);
    const bool is_numbered = rest.size() < name.size();
    rest = rest.substr(0, dot);
    if (std::ranges::count(words, last) && (is_numbered || last != "part")) {
      name = rest;
    } else if (!is_number_text(last)) {
      return name;
    }
  }
}

std::string without_version(std::string_view name) {
  std::string stem;
  while (!name.empty()) {
    std::string_view word = name.substr(0, name.find_first_of(".-_"));
    name.remove_prefix(std::min(name.size(), word.size() + 1));
    if (is_hash_text(word, 7) || (word.starts_with('v') && is_number_text(word.substr(1)))) continue;
    stem += word.substr(0, word.find_last_not_of("0123456789") + 1);
  }
  return stem;
}

// The share of a binary's weight that is in functions which the other has too.
double shared_weight(const BinaryFunctions::mapped_type& own, const BinaryFunctions::mapped_type& other) {
  double shared = 0, whole = 0;
  for (const auto& [function, weight] : own) {
    whole += static_cast<double>(weight);
    if (other.contains(function)) shared += static_cast<double>(weight);
  }
  return whole > 0 ? shared / whole : 0;
}

}  // namespace

std::string matched_function_name(std::string_view name) {
  name = without_clone_suffixes(name.substr(0, name.find(" [clone ")));
  if (const size_t hash = name.rfind("::h"); hash != std::string_view::npos && is_hash_text(name.substr(hash + 3), 16))
    name = name.substr(0, hash);
  return std::string(name);
}

BinaryMatches match_binaries(const BinaryFunctions& before, const BinaryFunctions& after) {
  struct Candidate {
    double likeness;
    const std::string *old_name, *new_name;
  };
  std::vector<Candidate> candidates;
  for (const auto& [old_name, old_functions] : before) {
    if (after.contains(old_name)) continue;
    const std::string stem = without_version(old_name);
    for (const auto& [new_name, new_functions] : after) {
      if (before.contains(new_name)) continue;
      const bool is_same_stem = !stem.empty() && stem == without_version(new_name);
      const double kept = shared_weight(old_functions, new_functions);
      const double inherited = shared_weight(new_functions, old_functions);
      // One side is enough: a regression can put most of the other's time in a new function.
      if (is_same_stem || std::max(kept, inherited) >= 0.5)
        candidates.push_back({(is_same_stem ? 2 : 0) + kept + inherited, &old_name, &new_name});
    }
  }
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::likeness);
  BinaryMatches matches;
  std::set<const std::string*> taken;
  for (const Candidate& pair : candidates) {
    if (!matches.contains(*pair.old_name) && taken.insert(pair.new_name).second)
      matches[*pair.old_name] = *pair.new_name;
  }
  return matches;
}

}  // namespace sonde::analysis
