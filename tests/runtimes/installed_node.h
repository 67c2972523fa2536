#pragma once
#include "support/sandbox.h"

namespace sonde::testing {

// Debian 12's own is older.
inline bool has_node_20_or_22() { return Sandbox().run("node --version | grep -Eq '^v(20|22)[.]'").status == 0; }

}  // namespace sonde::testing
