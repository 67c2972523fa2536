// `top`: a profile of what runs now, shown anew every moment.
#include "commands/top/text_screens.h"

namespace sonde::commands {
namespace {

class TopCommand : public Command {
 public:
  cli::OptionTable options() override { return options_.table(); }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    const std::unique_ptr<LiveProfile> profile = SONDE_TRY(LiveProfile::start(options_, context));
    SONDE_TRY(print_top_screens(*profile, options_, context));
    profile->summarize();
    return {};
  }

 private:
  TopOptions options_;
};

}  // namespace

extern const CommandInfo top_command{"top", "", "Show where the time is going now", make_command<TopCommand>};

}  // namespace sonde::commands
