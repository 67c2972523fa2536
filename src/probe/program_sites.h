// Fits the sites of a probe to a program's instructions, so that it counts right and leaves the program unharmed.
#pragma once
#include "probe/code/machine_code.h"
#include "probe/debug_info/source_lines.h"
#include "probe/syntax.h"
#include "probe/workspace.h"

namespace sonde::probe {

// The kernel checks this for kprobes, but puts a uprobe anywhere.
Result<> check_site(MachineCode& code, const ProbePoint& place, LinkAddress address);

// A Go function starts again after its stack has grown, so a call passes its entry once only from here on.
LinkAddress after_stack_check(MachineCode& code, LinkAddress entry);
// Go compiles stubs that bear a function's name and only call it.
void drop_go_wrappers(MachineCode& code, std::vector<Site>& sites);

struct ReturnSites {
  std::vector<Site> sites;
  bool is_uretprobe = false;  // Then the sites are the entries, as they were.
};

// For the functions of one event, given by their entries. Of a glob's, those that cannot be probed are left out.
Result<ReturnSites> find_return_sites(Workspace& workspace, MachineCode& code, const Request& request,
                                      std::vector<Site> entries);

// Whether the instruction there returns, or jumps to another function.
bool is_exit(MachineCode& code, LinkAddress address);

}  // namespace sonde::probe
