#include <fmt/format.h>

#include "base/text.h"
#include "cli/borrowed_options.h"
#include "command/injection.h"
#include "itrace/trace_samples.h"

namespace sonde::features {
namespace {

class Inject : public Command {
 public:
  cli::OptionTable options() override {
    const auto add_ids_to_mappings = [this](bool& which) {
      return cli::without_value([this, &which] { which = options_.ids_in_mappings = true; });
    };
    return cli::picked_options(options_.input.table(), "k:vmlinux kallsyms ignore-vmlinux") +
           cli::OptionTable{
               {'i', "input=FILE", &options_.input.input, "Read this recording instead of perf.data or a pipe"},
               {'o', "output=FILE", &options_.output, "Write this file instead of standard output"},
               {'f', "force", &options_.input.recording.reading.force, "Read a recording that belongs to another user"},
               {'b', "build-ids", &options_.build_ids,
                "List the sampled files' build ids, and keep the files in the cache"},
               {0, "buildid-all", &options_.all_build_ids, "As -b, for every mapped file"},
               {'B', "mmap2-buildids", add_ids_to_mappings(options_.build_ids),
                "As -b, and put the build ids into the mappings too"},
               {0, "mmap2-buildid-all", add_ids_to_mappings(options_.all_build_ids), "As -B, for every mapped file"},
               {0, "known-build-ids=LIST",
                cli::with_value([this](std::string_view text) { return add_known_ids(text); }),
                "Take these for granted: 'ID PATH,ID PATH', or file://LIST with one on each line"},
               {'s', "sched-stat", &options_.merges_sleeps,
                "Weigh each sched_switch by the wait that a sched_stat event reports"},
               {'j', "jit", &options_.jit, "Turn the functions of jitdump files into ELF files, for other viewers"},
               {0, "convert-callchain", &options_.convert_chains,
                "Unwind the stack copies of --call-graph dwarf into plain call chains"},
               options_.input.itrace_option(),
               {0, "strip", &strips_, "With --itrace, keep only the samples that are made of the trace"},
               {0, "aslr", &options_.hides_addresses,
                "Replace all addresses with made-up ones, for sharing a recording"},
               {0, "symfs=DIR", &options_.input.recording.search.symfs,
                "Look for programs and libraries under this directory when unwinding"},
           } +
           cli::refused_options("vm-time-correlation guest-data guestmount");
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    options_.input.recording.search.buildid_dir = context.buildid_dir;
    context.kernel.raise_file_limit();  // Every mapped file is held open.
    const command::InputOptions& input = options_.input;
    if (strips_ && !input.itrace) return fail_usage("--strip needs --itrace");
    if (input.itrace) {
      options_.trace = SONDE_TRY(itrace::TraceSamples::open(input.path(), input.recording, *input.itrace,
                                                            itrace::TraceSamples::Use::profile, context.notes));
    }
    if (strips_ && options_.trace) options_.keeps_sample = [](perfdata::Record) { return false; };
    SONDE_TRY(command::run_injection(options_, context));
    return {};
  }

 private:
  Result<> add_known_ids(std::string_view text) {
    constexpr std::string_view file_mark = "file://";
    const bool is_file = text.starts_with(file_mark);
    const std::string list =
        is_file ? SONDE_TRY(read_file(std::string(text.substr(file_mark.size())))) : std::string(text);
    for (const std::string_view item : split_list(list, is_file ? '\n' : ',')) {
      std::string_view path = item;
      const auto id = BuildId::from_hex(take_word(path));
      if (!id || trim(path).empty())
        return cli::bad_value(fmt::format("'{}' is not a build id and a path", printable(item)));
      options_.known_build_ids.push_back({.build_id = *id, .path = std::string(trim(path))});
    }
    return {};
  }

  command::InjectOptions options_;
  bool strips_ = false;
};

}  // namespace

extern const CommandInfo inject_command{"inject", "",
                                        "Copy a recording, adding build ids or generated code, or unwinding its stacks",
                                        make_command<Inject>};

}  // namespace sonde::features
