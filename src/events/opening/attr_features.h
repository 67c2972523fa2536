// What newer kernels added to the attr. Distributions backport, so a kernel is asked, never judged by its version.
#pragma once
#include <string_view>

#include "kernel/kernel.h"

namespace sonde::events {

struct AttrFeature {
  std::string_view name;   // In the user's terms.
  std::string_view since;  // The Linux release that brought it.
  bool (*is_used)(const perfdata::Attr& attr);
  void (*add)(perfdata::Attr& attr);
  // Null if the feature is there only when the user has asked for it.
  void (*remove)(perfdata::Attr& attr);
  // What doing without it means for the user. Empty if sonde makes up for it.
  std::string_view loss;
};

// The newest feature that the attr uses and the kernel refuses on an event that is otherwise harmless.
const AttrFeature* find_missing_feature(kernel::Kernel& kernel, const perfdata::Attr& attr);

}  // namespace sonde::events
