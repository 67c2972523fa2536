#include "commands/version.h"

#include "base/text.h"
#include "commands/command.h"

namespace sonde::commands {
namespace {

class Version : public Command {
 public:
  cli::OptionTable options() override {
    return {{0, "build-options", &build_options_, "List the optional parts that are built in"}};
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    // Wrappers parse this line, and decide from perf's number which options they may use.
    const bool named_perf = base_name(context.command_line.front()) == "perf";
    context.out.print("{}{}\n", named_perf ? "perf version 7.2.sonde-" : "sonde version ", sonde_version);
    if (build_options_) {
      for (const char* part : {"dwarf", "dwarf-unwind", "libelf", "libtraceevent", "zstd"}) {
        context.out.print("{:>22}: [ on  ]\n", part);
      }
    }
    return {};
  }

 private:
  bool build_options_ = false;
};

}  // namespace

extern const CommandInfo version_command{"version", "", "Print the version", make_command<Version>};

}  // namespace sonde::commands
