#include "command/injection.h"

namespace sonde::features {
namespace {

class Inject : public Command {
 public:
  cli::OptionTable options() override {
    return cli::OptionTable{
               {'i', "input=FILE", &options_.input.input, "Read this recording instead of perf.data or a pipe"},
               {'o', "output=FILE", &options_.output, "Write this file instead of standard output"},
               {'f', "force", &options_.input.recording.reading.force, "Read a recording that belongs to another user"},
               {'b', "build-ids", &options_.build_ids,
                "List the sampled files' build ids, and keep the files in the cache"},
               {0, "buildid-all", &options_.all_build_ids, "As -b, for every mapped file"},
               {'j', "jit", &options_.jit, "Turn the functions of jitdump files into ELF files, for other viewers"},
               {0, "convert-callchain", &options_.convert_chains,
                "Unwind the stack copies of --call-graph dwarf into plain call chains"},
               {0, "symfs=DIR", &options_.input.recording.search.symfs,
                "Look for programs and libraries under this directory when unwinding"},
           } +
           cli::refused_options(
               "s:sched-stat B:mmap2-buildids mmap2-buildid-all known-build-ids k:vmlinux ignore-vmlinux kallsyms "
               "itrace "
               "strip vm-time-correlation guest-data guestmount aslr");
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    options_.input.recording.search.buildid_dir = context.buildid_dir;
    context.kernel.raise_file_limit();  // Every mapped file is held open.
    SONDE_TRY(command::run_injection(options_, context));
    return {};
  }

 private:
  command::InjectOptions options_;
};

}  // namespace

extern const CommandInfo inject_command{"inject", "",
                                        "Copy a recording, adding build ids or generated code, or unwinding its stacks",
                                        make_command<Inject>};

}  // namespace sonde::features
