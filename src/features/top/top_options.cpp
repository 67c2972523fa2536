#include "features/top/top_options.h"

#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "capture/rings/ring_budget.h"
#include "cli/borrowed_options.h"
#include "kernel/machine.h"
#include "tui/profile_source.h"

namespace sonde::features {
namespace {

// A way to take stacks, with its number, and then report's words for drawing them. Either part may be missing.
Result<> parse_top_call_graph(std::string_view text, TopOptions& options, const cli::Handler& parse_drawing) {
  std::vector<std::string_view> words = split_list(text);
  const std::string mode = words.empty() ? "" : lower_case(words.front());
  if (mode == "fp" || mode == "dwarf" || mode == "lbr" || mode == "no") {
    const auto end = words.begin() + (words.size() > 1 && parse_unsigned(words[1]) ? 2 : 1);
    options.session.sampling.call_graph =
        SONDE_TRY(events::parse_call_graph(fmt::to_string(fmt::join(words.begin(), end, ","))));
    options.stacks.has_mode = true;
    words.erase(words.begin(), end);
  }
  options.stacks.is_wanted = true;
  return words.empty() ? Result<>() : parse_drawing(fmt::to_string(fmt::join(words, ",")));
}

Result<std::chrono::milliseconds> parse_top_interval(std::string_view text) {
  const auto seconds = parse_real(trim(text));
  if (!seconds || !(*seconds >= 0.1 && *seconds <= 86400)) {
    return cli::bad_value("it is not a number of seconds from 0.1 to 86400");
  }
  return std::chrono::milliseconds(std::llround(*seconds * 1000));
}

bool may_measure_cpus(kernel::Kernel& kernel) {
  return kernel.credentials().may_monitor || kernel::read_sysctl(kernel, "perf_event_paranoid").value_or(0) <= 0;
}

}  // namespace

cli::OptionTable TopOptions::table() {
  const cli::OptionTable report = view.table();
  const auto set_call_graph = [this, draw = cli::picked_options(report, "call-graph").front().action.apply](
                                  std::string_view text) { return parse_top_call_graph(text, *this, draw); };
  const cli::OptionTable own = {
      {'d', "delay=SECONDS", cli::parsed_into(&interval, parse_top_interval),
       "The time between screens (2 by default)"},
      {'E', "entries=N", &entries, "Show at most this many rows"},
      {'z', "zero", &zeroes, "Show only the samples since the last screen, rather than letting older ones fade"},
      {'K', "hide_kernel_symbols", &arrangement.hides_kernel, "Leave out samples in the kernel"},
      {'U', "hide_user_symbols", &arrangement.hides_user, "Leave out samples in user code"},
      {'g', "", &stacks.is_wanted, "Take each sample's stack, however the code was built"},
      {0, "call-graph=WORDS", cli::with_value(set_call_graph),
       "Take stacks by fp[,FRAMES], dwarf[,BYTES] or lbr; the words of report's -g may follow"},
      capture::ring_size_option(&session.ring_bytes),
      capture::realtime_option(&session.realtime_priority),
      {'f', "count-filter=N", &least_period, "As text, show only the rows that have counted more than this"},
      {0, "overwrite", cli::ignored(), ""},
      {0, "force", cli::ignored(), ""},
      {0, "num-thread-synthesize", cli::ignored(cli::Action::Takes::value), ""},
      {0, "proc-map-timeout", cli::ignored(cli::Action::Takes::value), ""},
  };
  // The first needs a command, and no live view shows the others.
  cli::OptionTable captured = feature_options();
  std::erase_if(captured, [](const cli::Option& option) {
    return option.name == "jit" || option.name == "cmdline" || option.long_name() == "heap";
  });
  return events::selection_options(session.selection) + capture::target_options(target) +
         cli::picked_options(events::sampling_options(session.sampling),
                             "F:freq c:count strict-freq b:branch-any j:branch-filter W:weight namespaces all-cgroups "
                             "no-bpf-event") +
         own + captured +
         cli::picked_options(
             report,
             "stdio tui s:sort fields children inverted max-stack inline n:show-nr-samples "
             "show-total-period show-cpu-utilization percent-limit percentage field-separator "
             "w:column-widths stdio-color H:hierarchy group branch-history full-source-path comms dsos "
             "symbols symbol-filter parent x:exclude-other hide-unresolved k:vmlinux kallsyms symfs "
             "demangle objdump addr2line M:disassembler-style source asm-raw percent-type prefix "
             "prefix-strip demangle-kernel group-sort-idx ignore-callees ignore-vmlinux raw-trace "
             "switch-on switch-off show-on-off-events guestkallsyms guestvmlinux guestmount guestmodules") +
         cli::refused_options("D:dump-symtab stitch-lbr sym-annotate");
}

Result<> TopOptions::settle(Context& context) {
  if (arrangement.hides_kernel && arrangement.hides_user) return fail_usage("-K and -U together leave nothing to show");
  SONDE_TRY(view.listing.check());
  stacks.is_wanted |= view.ignored_callees.has_value();
  events::Sampling& sampling = session.sampling;
  if (view.query.branch_history && !sampling.branch_kinds) sampling.branch_kinds = perfdata::branch_kind::any;
  view.branches = sampling.branch_kinds != 0 && !view.query.branch_history;
  view.usual_sort = "dso,symbol";
  // Each waking starts with cold caches, so there are only enough for a few rounds to a screen.
  session.drain_interval = std::max(capture::Drain::usual_interval, std::min(interval, tui::first_interval) / 4);
  arrangement.sort = view.layout.sort;
  arrangement.joins_running_and_waiting = off_cpu;
  open_wait_interval = std::min(interval, tui::first_interval) / 2;
  const std::string keys = lower_case(view.layout.sort + "," + view.layout.fields);
  if (keys.find("cpu") != std::string::npos || keys.find("socket") != std::string::npos)
    sampling.fields |= perfdata::sample_field::cpu;
  sampling.all_cgroups |= keys.find("cgroup") != std::string::npos;

  target.keep_to_named_threads();
  stacks_for_scripts = !target.user && target.names_tasks() && session.selection.requests.empty();
  const bool wants_all = !target.names_tasks() && !target.cpus && target.cgroups.empty();
  if (wants_all && !may_measure_cpus(context.kernel)) {
    target.all_cpus = false;
    target.user = std::to_string(context.kernel.credentials().uid);
    is_own_only = true;
    context.notes.note(
        "showing only your own processes, as this user may not measure the whole machine\n"
        "  run as root, or with CAP_PERFMON; 'sonde doctor' shows what is allowed here");
  }
  return {};
}

std::string TopOptions::describe_target(const capture::Target& chosen) const {
  if (is_own_only) return "only your own processes";
  std::vector<std::string> parts;
  parts.insert(parts.end(), target.process_names.begin(), target.process_names.end());
  if (!target.pids.empty()) parts.push_back(fmt::format("pid {}", fmt::join(target.pids, ",")));
  if (!target.tids.empty()) parts.push_back(fmt::format("tid {}", fmt::join(target.tids, ",")));
  if (target.user) parts.push_back("user " + *target.user);
  if (!target.cgroups.empty()) parts.push_back(fmt::format("cgroup {}", fmt::join(target.cgroups, ",")));
  if (chosen.cpus_chosen) parts.push_back("CPU " + format_cpu_list(chosen.cpus));
  if (parts.empty()) parts.push_back("all, " + counted(chosen.cpus.size(), "CPU"));
  return printable(fmt::to_string(fmt::join(parts, ", ")));
}

}  // namespace sonde::features
