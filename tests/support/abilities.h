// What the kernel lets this process do. Tests skip on these answers and never on sonde's, or a broken sonde would pass.
#pragma once

namespace sonde::testing {

bool may_open_events();    // For its own processes, in user mode.
bool may_sample_kernel();  // And in kernel mode, as tracepoints and switches need.
bool may_use_tracepoints();
bool may_add_uprobes();
bool may_use_bpf();  // To load programs, and to list everybody's.

}  // namespace sonde::testing
