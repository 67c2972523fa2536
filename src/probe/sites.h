// The addresses that a place stands for.
#pragma once
#include "probe/debug_info/source_lines.h"
#include "probe/workspace.h"

namespace sonde::probe {

struct FoundSites {
  Target* target = nullptr;  // A kernel function may turn out to be in a module.
  std::vector<Site> sites;   // Never empty.
};

Result<FoundSites> find_sites(Workspace& workspace, const TargetName& target, const ProbePoint& place);

struct FoundFunction {
  Target* target = nullptr;
  std::vector<FunctionCopy> copies;  // Never empty.
};

Result<FoundFunction> find_function_or_module(Workspace& workspace, const TargetName& target, const ProbePoint& place,
                                              Reach reach);

// For an address that came with no function.
Site site_at(Target& target, LinkAddress address);

}  // namespace sonde::probe
