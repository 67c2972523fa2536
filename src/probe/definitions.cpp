#include "probe/definitions.h"

#include <algorithm>
#include <deque>
#include <set>

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/lines.h"
#include "base/text.h"
#include "probe/arguments.h"
#include "probe/patterns.h"
#include "probe/program_sites.h"
#include "probe/sdt/known_markers.h"
#include "probe/sdt/markers.h"
#include "probe/sites.h"

namespace sonde::probe {
namespace {

std::string default_group(const Target& target) {
  if (target.kind() != TargetKind::program) return "probe";
  const std::string_view file = base_name(target.name());
  return ("probe_" + std::string(file.begin(), std::ranges::find_if_not(file, is_identifier_letter)))
      .substr(0, longest_event_name);
}

std::string describe_request(const Target& target, std::string_view place, const std::vector<std::string>& arguments) {
  return fmt::format("(on {}{}{}{}{})", place, target.kind() == TargetKind::kernel ? "" : " in ", target.name(),
                     arguments.empty() ? "" : " with ", fmt::join(arguments, " "));
}

class Planner {
 public:
  Planner(Target& target, const Request& request) : target_(target), request_(request) {}

  // The places of one event must have the same fields, so others make an event of their own.
  void add(const std::string& group, const std::string& name, std::string place, const std::vector<Fetch>& fetches,
           std::string_view described, bool at_exits = false) {
    kernel::DynamicEvent definition{target_.probe_kind(), request_.place.is_return && !at_exits,
                                    request_.group.empty() ? group : request_.group,
                                    request_.event.empty() ? name : request_.event, std::move(place)};
    std::string fields = definition.full_name();
    std::vector<std::string> names;
    for (const Fetch& fetch : fetches) {
      // The kernel knows $retval only in a return probe of its own.
      definition.arguments.push_back(
          at_exits ? absl::StrReplaceAll(fetch.text(), {{"$retval", target_.machine() == EM_AARCH64 ? "%x0" : "%ax"}})
                   : fetch.text());
      fields.append(" ").append(fetch.name).append(":").append(fetch.type);
      names.push_back(fetch.name.empty() ? fetch.operand : fetch.name);
    }
    const auto [known, is_new] = by_fields_.try_emplace(fields, events_.size());
    if (is_new) {
      events_.push_back({.description = describe_request(target_, described, names),
                         .may_rename = !names_.insert(definition.full_name()).second,
                         .is_at_exits = at_exits});
      if (target_.is_other_build()) {
        events_.back().obstacle = {
            fmt::format("cannot probe '{}'", request_.place.text),
            target_.code()->path() + " is not the build that runs here, so its addresses would be wrong",
            "give the file that runs, or use -D to see the definition for another machine"};
      }
    }
    if (places_.emplace(known->second, definition.place).second)
      events_[known->second].definitions.push_back(std::move(definition));
  }

  std::vector<PlannedEvent> finish() { return std::move(events_); }

