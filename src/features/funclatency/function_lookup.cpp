#include "features/funclatency/function_lookup.h"

#include <fmt/format.h>

#include "probe/loaded_files.h"

namespace sonde::features {
namespace {

using TimedFunctions = std::vector<probe::TimedFunction>;

Result<probe::ProbePoint> parse_timed_place(std::string_view text) {
  const probe::Request request = SONDE_TRY(probe::parse_request(text));
  if (!request.arguments.empty() || !request.event.empty())
    return fail_usage(fmt::format("cannot time '{}'", text), "it is more than a function's name");
  return request.place;
}

class FunctionLookup {
 public:
  FunctionLookup(const FunctionHomes& homes, std::vector<std::string> files, probe::Workspace& workspace, bool is_alone)
      : homes_(homes), files_(std::move(files)), workspace_(workspace), is_alone_(is_alone) {}

  Result<TimedFunctions> find(const std::string& name) {
    const size_t dots = name.find("..");
    const probe::ProbePoint first = SONDE_TRY(
        parse_timed_place(name.substr(0, name.starts_with('%') || name.starts_with("sdt_") ? dots : name.npos)));
    if (first.marker.empty()) return find_function(first);
    std::optional<probe::ProbePoint> last;
    if (dots != name.npos)
      last = SONDE_TRY(parse_timed_place((name[dots + 2] == '%' ? "" : "%") + name.substr(dots + 2)));
    return find_markers(first, last);
  }

 private:
  Result<TimedFunctions> find_markers(const probe::ProbePoint& first, const std::optional<probe::ProbePoint>& last) {
    std::optional<Error> first_error;
    for (const std::string& file : files_) {
      if (first_error && !probe::has_markers(file, workspace_.settings().namespace_pid)) continue;
      Result<probe::TimedFunction> found =
          probe::plan_timed_markers(workspace_, {probe::TargetKind::program, file}, first, last);
      if (found) return TimedFunctions{*std::move(found)};
      if (!first_error) first_error = found.error();
    }
    return Failure(first_error.value_or(
        Error{fmt::format("cannot find the marker '{}'", first.text), {}, "name its file with -x"}));
  }

  // The program's own reason is the one to give, as it suggests similar names.
  Result<TimedFunctions> find_function(const probe::ProbePoint& place) {
    const auto plan_in = [&](const probe::TargetName& target) {
      return probe::plan_timed_functions(workspace_, target, place, is_alone_);
    };
    if (files_.empty()) return plan_in({});
    const probe::NamePattern pattern(place.function);
    const auto has_it = [&](const std::string& file) {
      return probe::has_function(file, workspace_.settings().namespace_pid, pattern);
    };
    Result<TimedFunctions> in_program = plan_in({probe::TargetKind::program, files_.front()});
    if (in_program || homes_.file || has_it(files_.front())) return in_program;
    if (const auto library = std::find_if(files_.begin() + 1, files_.end(), has_it); library != files_.end())
      return plan_in({probe::TargetKind::program, *library});
    if (Result<TimedFunctions> in_kernel = pattern.is_glob() ? in_program : plan_in({})) return in_kernel;
    std::string& remedy = in_program.error().remedy;
    remedy += fmt::format("{}if it is in a library that is loaded later, or in a child, name that file with -x",
                          remedy.empty() ? "" : "; ");
    return in_program;
  }

  const FunctionHomes& homes_;
  std::vector<std::string> files_;
  probe::Workspace& workspace_;
  bool is_alone_;
};

}  // namespace

Result<TimedFunctions> find_timed_functions(std::span<const std::string> names, const FunctionHomes& homes,
                                            probe::Workspace& workspace) {
  std::vector<std::string> files;
  if (homes.file) {
    files = {*homes.file};
  } else if (homes.pid) {
    files = SONDE_TRY(probe::list_loaded_files(workspace.running(), *homes.pid));
  } else if (homes.program) {
    files = SONDE_TRY(probe::list_needed_files(*homes.program));
  }
  FunctionLookup lookup(homes, std::move(files), workspace, names.size() == 1);
  TimedFunctions functions;
  for (const std::string& name : names) {
    for (probe::TimedFunction& found : SONDE_TRY(lookup.find(name))) {
      const auto is_same = [&](const probe::TimedFunction& known) {
        return known.name == found.name && known.file == found.file;
      };
      if (std::ranges::none_of(functions, is_same)) functions.push_back(std::move(found));
    }
  }
  if (functions.size() > max_timed_functions)
    return fail_usage(fmt::format("cannot time {} functions", functions.size()),
                      fmt::format("the most is {}", max_timed_functions), "use a narrower pattern");
  return functions;
}

}  // namespace sonde::features
