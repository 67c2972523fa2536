#include "features/catalog.h"

namespace sonde::features {

#define COMMAND(name) extern const CommandInfo name##_command;
#include "features/catalog.inc"
#undef COMMAND

const CommandCatalog& command_catalog() {
  static constexpr const CommandInfo* commands[] = {
#define COMMAND(name) &name##_command,
#include "features/catalog.inc"
#undef COMMAND
  };
  static const CommandCatalog catalog{commands};
  return catalog;
}

}  // namespace sonde::features
