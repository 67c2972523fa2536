// `doctor`: what this user can profile here, and how to allow the rest.
#include "command/command.h"
#include "features/doctor/diagnosis.h"
#include "kernel/loaded_bpf.h"

namespace sonde::features {
namespace {

class DoctorCommand : public Command {
 public:
  cli::OptionTable options() override { return {}; }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    print_diagnosis(context.out, context.kernel, diagnose(context.kernel, kernel::real_loaded_bpf()));
    return {};
  }
};

}  // namespace

extern const CommandInfo doctor_command{"doctor", "", "Say what you can profile here, and what would allow the rest",
                                        make_command<DoctorCommand>};

}  // namespace sonde::features