 private:
  Target& target_;
  const Request& request_;
  std::vector<PlannedEvent> events_;
  std::map<std::string, size_t> by_fields_;
  std::set<std::string> names_;
  std::set<std::pair<size_t, std::string>> places_;  // With the index of their event.
};

// "arg2" is the marker's own second argument, unless the request is about its members.
Result<std::optional<Fetch>> own_marker_argument(std::span<const Result<Fetch>> own, const Argument& argument) {
  const auto number = argument.root.starts_with("arg") ? parse_unsigned(argument.root.substr(3)) : std::nullopt;
  if (!number || !argument.steps.empty()) return std::nullopt;
  if (*number == 0 || *number > own.size())
    return fail(fmt::format("cannot read '{}'", argument.text), "the marker has " + counted(own.size(), "argument"));
  Fetch fetch = SONDE_TRY(own[*number - 1]);
  if (!argument.name.empty()) fetch.name = argument.name;
  if (argument.cast.ends_with("string")) fetch.operand = fmt::format("+0({})", fetch.operand);
  if (argument.cast.size() == 1) {
    fetch.type.front() = argument.cast.front();  // Its width stays.
  } else if (!argument.cast.empty()) {
    fetch.type = argument.cast;
  }
  return fetch;
}

Result<std::vector<Fetch>> marker_fetches(Workspace& workspace, Target& target, const Marker& marker,
                                          const Request& request) {
  const std::vector<Result<Fetch>> own = marker_arguments(target, marker);
  std::vector<Fetch> fetches;
  for (const Result<Fetch>& fetch : request.arguments.empty() ? std::span(own) : std::span(own).first(0)) {
    if (fetch) fetches.push_back(*fetch);
    if (!fetch) workspace.notes().warn(fetch.error());
  }
  for (const Argument& argument : request.arguments) {
    if (const std::optional<Fetch> fetch = SONDE_TRY(own_marker_argument(own, argument))) {
      fetches.push_back(*fetch);
      continue;
    }
    const Site site = site_at(target, marker.address);
    const Request alone{.place = request.place, .arguments = {argument}};
    const auto read = SONDE_TRY(ArgumentReader(workspace, target).read(alone, std::span(&site, 1)));
    fetches.insert(fetches.end(), read.front().begin(), read.front().end());
  }
  return fetches;
}

// The places of one marker can differ in the widths and signs of their arguments, as a constant is an int. With types
// of their own they would be several events, and whoever records the first would miss the others.
void share_argument_types(std::span<std::vector<Fetch>* const> places) {
  const auto bits_of = [](const Fetch& fetch) {
    return parse_unsigned(std::string_view(fetch.type).substr(1)).value_or(0);
  };
  const auto has_other_count = [&](const auto* fetches) { return fetches->size() != places.front()->size(); };
  if (std::ranges::any_of(places, has_other_count)) return;
  for (size_t index = 0; index < places.front()->size(); ++index) {
    // A constant fits any type. The others are read in whole words, so they cannot simply be widened.
    const auto is_constant = [&](const auto* fetches) { return (*fetches)[index].operand.starts_with('\\'); };
    const auto model = std::ranges::max(
        places, {}, [&](const auto* fetches) { return std::pair(!is_constant(fetches), bits_of((*fetches)[index])); });
    const std::string type = (*model)[index].type;
    const uint64_t bits = bits_of((*model)[index]);
    for (std::vector<Fetch>* fetches : places) {
      Fetch& fetch = (*fetches)[index];
      if (is_constant(fetches) || bits_of(fetch) == bits) fetch.type = type;
    }
  }
}

Result<std::vector<PlannedEvent>> plan_markers_of(Workspace& workspace, const TargetName& name,
                                                  const Request& request) {
  struct Place {
    Marker marker;
    std::vector<Fetch> fetches;
  };
  Target& target = *SONDE_TRY(workspace.open(name));
  std::deque<Place> places;
  std::map<std::string, std::vector<std::vector<Fetch>*>> by_marker;
  std::set<std::string> others;
  for (const Marker& marker : read_markers(*target.code())) {
    const std::string full_name = marker.provider + ":" + marker.name;
    if (!matches_glob(request.place.marker, full_name)) {
      others.insert("%sdt_" + full_name);
      continue;
    }
    places.push_back({marker, SONDE_TRY(marker_fetches(workspace, target, marker, request))});
    by_marker[full_name].push_back(&places.back().fetches);
  }
  for (const auto& [full_name, fetches] : by_marker) {
    if (request.arguments.empty()) share_argument_types(fetches);
  }
  Planner planner(target, request);
  for (const auto& [marker, fetches] : places) {
    planner.add("sdt_" + event_name_for(marker.provider), event_name_for(marker.name),
                SONDE_TRY(place_of_marker(target, marker)), fetches, "%" + marker.name);
  }
  std::vector<PlannedEvent> events = planner.finish();
  if (!events.empty()) return events;
  return fail(fmt::format("cannot find the marker '{}'", request.place.text),
              others.empty() ? target.label() + " has no SDT markers"
                             : fmt::format("{} has only {}", target.label(), fmt::join(others, ", ")));
}

Result<std::vector<PlannedEvent>> plan_markers(Workspace& workspace, const TargetName& name, const Request& request) {
  const ProbePoint& place = request.place;
  if (name.kind == TargetKind::module)
    return fail(fmt::format("cannot find the marker '{}'", place.text), "only programs and libraries have markers",
                "name the file with -x");
  if (place.file.find('/') != std::string::npos)
    return plan_markers_of(workspace, {TargetKind::program, place.file}, request);
  if (name.kind == TargetKind::program && place.file.empty()) return plan_markers_of(workspace, name, request);
  std::vector<PlannedEvent> events;
  for (const std::string& path :
       SONDE_TRY(cached_files_with_marker(workspace.settings().search.buildid_dir, place.marker, place.file))) {
    const bool is_another_file = !events.empty();
    for (PlannedEvent& event : SONDE_TRY(plan_markers_of(workspace, {TargetKind::program, path}, request))) {
      event.may_rename |= is_another_file;
      events.push_back(std::move(event));
    }
  }
  return events;
}

// The kernel would refuse these, and with them the rest of a glob or of an inlined function.
Result<> drop_forbidden_sites(Workspace& workspace, Target& target, const ProbePoint& place, std::vector<Site>& sites) {
  if (target.kind() == TargetKind::program || target.is_other_build()) return {};
  std::set<std::string_view> forbidden;
  const std::string list = workspace.running().read_file("/sys/kernel/debug/kprobes/blacklist").value_or("");
  for (LineReader lines(list); auto line = lines.next();) {
    take_word(*line);
    forbidden.insert(take_word(*line));
  }
  const TargetSymbol* init_start = target.symbol_named("_sinittext");
  const TargetSymbol* init_end = target.symbol_named("__init_end");
  std::vector<Error> reasons;
  std::erase_if(sites, [&](const Site& site) {
    const TargetSymbol* symbol = target.function_at(site.address);
    const bool is_freed =
        init_start && init_end && site.address >= init_start->address && site.address < init_end->address;
    if (!is_freed && !(symbol && forbidden.contains(symbol->name))) return false;
    reasons.push_back({"leaving out " + target.describe(site.address),
                       is_freed ? "that code was freed once the kernel had started"
                                : "the kernel forbids probes there, as probing depends on that code"});
    return true;
  });
  if (sites.empty()) return fail(fmt::format("cannot probe '{}'", place.text), reasons.front().why);
  for (const Error& reason : reasons) workspace.notes().warn(reason);
  return {};
}

}  // namespace

std::string default_event_name(std::string_view function, const ProbePoint& place) {
  const std::string ending = place.is_return                             ? "__return"
                             : place.line > 0 && !place.function.empty() ? fmt::format("_L{}", *place.line)
                                                                         : "";
  const std::string name = place.address ? fmt::format("abs_{:x}", *place.address) : event_name_for(function);
  return name.substr(0, longest_event_name - ending.size()) + ending;
}

Result<std::vector<PlannedEvent>> plan_events(Workspace& workspace, const TargetName& name, const Request& request) {
  const ProbePoint& place = request.place;
  if (!place.marker.empty()) return plan_markers(workspace, name, request);
  FoundSites found = SONDE_TRY(find_sites(workspace, name, place));
  Target& target = *found.target;
  SONDE_TRY(drop_forbidden_sites(workspace, target, place, found.sites));

  MachineCode* code = target.kind() == TargetKind::program ? &workspace.code_of(target) : nullptr;
  if (code) drop_go_wrappers(*code, found.sites);

  const bool is_glob = NamePattern(place.function).is_glob();
  const bool reads_variables =
      !place.is_return && !place.address && std::ranges::any_of(request.arguments, &Argument::needs_types);
  const auto function_of = [&](const Site& site) {
    return is_glob || place.function.empty() ? site.function : place.function;
  };
  std::map<std::string, std::vector<Site>> by_event;
  for (Site& site : found.sites) {
    if (code) SONDE_TRY(check_site(*code, place, site.address));
    if (reads_variables) skip_prologue(site);
    if (code && !place.is_return) site.address = after_stack_check(*code, site.address);
    by_event[request.event.empty() ? function_of(site) : ""].push_back(std::move(site));
  }
  ArgumentReader reader(workspace, target);
  Planner planner(target, request);
  for (auto& [event, event_sites] : by_event) {
    bool at_exits = false;
    if (code && place.is_return) {
      ReturnSites returns = SONDE_TRY(find_return_sites(workspace, *code, request, std::move(event_sites)));
      event_sites = std::move(returns.sites);
      at_exits = !returns.is_uretprobe;
    }
    std::map<std::string, std::vector<Site>> by_function;
    for (const Site& site : event_sites) by_function[function_of(site)].push_back(site);
    for (const auto& [function, sites] : by_function) {
      const auto fetches = SONDE_TRY(reader.read(request, sites));
      const std::string described = is_glob && place.text.starts_with(place.function)
                                        ? function + place.text.substr(place.function.size())
                                        : place.text;
      for (size_t index = 0; index < sites.size(); ++index) {
        planner.add(default_group(target), default_event_name(function, place),
                    SONDE_TRY(target.place_of(sites[index].address)), fetches[index], described, at_exits);
      }
    }
  }
  std::vector<PlannedEvent> events = planner.finish();
  if (events.empty())
    return fail(fmt::format("cannot probe '{}'", place.text), "no function that matches has a return to probe");
  return events;
}

}  // namespace sonde::probe
