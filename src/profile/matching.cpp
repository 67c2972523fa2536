#include "profile/matching.h"

#include <algorithm>
#include <functional>
#include <vector>

namespace sonde::profile {
namespace {

bool is_hash_text(std::string_view text, size_t min_size) {
  return text.size() >= min_size && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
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

// A binary that only one side has, and that has found no partner yet.
struct LoneBinary {
  const std::string* name;
  const BinaryFunctions::mapped_type* functions;
  std::string stem;
  std::string_view heaviest;  // Of its functions.
  uint64_t weight = 0;
  bool is_taken = false;
};

// The heaviest first, so that threads with numbers for names are paired by their parts in the work.
std::vector<LoneBinary> list_lone_binaries(const BinaryFunctions& own, const BinaryFunctions& other) {
  std::vector<LoneBinary> lone;
  for (const auto& [name, functions] : own) {
    if (other.contains(name)) continue;
    LoneBinary& binary = lone.emplace_back(LoneBinary{&name, &functions, without_version(name)});
    uint64_t most = 0;
    for (const auto& [function, weight] : functions) {
      binary.weight += weight;
      if (weight > most) binary.heaviest = function;
      most = std::max(most, weight);
    }
  }
  std::ranges::stable_sort(lone, std::greater(), &LoneBinary::weight);
  return lone;
}

// 0 if they are not to be paired.
double likeness_of(const LoneBinary& before, const LoneBinary& after) {
  const bool is_same_stem = !before.stem.empty() && before.stem == after.stem;
  // The shares of their weights that are in functions which both have. It costs what the smaller has.
  const bool is_before_smaller = before.functions->size() <= after.functions->size();
  const LoneBinary &smaller = is_before_smaller ? before : after, &larger = is_before_smaller ? after : before;
  uint64_t of_smaller = 0, of_larger = 0;
  for (const auto& [function, weight] : *smaller.functions) {
    const auto found = larger.functions->find(function);
    if (found == larger.functions->end()) continue;
    of_smaller += weight;
    of_larger += found->second;
  }
  const auto share = [](uint64_t part, uint64_t whole) {
    return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
  };
  const double one = share(of_smaller, smaller.weight), other = share(of_larger, larger.weight);
  // One side is enough: a regression can put most of the other's time in a new function.
  return is_same_stem || std::max(one, other) >= 0.5 ? (is_same_stem ? 2 : 0) + one + other : 0;
}

class BinaryMatcher {
 public:
  BinaryMatcher(const BinaryFunctions& before, const BinaryFunctions& after)
      : before_(list_lone_binaries(before, after)), after_(list_lone_binaries(after, before)) {}

  // Trying every pair is best, but only a few hundred can afford it. More are first paired by what they have in common.
  BinaryMatches match() && {
    if (!are_few()) pair_equal([](const LoneBinary& lone) { return Trait(lone.stem, lone.heaviest); });
    if (!are_few()) pair_equal([](const LoneBinary& lone) { return Trait(lone.stem, {}); });
    if (!are_few()) pair_equal([](const LoneBinary& lone) { return Trait({}, lone.heaviest); });
    if (are_few()) pair_best();
    return std::move(matches_);
  }

 private:
  using Trait = std::pair<std::string_view, std::string_view>;

  bool are_few() const {
    constexpr size_t max_pairs = 1 << 16;
    return before_.size() * after_.size() <= max_pairs;
  }

  void take(LoneBinary& before, LoneBinary& after) {
    matches_[*before.name] = *after.name;
    before.is_taken = after.is_taken = true;
  }

  void pair_equal(Trait (*trait_of)(const LoneBinary&)) {
    std::map<Trait, std::vector<LoneBinary*>> waiting;  // The heaviest last.
    for (size_t i = after_.size(); i-- > 0;) waiting[trait_of(after_[i])].push_back(&after_[i]);
    for (LoneBinary& before : before_) {
      std::vector<LoneBinary*>& partners = waiting[trait_of(before)];
      if (partners.empty()) continue;
      if (likeness_of(before, *partners.back()) > 0) take(before, *partners.back());
      partners.pop_back();
    }
    std::erase_if(before_, std::mem_fn(&LoneBinary::is_taken));
    std::erase_if(after_, std::mem_fn(&LoneBinary::is_taken));
  }

  void pair_best() {
    struct Candidate {
      double likeness;
      LoneBinary *before, *after;
    };
    std::vector<Candidate> candidates;
    for (LoneBinary& before : before_) {
      for (LoneBinary& after : after_) {
        if (const double likeness = likeness_of(before, after); likeness > 0)
          candidates.push_back({likeness, &before, &after});
      }
    }
    std::ranges::stable_sort(candidates, std::greater(), &Candidate::likeness);
    for (const Candidate& pair : candidates) {
      if (!pair.before->is_taken && !pair.after->is_taken) take(*pair.before, *pair.after);
    }
  }

  std::vector<LoneBinary> before_, after_;
  BinaryMatches matches_;
};

}  // namespace

std::string matched_function_name(std::string_view name) {
  name = without_clone_suffixes(name.substr(0, name.find(" [clone ")));
  if (const size_t hash = name.rfind("::h"); hash != std::string_view::npos && is_hash_text(name.substr(hash + 3), 16))
    name = name.substr(0, hash);
  return std::string(name);
}

BinaryMatches match_binaries(const BinaryFunctions& before, const BinaryFunctions& after) {
  return BinaryMatcher(before, after).match();
}

}  // namespace sonde::profile
