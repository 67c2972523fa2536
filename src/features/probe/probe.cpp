#include <algorithm>
#include <filesystem>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "command/command.h"
#include "probe/change.h"
#include "probe/listings.h"
#include "probe/registry.h"
#include "probe/sdt/known_markers.h"

namespace sonde::features {
namespace {

class Probe : public Command {
 public:
  cli::OptionTable options() override {
    using Takes = cli::Action::Takes;
    return cli::OptionTable{
        {'a', "add=PROBE", job(Verb::add), "Add [[GROUP:]EVENT=]PLACE [ARGUMENT...], as an operand does"},
        {'d', "del=[GROUP:]EVENT", job(Verb::remove), "Remove the probes that match"},
        {'l', "list=[GROUP:]EVENT", job(Verb::list, Takes::following_value), "List the probes, or those that match"},
        {'L', "line=RANGE", job(Verb::lines),
         "Show the source of FUNCTION[@FILE] or FILE, numbering the lines that can be probed"},
        {'V', "vars=PLACE", job(Verb::variables), "Show the variables that a probe can read there"},
        {'F', "funcs=FILTER", job(Verb::functions, Takes::following_value), "List the functions, or those that match"},
        {'D', "definition=PROBE", job(Verb::define), "Print what the kernel would be given, and add nothing"},
        {'x', "exec=FILE", target(probe::TargetKind::program), "Probe this program or library"},
        {'m', "module=NAME", target(probe::TargetKind::module), "Probe this kernel module, given by name or path"},
        {0, "target-ns=PID", &settings_.namespace_pid,
         "Take -x, debug files and sources from this process's mount namespace"},
        {0, "uretprobe", &settings_.uretprobe,
         "For %return in a program, use the kernel's return probe, which kills one that throws"},
        {'k', "vmlinux=FILE", &settings_.search.vmlinux, "Read the kernel's symbols and debug info here"},
        {'s', "source=FOLDER", &settings_.source_folder, "Look for source files under this folder"},
        {'f', "force", &force_, "If an event's name is taken, add a number to it"},
        {'n', "dry-run", &dry_run_, "Say what would be added or removed, and change nothing"},
        {0, "externs", &listing_.with_globals, "With -V, show global variables too"},
        {0, "range", &listing_.with_ranges, "With -V, show in which parts of the function each can be read"},
        {0, "inlines", &settings_.inlines, "Probe inlined copies too, unless --no-inlines is given"},
        {0, "max-probes=N", &settings_.max_probes, "Allow one probe this many places (128)"},
        {0, "filter=FILTER", &filter_, "With -V or -F, show the names that pass: globs, with | & ! and ( )"},
        {0, "demangle", &demangle_, "With -F, spell C++ and Rust names out, unless --no-demangle is given"},
        {0, "demangle-kernel", cli::without_value([] {}),
         "Spell out the kernel's names too, as --demangle always does"},
        {0, "symfs=DIR", &settings_.search.symfs, "Look for debug files under this folder"},
        {0, "bootconfig", &for_boot_, "With -D, print lines for the kernel's boot configuration"},
        {0, "cache", &of_cache_, "With -l, list the SDT markers of the files in the build-id cache"},
    };
  }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    if (!operands.empty()) {
      const std::string text = fmt::format("{}", fmt::join(operands, " "));
      // As in "-F -x FILE FILTER", or "-D FUNCTION ARGUMENT".
      const bool continues = !jobs_.empty() && (jobs_.back().verb == Verb::define || jobs_.back().text.empty());
      if (continues) jobs_.back().text += " " + text;
      if (!continues) jobs_.push_back({Verb::add, text, target_});
    }
    SONDE_TRY(check_jobs());
    settings_.search.buildid_dir = context.buildid_dir;
    for (Job& each : jobs_) SONDE_TRY(prepare(each));
    const auto workspace = std::make_shared<probe::Workspace>(settings_, context.kernel, context.notes);
    context.leftovers.push_back(workspace);
    SONDE_TRY(has(Verb::add) || has(Verb::remove) || has(Verb::define) ? change(*workspace, context)
                                                                       : show(*workspace, context));
    return {};
  }

