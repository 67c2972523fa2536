// What -L, -V and -F print.
#pragma once
#include "base/output.h"
#include "probe/patterns.h"
#include "probe/syntax.h"
#include "probe/workspace.h"

namespace sonde::probe {

Result<> list_lines(Workspace& workspace, const TargetName& target, const LineRange& range, Output& out);
struct VariableListing {
  bool with_globals = false;
  bool with_ranges = false;  // Then also those that cannot be read at that place.
};
Result<> list_variables(Workspace& workspace, const TargetName& target, const ProbePoint& place, const Filter& filter,
                        VariableListing style, Output& out);
Result<> list_functions(Workspace& workspace, const TargetName& target, const Filter& filter, bool demangle,
                        Output& out);

}  // namespace sonde::probe
