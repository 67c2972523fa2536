// Several commands are `record` with events of their own, so its options are in command/.
#include "command/record_command.h"

namespace sonde::features {

extern const CommandInfo record_command{"record", "[--] [COMMAND...]",
                                        "Sample a command, running processes or the whole machine into a file",
                                        make_command<command::RecordCommand>, cli::Operands::end_the_options};

}  // namespace sonde::features
