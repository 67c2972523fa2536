#include "features/script/script_options.h"

namespace sonde::features {

cli::OptionTable ScriptOptions::table() {
  using enum perfdata::RecordType;
  const auto show = [this](const std::vector<perfdata::RecordType>& types) {
    return cli::without_value([this, types] { style.shown_records.insert(types.begin(), types.end()); },
                              [this, types] {
                                for (const perfdata::RecordType type : types) style.shown_records.erase(type);
                              });
  };
  const cli::OptionTable own = {
      {'F', "fields=LIST", cli::with_value([this](std::string_view text) { return fields.parse(text); }),
       "Print these fields; +FIELD and -FIELD change the defaults, and hw:, sw:, trace:, raw: or break: before the "
       "list limits it to one type of event. The fields are: comm pid tid cpu misc time period event flags trace "
       "addr data_src weight ins_lat retire_lat cgroup ip sym symoff dso dsoff srcline iregs uregs brstack brstacksym "
       "brstackoff insnlen insn disasm brstackinsn phys_addr data_page_size code_page_size srccode"},
      {'G', "hide-call-graph", &hide_stacks, "Print only the sampled address, not its stack"},
      {0, "max-stack=N", &style.max_stack, "Print at most this many frames of a stack, besides inlined ones"},
      {0, "inline", &style.inlines, "Print the functions that were inlined into each frame (the default)"},
      {0, "full-source-path", &style.full_source_path, "Print the whole path in the srcline field"},
      {0, "ns", &style.time.nanoseconds, "Print times to the nanosecond"},
      {0, "reltime", &relative_time, "Count time from the first line"},
      {0, "deltatime", &delta_time, "Count time from the line before"},
      {0, "time=SPANS", &filter.times, "Keep this time only: START,STOP in seconds, 0%-10%, or a slice such as 10%/2"},
      {'c', "comms=LIST", &filter.comms, "Keep the samples of threads with these names"},
      {'C', "cpu=LIST", &filter.cpus, "Keep the samples of these CPUs"},
      {'S', "symbols=LIST", &filter.symbols, "Keep the samples in these functions"},
      {0, "dsos=LIST", &filter.dsos, "Keep the samples in these programs and libraries"},
      {0, "pid=LIST", &filter.pids, "Keep the samples of these processes"},
      {0, "tid=LIST", &filter.tids, "Keep the samples of these threads"},
      {0, "header", &header, "Begin with what the recording says of its machine and events"},
      {0, "header-only", &header_only, "Print only that"},
      {'I', "show-info", &extended_header, "Add the CPUs, caches and memory to the header"},
      {0, "show-task-events", show({comm, fork, exit}), "Print when threads start, end and are renamed"},
      {0, "show-mmap-events", show({mmap, mmap2}), "Print when files and memory are mapped"},
      {0, "show-switch-events", show({context_switch, switch_cpu_wide}), "Print context switches"},
      {0, "show-namespace-events", show({namespaces}), "Print the namespaces of threads"},
      {0, "show-cgroup-events", show({cgroup}), "Print when cgroups appear"},
      {0, "show-lost-events", show({lost}), "Print where records were lost"},
      {0, "show-bpf-events", show({ksymbol, bpf_event}), "Print when BPF programs come and go"},
      {0, "show-text-poke-events", show({ksymbol, text_poke}), "Print when the kernel changes its own code"},
      {0, "show-round-events", &show_rounds, "Print where the recorder finished a pass over its buffers"},
      {'D', "dump-raw-trace", &dump, "Also print the bytes and fields of every record"},
      {0, "unwind-style=NAME", cli::ignored(cli::Action::Takes::value), ""},
  };
  return input.table() + own +
         cli::refused_options(
             "a:all-cpus d:debug-mode g:gen-script L:Latency l:list s:script addr-range call-ret-trace call-trace "
             "demangle-kernel dlarg dlfilter dump-unsorted-raw-trace graph-function guest-code guestkallsyms "
             "guestmodules guestmount guestvmlinux insn-trace itrace list-dlfilters max-blocks merge-callchains "
             "per-event-dump show-kernel-path show-on-off-events stitch-lbr stop-bt switch-off switch-on xed");
}

}  // namespace sonde::features
