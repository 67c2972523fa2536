#include "capture/targets/marker_events.h"

#include <sys/stat.h>

#include <fmt/format.h>

#include "base/suggest.h"
#include "base/text.h"
#include "events/syntax.h"
#include "kernel/machine.h"
#include "probe/loaded_files.h"
#include "probe/program_path.h"
#include "probe/registry.h"
#include "probe/sdt/known_markers.h"

namespace sonde::capture {
namespace {

constexpr std::string_view marker_group_start = "sdt_";

// The program that the kernel will run for a command: for a script, the one that its first line names.
std::string program_run_for(const std::string& command) {
  const auto found = probe::find_program_path(command, std::nullopt);
  const auto file = found ? open_regular_file(found->path) : Failure(found.error());
  std::array<std::byte, 256> start{};
  std::string_view text = as_text(start).substr(0, file ? read_fully(file->get(), start).value_or(0) : 0);
  if (!text.starts_with("#!")) return command;
  std::string_view line = take_until(text, '\n').substr(2);
  std::string_view program = take_word(line);
  for (const bool is_env = base_name(program) == "env";
       is_env && (base_name(program) == "env" || program.starts_with('-'));)
    program = take_word(line);
  return std::string(program);
}

// Each file once, by a path that reaches it from here.
std::vector<probe::KnownMarker> markers_at_hand(const MarkerEvents::Homes& homes, kernel::Kernel& kernel) {
  std::vector<probe::KnownMarker> all;
  std::set<std::pair<dev_t, ino_t>> seen;
  const auto add = [&](const std::string& path) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || !seen.emplace(status.st_dev, status.st_ino).second) return;
    if (auto found = probe::markers_of_file(path)) std::ranges::move(*found, std::back_inserter(all));
  };
  // Beside -p, a command only sets the length of the run.
  if (!homes.command.empty() && homes.target.kind != Target::Kind::tasks) {
    for (const std::string& path :
         probe::list_needed_files(program_run_for(homes.command.front())).value_or(std::vector<std::string>()))
      add(path);
  }
  for (const int pid :
       homes.target.kind == Target::Kind::workload ? std::set<int>() : homes.target.processes(kernel, 0)) {
    for (const std::string& path : probe::list_loaded_files(kernel, pid).value_or(std::vector<std::string>())) {
      if (const auto found = probe::find_program_path(path, pid)) add(found->path);
    }
  }
  return all;
}

bool is_defined_already(kernel::Kernel& kernel, std::string_view name) {
  const auto tracefs = kernel::find_tracefs(kernel);
  const std::string_view group = take_until(name, ':');
  // Without tracefs, the events' own error says what to do.
  return !tracefs ||
         std::ranges::any_of(kernel::names_in(kernel, fmt::format("{}/events/{}", *tracefs, group)),
                             [&](const std::string& event) {
                               return event != "enable" && event != "filter" && probe::matches_glob(name, event);
                             });
}

// The places of one marker in several files make one event, as far as their arguments agree.
void join_alike_events(std::vector<probe::PlannedEvent>& planned) {
  const auto shape_of = [](const probe::PlannedEvent& event) {
    std::string shape = event.definitions.front().name;
    for (const std::string& argument : event.definitions.front().arguments)
      shape += " " + argument.substr(0, argument.find('=')) + argument.substr(argument.rfind(':'));
    return shape;
  };
  std::vector<probe::PlannedEvent> joined;
  for (probe::PlannedEvent& event : planned) {
    const auto alike = std::ranges::find(joined, shape_of(event), shape_of);
    if (alike == joined.end()) {
      joined.push_back(std::move(event));
    } else {
      std::ranges::move(event.definitions, std::back_inserter(alike->definitions));
    }
  }
  planned = std::move(joined);
}

class MarkerPlanner {
 public:
  MarkerPlanner(const MarkerEvents::Homes& homes, kernel::Kernel& kernel, Notes& notes)
      : at_hand_(markers_at_hand(homes, kernel)),
        settings_{.search = {.buildid_dir = homes.buildid_dir}, .download_others = false},
        workspace_(settings_, kernel, notes) {}

  // `name` is "sdt_PROVIDER:NAME", where NAME may be a glob.
  Result<std::vector<kernel::DynamicEvent>> plan(const std::string& name) {
    std::vector<probe::PlannedEvent> planned;
    for (const probe::KnownMarker& marker : SONDE_TRY(find(name))) {
      const probe::Request request{.place = {.text = name, .marker = marker.provider + ":" + marker.name}};
      std::ranges::move(SONDE_TRY(probe::plan_events(workspace_, {probe::TargetKind::program, marker.path}, request)),
                        std::back_inserter(planned));
      workspace_.notes().detail(fmt::format("{} is in {}", marker.event_name(), printable(marker.path)));
    }
    std::erase_if(planned, [](const probe::PlannedEvent& event) { return event.obstacle.has_value(); });
    if (planned.empty())
      return fail(fmt::format("cannot use '{}'", printable(name)), "its file is for another kind of machine");
    join_alike_events(planned);
    SONDE_TRY(probe::settle_names(planned, {}, true));
    std::vector<kernel::DynamicEvent> definitions;
    for (probe::PlannedEvent& event : planned) std::ranges::move(event.definitions, std::back_inserter(definitions));
    return definitions;
  }

 private:
  Result<std::vector<probe::KnownMarker>> find(const std::string& name) const {
    std::vector<probe::KnownMarker> found;
    std::vector<std::string> others;
    const auto search = [&](const std::vector<probe::KnownMarker>& markers) {
      for (const probe::KnownMarker& marker : markers) {
        others.push_back(marker.event_name());
        if (probe::matches_glob(name, others.back())) found.push_back(marker);
      }
    };
    search(at_hand_);
    if (found.empty()) search(probe::cached_markers(settings_.search.buildid_dir));
    if (!found.empty()) return found;
    return fail(
        fmt::format("cannot find the marker '{}'", printable(name)),
        "neither the measured programs nor the files in the build-id cache have it",
        did_you_mean(name, others, "if it is in a child or a plug-in, run 'sonde buildid-cache --add FILE' first"));
  }

  std::vector<probe::KnownMarker> at_hand_;
  probe::Settings settings_;
  probe::Workspace workspace_;
};

}  // namespace

Result<> MarkerEvents::define(std::vector<events::EventRequest>& requests, const Homes& homes, kernel::Kernel& kernel,
                              Notes& notes) {
  std::optional<MarkerPlanner> planner;
  for (events::EventRequest& request : requests) {
    if (request.text.find(marker_group_start) == std::string::npos) continue;
    std::vector<events::WrittenEvent> written;
    for (const events::WrittenItem& item : SONDE_TRY(events::parse_event_list(request.text)))
      written.insert(written.end(), item.events.begin(), item.events.end());
    std::ranges::reverse(written);  // So that a change leaves the columns of the rest true.
    for (const events::WrittenEvent& event : written) {
      const std::string group = event.name.substr(0, event.name.find(':'));
      const bool names_marker =
          group.starts_with(marker_group_start) && group != event.name && probe::is_identifier(group);
      if (!names_marker || is_defined_already(kernel, event.name)) continue;
      if (!planner) planner.emplace(homes, kernel, notes);
      probes_.push_back(SONDE_TRY(probe::PrivateProbes::define(kernel, SONDE_TRY(planner->plan(event.name)), group)));
      const std::string& first = probes_.back()->events().front().name;
      request.text.replace(event.column, event.name.size(), first.substr(0, first.find(':')) + ":*");
    }
  }
  return {};
}

}  // namespace sonde::capture