 private:
  // Each has the value of its option's letter.
  enum class Verb : char {
    add = 'a',
    remove = 'd',
    list = 'l',
    lines = 'L',
    variables = 'V',
    functions = 'F',
    define = 'D'
  };

  struct Job {
    Verb verb;
    std::string text;
    std::optional<probe::TargetName> target;  // The last one before it, or else the last of all.
    probe::Request request;
  };

  cli::Action job(Verb verb, cli::Action::Takes takes = cli::Action::Takes::value) {
    const auto add = [this, verb](std::string_view text) {
      jobs_.push_back({verb, std::string(text), target_});
      return Result<>();
    };
    return cli::with_value(add, takes);
  }

  cli::Action target(probe::TargetKind kind) {
    return cli::with_value([this, kind](std::string_view name) {
      target_ = {kind, std::string(name)};
      return Result<>();
    });
  }

  bool has(Verb verb) const { return std::ranges::count(jobs_, verb, &Job::verb) > 0; }

  Result<> check_jobs() const {
    if (jobs_.empty()) {
      return fail_usage("there is nothing to do", {},
                        "give a probe to add, such as 'vfs_read count', or one of -l, -d, -L, -V, -F and -D");
    }
    const auto kind = [](const Job& each) { return each.verb == Verb::remove ? Verb::add : each.verb; };
    for (const Job& each : jobs_) {
      if (kind(each) != kind(jobs_.front()))
        return fail_usage(fmt::format("-{} and -{} cannot be used together", static_cast<char>(jobs_.front().verb),
                                      static_cast<char>(each.verb)));
    }
    if (settings_.namespace_pid && !target_ && !has(Verb::list) && !has(Verb::remove))
      return fail_usage("--target-ns works only with -x");
    if (for_boot_ && !has(Verb::define)) return fail_usage("--bootconfig works only with -D");
    if (of_cache_ && !has(Verb::list))
      return fail_usage("--cache works only with -l", "probes are worked out anew each time, so none is stored");
    if ((listing_.with_globals || listing_.with_ranges) && !has(Verb::variables))
      return fail_usage("--externs and --range work only with -V");
    if (filter_ && !has(Verb::variables) && !has(Verb::functions) && !has(Verb::list))
      return fail_usage("--filter works only with -V, -F and -l");
    if (std::error_code error;
        !settings_.source_folder.empty() && !std::filesystem::is_directory(settings_.source_folder, error)) {
      return fail("cannot use -s " + settings_.source_folder, "it is not a directory");
    }
    return {};
  }

  Result<> prepare(Job& each) {
    if (!each.target) each.target = target_.value_or(probe::TargetName());
    if (each.verb == Verb::lines || each.verb == Verb::variables) settings_.download_kernel = true;
    if (each.verb == Verb::list) {
      settings_.download_others = false;
      settings_.namespace_pid.reset();  // The kernel lists paths as they were given to it.
    }
    if (each.verb != Verb::add && each.verb != Verb::define && each.verb != Verb::variables) return {};
    each.request = SONDE_TRY(probe::parse_request(each.text));
    const probe::ProbePoint& place = each.request.place;
    if (each.verb == Verb::variables && !each.request.arguments.empty())
      return fail_usage("-V takes a place without arguments");
    settings_.download_kernel |= place.selects_lines() || !place.file.empty() ||
                                 std::ranges::any_of(each.request.arguments, &probe::Argument::needs_types);
    return {};
  }

  Result<probe::Filter> filter_for(const Job& each, std::string_view otherwise) const {
    const bool has_own = each.verb != Verb::variables && !trim(each.text).empty();
    if (has_own && filter_) return probe::parse_filter(fmt::format("({}) | ({})", each.text, *filter_));
    return probe::parse_filter(has_own ? each.text : filter_.value_or(std::string(otherwise)));
  }

