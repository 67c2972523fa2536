#include "profile/annotation/function_choice.h"

#include <map>

#include <fmt/format.h>

#include "base/suggest.h"
#include "base/text.h"
#include "image/demangle.h"
#include "profile/annotation/listing.h"
#include "profile/matching.h"

namespace sonde::profile {
namespace {

enum class Closeness { whole, qualified, inner, other_case, none };

constexpr size_t max_candidates = 12;

std::string without_spaces(std::string text) {
  std::erase_if(text, is_space);
  return text;
}

// "a::b::f" for "a::b<int>::f[abi:cxx11]<char>". The brackets of an operator stay.
std::string without_template_arguments(std::string_view name) {
  std::string plain;
  int depth = 0;
  for (size_t at = 0; at < name.size(); ++at) {
    if (depth == 0 && plain.ends_with("operator")) return plain.append(name.substr(at));
    const bool opens = name[at] == '<' || name.substr(at).starts_with("[abi:");
    if (opens) {
      ++depth;
    } else if (depth == 0) {
      plain += name[at];
    } else if ((name[at] == '>' && name[at - 1] != '-') || (name[at] == ']' && name.find("[abi:") < at)) {
      --depth;
    }
  }
  if (plain.ends_with("::")) plain.resize(plain.size() - 2);  // Rust's "f::<T>".
  return plain;
}

// Scopes end in "::", or in '.' in Go, Java and Python, '#' in Ruby, a backslash in PHP, or in the ':' of a runtime's
// label.
bool is_inner_name(std::string_view name, std::string_view typed) {
  return name.size() > typed.size() && name.ends_with(typed) &&
         std::string_view(":./*~^#\\").find(name[name.size() - typed.size() - 1]) != std::string_view::npos &&
         !name.substr(0, name.size() - typed.size()).ends_with("::~");
}

class TypedName {
 public:
  explicit TypedName(std::string_view typed)
      : typed_(trim(typed)), name_(without_spaces(image::demangle(typed_))), lower_name_(lower_case(name_)) {
    if (typed_.starts_with("0x")) address_ = parse_hex(typed_);
  }

  // Spares demangling: most mangled names hold their last part as it is typed.
  bool is_likely(const resolve::Function& function) const {
    const std::string_view last = std::string_view(name_).substr(name_.rfind(':') + 1);
    return last.find_first_of("<>()") != std::string_view::npos ||
           function.identity().stored_name.find(last) != std::string_view::npos;
  }

  Closeness closeness(const resolve::Function& function) const {
    const resolve::Function::Identity& identity = function.identity();
    if (address_) return *address_ - raw(identity.offset) < identity.size ? Closeness::whole : Closeness::none;
    if (!function.has_name()) return Closeness::none;
    if (identity.stored_name == typed_ || without_spaces(function.name()) == name_) return Closeness::whole;
    const std::string whole = without_spaces(matched_function_name(image::demangle(identity.stored_name)));
    if (whole == name_) return Closeness::whole;  // Its cold part and its clones are that function too.

    std::string qualified = matched_function_name(image::demangle(identity.stored_name, false));
    // V8 and CPython add a place: "JS:*fib /a.js:1:13", "py::fib:/a.py".
    if (identity.dso->kind() == resolve::Dso::Kind::generated)
      qualified.resize(std::min({qualified.size(), qualified.find(" /"), qualified.find(":/"), qualified.find('(')}));
    // As in "Map.get(Object)" and "<module> (app.py)".
    if (identity.dso->kind() == resolve::Dso::Kind::script)
      qualified = identity.stored_name.substr(0, identity.stored_name.find('(', 1));
    qualified = without_spaces(std::move(qualified));
    const std::string spellings[] = {whole, qualified, without_template_arguments(qualified)};
    if (std::ranges::count(spellings, name_) > 0) return Closeness::qualified;
    Closeness best = Closeness::none;
    for (const std::string& spelling : spellings) {
      if (is_inner_name(spelling, name_)) return Closeness::inner;
      const std::string lower = lower_case(spelling);
      if (lower == lower_name_ || is_inner_name(lower, lower_name_)) best = Closeness::other_case;
    }
    return best;
  }

 private:
  std::string_view typed_;
  std::string name_;
  std::string lower_name_;
  std::optional<uint64_t> address_;
};

Failure explain_no_match(std::span<const SampledFunction> sampled, std::string_view typed) {
  std::vector<std::string> names;
  for (const SampledFunction& each : sampled) {
    const std::string name = printable(image::demangle(each.function->identity().stored_name, false));
    if (name.empty()) continue;
    names.push_back(typed.find("::") == std::string_view::npos ? name.substr(name.rfind(':') + 1) : name);
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return fail(
      "cannot annotate " + printable(typed), "no sample lies in a function of that name",
      did_you_mean(typed, names,
                   "`sonde report` lists the functions that have samples; an inlined one is part of its caller"));
}

Result<> refuse_ambiguity(std::span<const SampledFunction> matches, std::string_view typed) {
  std::map<std::string, uint64_t> samples;
  for (const SampledFunction& match : matches) {
    uint64_t& sum = samples[matched_function_name(listed_name(*match.function))];
    for (const SampledOffset& place : match.places) sum += place.hits.samples;
  }
  if (samples.size() == 1) return {};
  std::vector<std::pair<std::string, uint64_t>> candidates(samples.begin(), samples.end());
  std::ranges::stable_sort(candidates, std::greater(), [](const auto& candidate) { return candidate.second; });
  std::string remedy = "give one of these to -s:";
  for (const auto& [name, count] : std::span(candidates).first(std::min(candidates.size(), max_candidates))) {
    remedy += fmt::format("\n  '{}'  ({})", name, counted(count, "sample"));
  }
  if (candidates.size() > max_candidates) remedy += fmt::format("\n  and {} more", candidates.size() - max_candidates);
  return fail("cannot annotate " + printable(typed), fmt::format("{} functions have that name", candidates.size()),
              remedy);
}

}  // namespace

Result<std::vector<SampledFunction>> choose_functions(std::span<const SampledFunction> sampled,
                                                      std::string_view typed) {
  const TypedName name(typed);
  std::map<Closeness, std::vector<SampledFunction>> matches;
  for (const bool is_likely : {true, false}) {
    if (!matches.empty() && matches.begin()->first < Closeness::other_case) break;
    for (const SampledFunction& each : sampled) {
      const Closeness closeness =
          name.is_likely(*each.function) == is_likely ? name.closeness(*each.function) : Closeness::none;
      if (closeness != Closeness::none) matches[closeness].push_back(each);
    }
  }
  if (matches.empty()) return explain_no_match(sampled, typed);
  SONDE_TRY(refuse_ambiguity(matches.begin()->second, typed));
  return std::move(matches.begin()->second);
}

}  // namespace sonde::profile
