#include "probe/arguments.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/suggest.h"
#include "base/text.h"

namespace sonde::probe {
namespace {

constexpr size_t longest_argument_name = 32;
constexpr size_t max_arguments = 128;

tl::unexpected<FetchFailure> refuse(std::string why, std::string remedy = {}, bool is_unavailable = false) {
  return tl::unexpected(FetchFailure{{{}, std::move(why), std::move(remedy)}, is_unavailable});
}

std::string distinct_name(const std::string& wanted, std::set<std::string>& taken) {
  std::string name = wanted.substr(0, longest_argument_name);
  for (int number = 2; !name.empty() && !taken.insert(name).second; ++number) {
    name = fmt::format("{}_{}", wanted.substr(0, longest_argument_name - 4), number);
  }
  return name;
}

// A 0 would pass for a value. The number is the one that perf's users know for this.
Fetch stand_in_for(Fetch fetch) {
  const bool is_string = fetch.type.ends_with("string");
  fetch.operand = is_string ? "\\\"<optimized-out>\"" : fetch.type.ends_with(']') ? "+0(\\0)" : "\\0xdeade12d";
  return fetch;
}

}  // namespace

void skip_prologue(Site& site) {
  if (!site.is_entry || !site.body || !parameters_await_prologue(site.body->scopes()[0].entry)) return;
  site.address = site.body->prologue_end().value_or(site.address);
}

std::optional<BtfTypes::Function> ArgumentReader::btf_function_at(const Site& site) {
  if (!btf_) btf_.emplace(workspace_, target_);
  // By the symbol, as a clone need not take the parameters of its function.
  const TargetSymbol* symbol = target_.function_at(site.address);
  return symbol ? btf_->find_function(symbol->name) : std::nullopt;
}

Result<std::vector<Variable>> ArgumentReader::variables_at(const Site& site) {
  if (site.body) return local_variables(target_, site);
  auto function = btf_function_at(site);
  if (function && site.is_entry) return std::move(function->parameters);
  Error error =
      target_.debug() ? Error{.why = "the debug info does not cover that code"} : target_.debug_for({}).error();
  if (btf_->is_loaded())
    error.why += function ? ", and BTF has the parameters only at a function's entry" : ", and BTF lacks that function";
  return Failure(std::move(error));
}

ArgumentReader::Outcome ArgumentReader::read_result(const Site& site, const Argument& argument) {
  Variable result{.name = argument.root};
  if (site.body) {
    result.type = [&] { return dwarf_type_of(*target_.debug(), site.body->scopes()[0].entry); };
  } else if (const auto function = btf_function_at(site)) {
    result.type = function->result;
  } else {
    return refuse("the function's type is not known without debug info", "give an offset instead, as in +8($retval)");
  }
  result.locate = [](uint64_t offset) -> Result<Storage> {
    if (offset > 0) return fail({}, "only the first word of a struct that is returned can be read");
    return Storage{{Value::Base::operand, "$retval"}};
  };
  return fetch_variable(target_, site, result, argument);
}

ArgumentReader::Outcome ArgumentReader::read_one(const Request& request, const Site& site, const Argument& argument) {
  if (!argument.needs_types()) {
    const auto fetch = fetch_as_typed(target_, site, argument);
    return fetch ? Outcome(*fetch) : refuse(fetch.error().why);
  }
  if (argument.root == "$retval") return read_result(site, argument);
  const auto locals = variables_at(site);
  std::vector<std::string> names;
  for (const Variable& variable : locals.value_or(std::vector<Variable>())) {
    names.push_back(variable.name);
    if (variable.name != argument.root) continue;
    if (request.place.is_return)
      return refuse("local variables are gone when a function returns",
                    "read it with a second probe, on the function's entry");
    return fetch_variable(target_, site, variable, argument);
  }
  // Within a member function, a bare name may be a member.
  if (const auto self = std::ranges::find(names, "this"); self != names.end() && !request.place.is_return) {
    Argument member = argument;
    member.steps.insert(member.steps.begin(), {Step::Kind::arrow, argument.root});
    const Outcome outcome = fetch_variable(target_, site, (*locals)[self - names.begin()], member);
    if (outcome || outcome.error().is_unavailable) return outcome;
  }
  if (const auto global = find_global_variable(target_, site, argument.root))
    return fetch_variable(target_, site, *global, argument);
  if (!locals) return tl::unexpected(FetchFailure{locals.error(), true});
  return refuse("no variable of that name is in reach",
                did_you_mean(argument.root, names, "-V lists the variables that are"), true);
}

Result<std::vector<Argument>> ArgumentReader::expand_lists(const Request& request, std::span<const Site> sites) {
  std::vector<Argument> arguments;
  for (const Argument& argument : request.arguments) {
    if (!argument.is_list()) {
      arguments.push_back(argument);
      continue;
    }
    const std::string what = fmt::format("cannot read {} at {}", argument.root, request.place.text);
    if (request.place.is_return)
      return fail(what, "local variables are gone when a function returns",
                  "read them with a second probe, on the function's entry");
    std::vector<std::pair<std::string, bool>> readable;  // By name, in order.
    std::optional<Error> failure;
    for (const Site& site : sites) {
      const auto variables = variables_at(site);
      if (!variables) failure = variables.error();
      for (const Variable& variable : variables.value_or(std::vector<Variable>())) {
        if (!variable.is_parameter && argument.root == "$params") continue;
        auto known = std::ranges::find(readable, variable.name, &std::pair<std::string, bool>::first);
        if (known == readable.end()) known = readable.insert(known, {variable.name, false});
        known->second |= fetch_variable(target_, site, variable, {.root = variable.name}).has_value();
      }
    }
    if (failure && readable.empty()) return fail(what, failure->why, failure->remedy);
    for (const auto& [name, is_readable] : readable) {
      const Argument each{.text = name, .root = name};
      if (is_readable && each.is_variable()) arguments.push_back(each);
      if (!is_readable && argument.root == "$params")
        workspace_.notes().warn(
            {fmt::format("{} leaves out '{}'", argument.root, name), "a probe cannot read it there"});
    }
  }
  if (arguments.size() > max_arguments) {
    return fail(fmt::format("cannot probe '{}'", request.place.text),
                fmt::format("it has {} arguments, and the kernel takes {}", arguments.size(), max_arguments));
  }
  return arguments;
}

std::string ArgumentReader::where_available(const Site& site, const std::string& name) {
  std::vector<std::string> places = places_with_variable(target_, site, name);
  if (places.empty()) return {};
  const size_t others = places.size() - std::min<size_t>(places.size(), 6);
  places.resize(places.size() - others);
  return fmt::format("'{}' is available at {}{}", name, fmt::join(places, ", "),
                     others > 0 ? " and " + counted(others, "more place") : "");
}

Result<std::vector<std::vector<Fetch>>> ArgumentReader::read(const Request& request, std::span<const Site> sites) {
  std::vector<std::vector<Fetch>> lists(sites.size());
  std::set<std::string> taken = {"common_type", "common_flags", "common_preempt_count", "common_pid", "common_tgid"};
  for (const Argument& argument : SONDE_TRY(expand_lists(request, sites))) {
    std::vector<Outcome> outcomes;
    outcomes.reserve(sites.size());
    for (const Site& site : sites) outcomes.push_back(read_one(request, site, argument));
    const auto model = std::ranges::find_if(outcomes, [](const Outcome& outcome) { return outcome.has_value(); });
    auto failed = std::ranges::find_if(
        outcomes, [](const Outcome& outcome) { return !outcome && !outcome.error().is_unavailable; });
    if (failed == outcomes.end() && model == outcomes.end()) failed = outcomes.begin();
    if (failed != outcomes.end()) {
      Error error = failed->error().error;
      error.what = fmt::format("cannot read '{}' at {}", argument.text, request.place.text);
      if (failed->error().is_unavailable) {
        for (const Site& site : sites) {
          const std::string available = where_available(site, argument.root);
          if (available.empty()) continue;
          error.remedy = available;
          break;
        }
        if (error.remedy.empty())
          error.remedy = "no line of the function has it in reach; -V lists the variables that are";
      }
      return Failure(std::move(error));
    }
    const std::string name = distinct_name((*model)->name, taken);
    std::vector<std::string> lacking;
    for (size_t index = 0; index < sites.size(); ++index) {
      lists[index].push_back(outcomes[index] ? *outcomes[index] : stand_in_for(**model));
      lists[index].back().name = name;
      if (!outcomes[index]) lacking.push_back(target_.describe(sites[index].address));
    }
    if (!lacking.empty()) {
      const std::span first(lacking.data(), std::min<size_t>(lacking.size(), 4));
      workspace_.notes().warn({fmt::format("'{}' will read as {} at {} of {} places", argument.text,
                                           (*model)->type.ends_with("string") ? "<optimized-out>" : "0xdeade12d",
                                           lacking.size(), sites.size()),
                               fmt::format("it is optimized out at {}{}", fmt::join(first, ", "),
                                           lacking.size() > first.size() ? ", ..." : "")});
    }
  }
  return lists;
}

}  // namespace sonde::probe