  Result<> show(probe::Workspace& workspace, Context& context) const {
    context.page();
    for (const Job& each : jobs_) {
      const probe::TargetName name = each.target.value_or(probe::TargetName());
      if (each.verb == Verb::lines) {
        SONDE_TRY(list_lines(workspace, name, SONDE_TRY(probe::parse_line_range(each.text)), context.out));
      } else if (each.verb == Verb::variables) {
        const probe::Filter filter = SONDE_TRY(filter_for(each, "!__k???tab* & !__crc_* & !__UNIQUE_ID_*"));
        SONDE_TRY(list_variables(workspace, name, each.request.place, filter, listing_, context.out));
      } else if (each.verb == Verb::functions) {
        SONDE_TRY(list_functions(workspace, name, SONDE_TRY(filter_for(each, demangle_ ? "!_*" : "!_* | _Z* | _R*")),
                                 demangle_, context.out));
      } else if (of_cache_) {
        list_cached_markers(SONDE_TRY(filter_for(each, "*")), context);
      } else {
        const auto tracefs = SONDE_TRY(kernel::DynamicEvents::open(context.kernel));
        std::set<std::string> returns;  // A function's exits are one place to the user.
        for (const auto& found : SONDE_TRY(probe::find_probes(tracefs, SONDE_TRY(filter_for(each, "*"))))) {
          const std::string line = describe_probe(workspace, found);
          if (found.is_return || line.find("%return") == std::string::npos || returns.insert(line).second)
            context.out.line(line);
        }
      }
    }
    return {};
  }

  static void list_cached_markers(const probe::Filter& filter, Context& context) {
    std::vector<probe::KnownMarker> markers = probe::cached_markers(context.buildid_dir);
    std::ranges::stable_sort(markers, {}, &probe::KnownMarker::path);
    std::string_view path;
    for (const probe::KnownMarker& marker : markers) {
      if (!probe::passes(filter, marker.event_name()) && !probe::passes(filter, marker.name)) continue;
      if (std::exchange(path, marker.path) != marker.path)
        context.out.print("{} ({}):\n", printable(path), marker.build_id.hex());
      context.out.print("{}={}\n", marker.event_name(), printable(marker.name));
    }
  }

  static Result<> print_boot_line(const probe::PlannedEvent& event, Output& out) {
    std::vector<std::string> places;
    for (const kernel::DynamicEvent& definition : event.definitions) {
      if (definition.kind != kernel::DynamicKind::kprobe)
        return fail_usage("--bootconfig takes only probes in the kernel", "no program runs that early");
      places.push_back(fmt::format("'{}{}{}{}'", definition.place, definition.is_return ? "%return" : "",
                                   definition.arguments.empty() ? "" : " ", fmt::join(definition.arguments, " ")));
    }
    out.line(printable(
        fmt::format("ftrace.event.kprobes.{}.probe = {}", event.definitions.front().name, fmt::join(places, ", "))));
    return {};
  }

  Result<> change(probe::Workspace& workspace, Context& context) const {
    probe::Change change{.force = force_, .dry_run = dry_run_};
    for (const Job& each : jobs_) {
      if (each.verb == Verb::remove) {
        change.removed.push_back(each.text);
      } else {
        std::ranges::move(SONDE_TRY(plan_events(workspace, each.target.value_or(probe::TargetName()), each.request)),
                          std::back_inserter(change.added));
      }
    }
    if (!has(Verb::define)) return apply_change(context.kernel, std::move(change), context.err, context.notes);
    SONDE_TRY(settle_names(change.added, {}, true));
    for (const probe::PlannedEvent& event : change.added) {
      if (for_boot_) {
        SONDE_TRY(print_boot_line(event, context.out));
        continue;
      }
      for (const kernel::DynamicEvent& definition : event.definitions)
        context.out.line(printable(definition.definition()));
    }
    return {};
  }

  std::vector<Job> jobs_;
  std::optional<probe::TargetName> target_;
  probe::Settings settings_;
  std::optional<std::string> filter_;
  bool force_ = false;
  bool dry_run_ = false;
  probe::VariableListing listing_;
  bool for_boot_ = false;
  bool of_cache_ = false;
  bool demangle_ = true;
};

}  // namespace

extern const CommandInfo probe_command{"probe", "[PLACE [ARGUMENT...]]",
                                       "Define events on functions and lines of the kernel or a program",
                                       make_command<Probe>};

}  // namespace sonde::features
