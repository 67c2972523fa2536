// The base of subcommands such as `kmem record`, which record what the whole kernel does, whoever has caused it.
#pragma once
#include "command/record_command.h"

namespace sonde::command {

class TracepointRecordCommand : public RecordCommand {
 protected:
  // Records those of `names` that this kernel has. Stacks follow frame pointers, as a copy of each would overrun the
  // rings. It records the whole machine, also with a command, unless an option names a target.
  Result<Exit> record(std::vector<std::string> names, bool with_stacks, std::span<const std::string> command,
                      Context& context);
};

}  // namespace sonde::command
