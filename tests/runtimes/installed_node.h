#pragma once
#include "support/sandbox.h"

namespace sonde::testing {

// Debian 12's own is older.
inline bool has_readable_node() { return Sandbox().run("node --version | grep -Eq '^v(20|22|24)[.]'").status == 0; }

}  // namespace sonde::testing
