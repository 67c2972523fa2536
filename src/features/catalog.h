// Every command of sonde.
#pragma once
#include "command/command.h"

namespace sonde::features {

const CommandCatalog& command_catalog();

}  // namespace sonde::features
