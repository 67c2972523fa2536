#include "command/input_options.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file_identity.h"
#include "cli/choice.h"
#include "command/decoded_input.h"
#include "itrace/choice.h"
#include "itrace/stored_trace.h"

namespace sonde::command {

cli::OptionTable InputOptions::table() {
  return {
      {'i', "input=FILE", &input, "Read this recording instead of perf.data; - is standard input"},
      {'f', "force", &recording.reading.force, "Read a recording that belongs to another user"},
      {'k', "vmlinux=FILE", &recording.search.vmlinux, "Name kernel code from this kernel image"},
      {0, "kallsyms=FILE", &recording.search.kallsyms, "Name kernel code from this copy of /proc/kallsyms"},
      {0, "symfs=DIR", &recording.search.symfs, "Look for programs and libraries under this folder"},
      {0, "demangle", &recording.demangle, "Show C++ and Rust names as they are written (the default)"},
      {0, "demangle-kernel", cli::without_value([] {}), "Demangle the kernel's names too, as --demangle always does"},
      {0, "ignore-vmlinux", &recording.search.ignores_vmlinux,
       "Name kernel code from kallsyms, even if a vmlinux is at hand"},
      {0, "evaluator", &recording.shows_evaluator,
       "Show the interpreter's own frames among those of Python, Ruby and PHP, as script always does"},
      {0, "guestkallsyms=FILE", &recording.search.guest_kallsyms, ""},  // `kvm` describes these.
      {0, "guestvmlinux=FILE", &recording.search.guest_vmlinux, ""},
      {0, "guestmount=DIR", &recording.search.guest_mount, ""},
      {0, "guestmodules=FILE", cli::ignored(cli::Action::Takes::value), ""},
      {0, "no-itrace", cli::without_value([this] { leaves_traces = true; }), "Leave a hardware trace undecoded"},
      {0, "objdump=PATH", cli::ignored(cli::Action::Takes::value), ""},
      {0, "addr2line=PATH", cli::ignored(cli::Action::Takes::value), ""},
      {0, "addr2line-style=NAME", cli::ignored(cli::Action::Takes::value), ""},
      {0, "unwind-style=NAME", cli::ignored(cli::Action::Takes::value), ""},
  };
}

cli::OptionTable InputOptions::switch_options() {
  return {
      {0, "switch-on=EVENT", &recording.switches.on, "Leave out samples until this event occurs"},
      {0, "switch-off=EVENT", &recording.switches.off, "Leave out samples after this event, until that of --switch-on"},
      {0, "show-on-off-events", &recording.switches.keeps_events, "Keep the samples that do that switching"},
  };
}

Result<perfdata::HeapView> parse_heap_view(std::string_view text) {
  using enum perfdata::HeapView;
  perfdata::HeapView view = live;
  const cli::Action choose =
      cli::choice<perfdata::HeapView>(&view, {{"live", live}, {"peak", peak}, {"allocated", allocated}});
  if (!text.empty()) SONDE_TRY(choose.apply(text));
  return view;
}

cli::Option InputOptions::heap_option() {
  return {0, "heap=VIEW", cli::parsed_into(&recording.heap, parse_heap_view, cli::Action::Takes::attached_value),
          "Only the heap, in bytes: live (what was held at the end, the default), peak or allocated"};
}

cli::Option InputOptions::itrace_option() {
  decodes_traces = true;
  const auto choose = [this](std::string_view text) {
    return itrace::Choice::parse(text).map([&](const auto&) { itrace = text; });
  };
  return {0, "itrace=WHAT", cli::with_value(choose, cli::Action::Takes::attached_value),
          "Make these of a hardware trace: i[PERIOD] instructions, b branches, c calls, r returns, "
          "g[DEPTH] stacks, l[COUNT] last branches, M memory accesses"};
}

std::string InputOptions::path() const {
  if (input && !input->empty()) return *input;
  struct stat status{};
  return ::fstat(STDIN_FILENO, &status) == 0 && S_ISFIFO(status.st_mode) ? "-" : "perf.data";
}

Result<std::shared_ptr<resolve::Recording>> InputOptions::open(Context& context) {
  if (is_same_file(path(), "/dev/stdout"))
    return fail("cannot read " + path(), "it is also standard output", "send the output to another file");
  recording.search.buildid_dir = context.buildid_dir;
  std::shared_ptr<resolve::Recording> opened = SONDE_TRY(resolve::Recording::open(path(), recording, context.notes));
  if (decodes_traces && !leaves_traces && !recording.reading.observer && itrace::has_trace(opened->metadata())) {
    auto decoded = opened->metadata().stored_files.empty()
                       ? fail("cannot decode the hardware trace", "it is being piped in", "save it to a file first")
                       : open_decoded(*this, opened->metadata(), context);
    if (decoded ? *decoded != nullptr : itrace.has_value())
      return decoded;  // No leftover: its decoder must be stopped.
    if (!decoded) context.notes.warn(decoded.error());
  }
  context.leftovers.push_back(opened);
  return opened;
}

}  // namespace sonde::command
